"""Fits on batches, which must give the model of the whole table to the bit."""

import io
import itertools
import weakref

import glasswood as gw
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from glasswood import _sources, xgb


@pytest.fixture(autouse=True)
def nothing_stays_in_memory(monkeypatch):
    monkeypatch.setattr(_sources, "MAX_HELD_BYTES", 1)


@pytest.fixture
def policies(rng):
    """Sorted, so that batches differ in their categories and in which columns are all null."""
    rows = 3000
    frame = pl.DataFrame(
        {
            "value": rng.lognormal(size=rows),
            "make": np.sort(rng.choice(list("abcdefghij"), rows)),
            "late": np.where(np.arange(rows) > 2000, rng.normal(size=rows), np.nan),
            "day": np.datetime64("2020-01-01") + rng.integers(900, size=rows).astype("m8[D]"),
            "weight": rng.integers(3, size=rows),
            "offset": rng.normal(size=rows),
        }
    )
    signal = pl.col("value").log() + pl.col("make").is_in(["b", "h"]) + pl.col("late").fill_nan(0)
    return frame.with_columns(cost=signal + rng.normal(size=rows))


def cut(frame):
    return [frame[a:b] for a, b in itertools.pairwise([0, 0, 1, 700, 700, 2100, len(frame)])]


def scanned(frame, folder):
    frame.write_parquet(folder / "rows.parquet", row_group_size=500)
    return pl.scan_parquet(folder / "rows.parquet")


SOURCES = {
    "query": scanned,
    "sorted query": lambda frame, _: (
        frame.with_row_index().reverse().lazy().sort("index").drop("index")
    ),
    "list": lambda frame, _: cut(frame),
    "iterator": lambda frame, _: iter(cut(frame)),
    "function": lambda frame, _: lambda: frame.iter_slices(450),
    "pandas": lambda frame, _: (
        batch.to_pandas(use_pyarrow_extension_array=True) for batch in cut(frame)
    ),
    "arrow": lambda frame, _: frame.to_arrow().to_reader(800),
    "reordered": lambda frame, _: [frame[:900], frame[900:, ::-1]],
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_model_is_that_of_the_whole_frame(family, policies, source, tmp_path):
    def fitted(X, valid):
        model = family.regressor()
        return family.saved(
            model.fit(X, "cost", "weight", base_margin="offset", eval_set=[(valid, "cost")])
        )

    (tmp_path / "valid").mkdir()
    rows, valid = (
        SOURCES[source](policies, tmp_path),
        SOURCES[source](policies[::-1], tmp_path / "valid"),
    )
    assert fitted(rows, valid) == fitted(policies, policies[::-1])


def test_parameters_are_chosen_as_for_the_whole_frame(policies):
    policies = policies.with_columns(
        cost=pl.when(pl.col("cost") > 1).then(pl.lit("high")).otherwise(pl.lit("low"))
    )
    streamed, whole = (
        gw.BoostedTreesClassifier().fit(X, "cost") for X in (cut(policies), policies)
    )
    assert streamed.trials_ == whole.trials_
    np.testing.assert_array_equal(streamed.predict_proba(policies), whole.predict_proba(policies))


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
def test_batches_may_bring_labels_and_weights(family, matrix, kind):
    X, y, weights = matrix[0], np.where(matrix[1] > 0, "yes", "no"), np.arange(600) % 3
    batches = (
        (kind(X[at : at + 250]), y[at : at + 250], weights[at : at + 250]) for at in (0, 250, 500)
    )
    assert family.saved(family.classifier().fit(batches)) == family.saved(
        family.classifier().fit(kind(X), y, weights)
    )


def test_columns_of_matrices_are_matched_by_name(matrix):
    frame = pd.DataFrame(matrix[0], columns=list("abcde"))
    streamed = gw.train({}, gw.Dataset([frame[:300], frame[300:][list("edcba")]], matrix[1]))
    assert streamed.get_dump() == gw.train({}, gw.Dataset(frame, matrix[1])).get_dump()


def test_an_iterator_may_reuse_its_buffer(matrix):
    def batches():
        buffer = np.empty((100, 6))
        for at in range(0, 600, 100):
            buffer[:] = np.c_[matrix][at : at + 100]
            yield buffer[:, :5], buffer[:, 5]

    expected = gw.train({}, gw.Dataset(*matrix)).get_dump()
    for source in (batches, batches()):
        assert gw.train({}, gw.Dataset(source)).get_dump() == expected


def test_chunks_of_a_csv_file(family, loans):
    text = loans.write_csv()
    chunks, whole = (pd.read_csv(io.StringIO(text), chunksize=size) for size in (7, None))
    assert family.saved(family.classifier().fit(chunks, "defaulted")) == family.saved(
        family.classifier().fit(whole, "defaulted")
    )


@pytest.mark.parametrize("is_cached", [False, True])
def test_xgboosts_iterator(matrix, is_cached, tmp_path):
    X, y = matrix
    info = {"label": y > 0, "qid": np.arange(600) // 20, "base_margin": y / 9}

    class Batches(xgb.DataIter):
        readings = 0

        def reset(self):
            self.at, self.readings = 0, self.readings + 1

        def next(self, input_data):
            if self.at == 600:
                return False
            rows, self.at = slice(self.at, self.at + 200), self.at + 200
            input_data(
                data=X[rows],
                feature_names=list("abcde"),
                **{role: own[rows] for role, own in info.items()},
            )
            return True

    source = Batches(cache_prefix=str(tmp_path / "cache") if is_cached else None)
    streamed, whole = (
        xgb.QuantileDMatrix(source),
        xgb.DMatrix(X, feature_names=list("abcde"), **info),
    )
    models = [xgb.train({"objective": "rank:map"}, data, 3) for data in (streamed, whole)]
    models = [
        xgb.train({}, data, 3, xgb_model=model)
        for data, model in zip((streamed, whole), models, strict=True)
    ]
    assert models[0].save_raw() == models[1].save_raw()
    np.testing.assert_array_equal(models[0].predict(streamed), models[1].predict(whole))
    assert (source.readings == 1) == is_cached


def test_only_a_few_batches_live_at_a_time(family, rng):
    alive, most = weakref.WeakValueDictionary(), 0

    def batches():
        nonlocal most
        for seed in range(30):
            alive[object()] = X = np.random.default_rng(seed).normal(size=(50, 3))
            most = max(most, len(alive))
            yield X, X[:, 0]

    family.regressor().fit(batches)
    assert most <= 3


def test_a_query_is_collected_for_what_needs_all_rows(policies, tmp_path):
    lazy, whole = (gw.Dataset(X, "cost") for X in (scanned(policies, tmp_path), policies))
    assert gw.cv({}, lazy, 3, as_pandas=False) == gw.cv({}, whole, 3, as_pandas=False)
    model = gw.train({}, lazy)
    assert model.explain(lazy).to_polars().equals(model.explain(whole).to_polars())


def test_a_shuffled_query_keeps_rows_and_labels_together(policies):
    query = policies.lazy().select(pl.struct("value", label="value").shuffle()).unnest("value")
    model = gw.train({"eta": 1}, gw.Dataset(query, "label"))
    assert np.corrcoef(model.predict(policies), policies["value"])[0, 1] > 0.95


def test_batches_that_change_between_readings_are_refused(family, rng):
    frame = pl.DataFrame(rng.normal(size=(200, 3)))
    lengths = itertools.count(100)
    for source in (
        lambda: [frame.sample(fraction=1, shuffle=True)],
        lambda: [frame[: next(lengths)]],
    ):
        with pytest.raises(gw.DataError, match="differ from one reading to the next"):
            family.regressor().fit(source, "column_0")


def test_a_readers_error_reaches_the_caller(family, matrix):
    readings = itertools.count()

    def batches():
        yield matrix
        if next(readings):
            raise ConnectionError("the source is gone")

    with pytest.raises(ConnectionError, match="the source is gone"):
        family.regressor().fit(batches)


ONE = pl.DataFrame({"a": [1.0, 2.0], "y": [0, 1]})


@pytest.mark.parametrize(
    ("batches", "y", "message"),
    [
        (iter([]), "y", "no batches"),
        ([ONE, ONE.rename({"a": "b"})], "y", "row 2 and the first differ in column 'a'"),
        ([ONE, ONE.cast({"a": pl.String})], "y", 'row 2: column "a" holds text'),
        ([np.eye(2), np.eye(3)], [0] * 5, "row 2 has 3 columns"),
        ([(np.eye(2), [0, 1, 1]), (np.eye(2), [0])], None, "has 2 rows, but its label"),
        ([(np.eye(2), [0, 1]), np.eye(2)], None, r"the first has \['label'\]"),
        ([(np.eye(2), [0, 1])], [0, 1], "bring their own label"),
        ([ONE, ONE], [0, 1], "one value for each of 4 rows"),
        ([ONE], "z", "names the column 'z'"),
    ],
)
def test_bad_batches(batches, y, message):
    with pytest.raises(gw.GlasswoodError, match=message):
        gw.train({}, gw.Dataset(batches, y))


def test_a_column_that_turns_into_text_is_refused(family):
    text = pl.DataFrame({"code": ["1", "2"] * 20 + ["x", "z"] * 10, "y": range(60)}).write_csv()
    with pytest.raises(gw.DataError, match='"code" holds text, but numbers in an earlier batch'):
        family.regressor().fit(pd.read_csv(io.StringIO(text), chunksize=20), "y")


def test_targets_of_a_loaders_batches_match_by_name(family, matrix):
    X, Y = matrix[0], pd.DataFrame({"y": matrix[1], "z": -matrix[1]})
    loader = {1: [X[:300], Y[:300]], 2: [X[300:], Y[300:][["z", "y"]]]}.values()
    assert family.saved(family.regressor().fit(loader)) == family.saved(
        family.regressor().fit(X, Y)
    )


def test_later_batches_that_change_places_are_refused(matrix):
    orders = itertools.permutations([100, 200, 300])

    def batches():
        return [(matrix[0][at : at + 100], matrix[1][at : at + 100]) for at in (0, *next(orders))]

    with pytest.raises(gw.DataError, match="differ from one reading"):
        gw.train({}, gw.Dataset(batches))
