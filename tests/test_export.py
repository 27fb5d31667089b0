"""SQL and ONNX, run in the real engines, and the scorecard."""

import datetime as dt
import sys

import duckdb
import engines
import glasswood as gw
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn import datasets

AWKWARD = [
    "it's",
    'say "x"',
    "back\\slash\\",
    "`; DROP TABLE t; --",
    "é日本",
    " pad ",
    "%s ?",
    "a\nb",
]


@pytest.fixture(scope="module", params=["duckdb", "postgresql", "sqlite", "onnx"])
def engine(request):
    """A function that exports a model and scores a frame with it."""
    name = request.param

    def scorer(run):
        def score(model, frame, **options):
            exported = model.to_onnx(**options) if name == "onnx" else model.to_sql(name, **options)
            return run(exported, frame)

        score.name = name
        return score

    if name != "postgresql":
        yield scorer(getattr(engines, f"run_{name}"))
        return
    if engines.postgres_programs() is None:
        pytest.skip("PostgreSQL is not installed")
    with engines.postgres() as run:
        yield scorer(run)


def check(engine, model, frame, **options):
    predict = getattr(model, "predict_proba", model.predict)
    expected = predict(frame, **options)
    if hasattr(model, "classes_") and expected.shape[1] == 2:
        expected = expected[:, 1]
    # ONNX gives the sum of the trees as a float32.
    tolerance = 1e-6 if engine.name == "onnx" else 1e-11
    slack = tolerance * np.ptp(expected)
    np.testing.assert_allclose(engine(model, frame, **options), expected, tolerance, slack)


def with_strays(frame):
    """Also rows in which one column is null, NaN, infinite or unseen."""
    parts = [frame]
    for name, dtype in frame.schema.items():
        values = [np.nan, np.inf, -np.inf] if dtype.is_float() else []
        for value in [None, *values, *(["unseen"] if dtype == pl.String else [])]:
            parts.append(frame.head(20).with_columns(pl.lit(value, dtype).alias(name)))
    return pl.concat(parts)


def cuts(model, name):
    if hasattr(model, "bins_"):
        return np.concatenate(model.bins_[model.feature_names_in_.index(name)])
    splits = model.trees_to_polars().filter(feature=name)
    return splits["threshold"].drop_nulls().unique().to_numpy()


def around_cuts(model, frame, name, dtype=np.float64):
    own = cuts(model, name).astype(dtype)
    values = np.r_[own, np.nextafter(own, dtype(np.inf)), np.nextafter(own, dtype(-np.inf))]
    return frame.sample(len(values), with_replacement=True, seed=0).with_columns(
        pl.Series(name, values)
    )


def test_missing_unseen_and_rows_at_thresholds(engine, family, homes):
    X, y = homes
    model = family.regressor().fit(X, y)
    check(engine, model, pl.concat([with_strays(X), around_cuts(model, X, "age")]))


@pytest.mark.parametrize("name", ["breast_cancer", "wine", "diabetes"])
def test_real_data(engine, family, name):
    data = getattr(datasets, f"load_{name}")()
    X = pl.DataFrame(data.data, list(map(str, data.feature_names)))[:, :6]
    model = (family.regressor() if name == "diabetes" else family.classifier()).fit(X, data.target)
    check(engine, model, X)
    margins = model._predict(X, "margin", None, None)
    np.testing.assert_allclose(engine(model, X, output_margin=True), margins, 1e-6, 1e-6)


@pytest.mark.parametrize("scale", [1e-300, 1e-60, 1e60, 1e300])
def test_units_do_not_matter(engine, family, rng, scale):
    X = pl.DataFrame({"x": rng.normal(size=300) * scale})
    model = family.regressor().fit(X, np.sin(X["x"] / scale) * scale**0.2 * 1e5)
    check(engine, model, around_cuts(model, X, "x"))


def test_awkward_names_and_categories(engine, family, rng):
    levels = [*AWKWARD, "", "NULL", "A", "a", "1"]
    codes = rng.integers(len(levels), size=(800, len(AWKWARD) + 4))
    names = [*AWKWARD, "select", "gw0_0", "v1", "prediction"]
    X = pl.DataFrame(
        {name: np.array(levels)[own] for name, own in zip(names, codes.T, strict=True)}
    )
    y = np.sin(codes * 2.0).sum(axis=1)
    check(engine, family.regressor().fit(X, y), with_strays(X))


def test_types_of_columns(engine, family, rng):
    draw = lambda: rng.integers(0, 30, 600)  # noqa: E731
    numbers = {name: draw() for name in ("int", "single", "flag", "enum", "day", "when", "clock")}
    start = dt.datetime(1969, 12, 20)
    X = pl.DataFrame(numbers).with_columns(
        single=(pl.col("single") / 7).cast(pl.Float32),
        flag=pl.col("flag") > 12,
        enum=pl.col("enum").cast(pl.String).cast(pl.Categorical),
        day=start.date() + pl.duration(days="day"),
        when=start + pl.duration(microseconds=pl.col("when") * 333_333),
        zoned=(start + pl.duration(hours="int")).dt.replace_time_zone("Europe/Paris"),
        clock=pl.time(pl.col("clock") // 2, 0, 0, pl.col("clock") * 1001),
    )
    y = sum(np.sin(values / 3) for values in numbers.values())
    model = family.regressor().fit(X, y)
    steps = pl.duration(microseconds=pl.int_range(pl.len()) % 3 + 166_665)
    check(engine, model, with_strays(pl.concat([X, X.with_columns(pl.col("when") + steps)])))


def test_durations(engine, family):
    X = pl.select(wait=pl.duration(hours=pl.int_range(-100, 100)))
    model = family.regressor().fit(X, np.sin(np.arange(200) / 9))
    if engine.name == "sqlite":
        with pytest.raises(gw.ExportError, match='"wait" holds durations'):
            model.to_sql("sqlite")
    else:
        check(engine, model, with_strays(X))


def test_numbers_as_categories(engine, family, rng):
    X = pl.DataFrame(
        {"code": rng.choice([-3, 0, 7, 100], 400), "part": rng.choice([0.1, 0.7], 400)}
    )
    types = ["c", "c"] if family.is_trees else ["nominal", "nominal"]
    model = family.regressor(feature_types=types).fit(X, X["code"] % 5 + X["part"])
    strays = pl.DataFrame({"code": [5, 0], "part": [0.1, -0.0]})
    check(engine, model, pl.concat([with_strays(X), strays]))


def test_ids_past_what_floats_tell_apart(engine, family, rng):
    X = pl.DataFrame({"id": 2**60 + rng.integers(0, 4, 200)})
    model = family.regressor().fit(X.to_pandas().astype("category"), X["id"] % 4)
    expected = model.predict(X.to_pandas().astype("category"))
    np.testing.assert_allclose(engine(model, X), expected, 1e-6, 1e-6)


def test_many_categories_share_their_lists(engine, rng):
    codes = rng.integers(0, 300, 4000)
    X = pl.DataFrame({"shop": codes.astype(str), "x": rng.normal(size=4000)})
    y = rng.normal(size=300)[codes] * (1 + (X["x"].to_numpy() > 0))
    model = gw.BoostedTreesRegressor(n_estimators=60, min_cat_to_encode=10).fit(X, y)
    check(engine, model, with_strays(X.head(500)))
    assert len(model.to_sql()) < 200 * len(model.trees_to_polars())


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "count:poisson"},
        {"objective": "binary:hinge"},
        {"objective": "binary:logitraw"},
        {"objective": "multi:softprob", "num_class": 3},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.4, 0.5, 0.6]},
        {"objective": "reg:squarederror", "num_parallel_tree": 3, "subsample": 0.5},
    ],
    ids=lambda params: params["objective"],
)
def test_links(engine, homes, params):
    X, y = homes
    labels = y.round() % (2 if "binary" in params["objective"] else 3)
    check(engine, gw.train(params, gw.Dataset(X, labels), 5), X)


def test_extreme_margins(engine, homes):
    X, y = homes
    model = gw.train({"objective": "binary:logistic"}, gw.Dataset(X, y > 11), 2)
    scores = engine(model, X.head(3).with_columns(m=pl.Series([-5e3, 5e3, 0])), base_margin="m")
    np.testing.assert_allclose(scores[:2], [0, 1], atol=1e-300)


def test_offsets(engine, family, homes):
    X, y = homes
    X = X.with_columns(exposure=pl.col("area") / 100)
    model = family.regressor().fit(X, y, base_margin="exposure")
    check(engine, model, X)
    check(engine, model, X, base_margin=0.5)
    assert np.isnan(engine(model, X.with_columns(exposure=pl.lit(None, pl.Float64)))).all()
    with pytest.raises(gw.ParameterError, match="trained with an offset"):
        engine(family.regressor().fit(X, y, base_margin=y / 2), X)


def test_a_marker_for_missing_values(engine, homes):
    X, y = homes[0].with_columns(pl.col("age").fill_null(-9.9)), homes[1]
    model = gw.BoostedTreesRegressor(n_estimators=9, missing=-9.9).fit(
        X, y + 3 * (X["age"] < 0).to_numpy()
    )
    check(engine, model, with_strays(X))
    check(engine, model, X.cast({"age": pl.Float32}))


def test_models_without_splits(engine, family, homes):
    X, y = homes
    check(engine, family.regressor().fit(X.with_columns(area=1, age=None, town=pl.lit("a")), y), X)
    check(engine, gw.train({}, gw.Dataset(X, y), 0), X)


def test_deep_and_large_forests(engine, rng):
    X = pl.DataFrame({"x": np.arange(1200.0), "z": rng.normal(size=1200)})
    exact = {"tree_method": "exact", "max_depth": 0, "lambda": 0, "min_child_weight": 0}
    chain = gw.train(exact, gw.Dataset(X[["x"]], X["x"] % 2), 1)
    assert chain.trees_to_polars()["depth"].max() > 1000
    check(engine, chain, X)
    check(engine, gw.train(exact | {"max_depth": 14}, gw.Dataset(X, rng.normal(size=1200)), 2), X)
    check(engine, gw.train({"max_depth": 1}, gw.Dataset(X, X["z"].sin()), 2500), X.head(20))


def test_thousands_of_cuts(engine, rng):
    X = pl.DataFrame(rng.normal(size=(1100, 5)))
    model = gw.ExplainableBoostingRegressor(outer_bags=1, max_rounds=9, interactions=0)
    model.fit(X, X.sum_horizontal())
    check(engine, model, with_strays(around_cuts(model, X, "column_0")))


@pytest.mark.parametrize("maker", ["xgboost", "lightgbm"])
def test_imported_models(engine, matrix, maker, tmp_path):
    (X, y), path = matrix, tmp_path / "model.json"
    X = X / [3, 1, 1, 7, 1]
    if maker == "xgboost":
        data = xgboost.DMatrix(X, y, feature_types=list("qcqqq"), enable_categorical=True)
        xgboost.train({}, data, 5).save_model(path)
    else:
        data = lightgbm.Dataset(X, y, categorical_feature=[1])
        lightgbm.train({"verbose": -1, "min_data_per_group": 2}, data, 5).save_model(path)
    model = gw.load(path)
    names = model._compiled.labels
    frame = pl.DataFrame(np.r_[X, X[:50] * -1, X[:50] + 0.5, X[:50] * 9], names)
    frame = pl.concat([with_strays(frame), around_cuts(model, frame, names[0])])
    options = {"matrix": False} if engine.name == "onnx" else {}
    np.testing.assert_allclose(engine(model, frame, **options), model.predict(frame), 1e-6, 1e-6)


def test_other_names_and_edits(engine, homes):
    X, y = homes
    model = gw.ExplainableBoostingRegressor(outer_bags=2, max_rounds=30).fit(X, y)
    model.term_scores_[0][3:9] += 5
    scores = engine(model, X.rename({"age": "years"}), columns={"age": "years"})
    np.testing.assert_allclose(scores, model.predict(X), 1e-6)


def test_float32_inputs_take_the_same_branches(family, homes):
    X, y = homes[0].cast({"area": pl.Float32, "age": pl.Float32}), homes[1]
    model = family.regressor().fit(X, y)
    rows = around_cuts(model, X, "age", np.float32)
    scores = engines.run_onnx(model.to_onnx(dtype="float32"), rows)
    np.testing.assert_allclose(scores, model.predict(rows), 1e-6)
    model.fit(pl.DataFrame({"id": 1e9 + np.arange(200)}), np.arange(200))
    with pytest.raises(gw.ExportError, match=r'"id" has the cuts .* float32 cannot tell apart'):
        model.to_onnx(dtype=np.float32)


def test_onnx_takes_a_matrix_and_gives_labels(family, matrix, tmp_path):
    X, y = matrix
    for labels in (y > 0.5, np.array(["low", "mid", "é"])[np.digitize(y, [0, 1])]):
        model = family.classifier().fit(X, labels)
        graph = model.to_onnx(tmp_path / "model.onnx")
        assert (tmp_path / "model.onnx").read_bytes() == graph.SerializeToString()
        outputs = engines.onnx_outputs(graph, X)
        assert outputs["label"].tolist() == model.predict(X).tolist()
        np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.to_sql("mysql"), "not one of duckdb"),
        (lambda model: model.to_sql(columns={"rooms": "r"}), "'rooms', which is not a feature"),
        (lambda model: model.to_sql(columns=["a"]), "a name for each of 3"),
        (lambda model: model.to_sql(columns=["a", "A", "b"]), "for one name"),
        (lambda model: model.to_sql(base_margin=np.zeros(3)), "a column's name or a finite"),
        (lambda model: model.to_onnx(matrix=True), "'town' does not fit a matrix"),
        (lambda model: model.to_onnx(dtype="int8"), "dtype must be"),
        (lambda model: model.to_onnx(missing_text="Bath"), "no category, not 'Bath'"),
    ],
)
def test_refusals_name_their_cause(homes, call, message):
    with pytest.raises(gw.GlasswoodError, match=message):
        call(gw.train({}, gw.Dataset(*homes), 3))


def test_without_onnx_the_error_says_what_to_install(homes, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "glasswood._onnx", raising=False)
    with pytest.raises(ImportError, match=r"glasswood\[onnx\]"):
        gw.train({}, gw.Dataset(*homes), 1).to_onnx()


def test_a_scorecard_adds_up_to_the_margin(homes):
    X, y = homes
    model = gw.ExplainableBoostingRegressor(interactions=[("area", "town")], max_rounds=50).fit(
        X, y
    )
    card = model.scorecard()
    assert card.columns == ["term", "bin", "score", "support"]
    assert card.group_by("term").agg(pl.col("support").sum())["support"].to_list() == [len(X)] * 5

    def holds(name, value):
        if value is None or not name.startswith("["):
            return name == ("(missing)" if value is None else value)
        low, high = map(float, name[1:-1].split(", "))
        return low <= value < high

    for row, expected in zip(X.head(30).rows(named=True), model.predict(X), strict=False):
        total = card["score"][0]
        for term, cell, score, _ in card[1:].rows():
            values = [row[name] for name in term.split(" & ")]
            total += score * all(map(holds, cell.split(" & "), values, strict=False))
        assert total == pytest.approx(expected)


def test_a_scorecard_names_classes_dates_and_awkward_categories():
    X = pl.select(day=dt.date(2020, 1, 1) + pl.duration(days=pl.int_range(90) % 3))
    X = X.with_columns(kind=pl.Series(["(missing)", "a, b"] * 45))
    card = gw.ExplainableBoostingClassifier(max_rounds=5).fit(X, list("xyz") * 30).scorecard()
    assert card["class"].head(4).to_list() == list("xyzx")
    assert {"[2020-01-02, 2020-01-03)", '"(missing)"', '"a, b"'} <= set(card["bin"])


def test_booleans_that_pandas_held_as_categories(engine, rng):
    flags = rng.random(200) < 0.5
    model = gw.train({}, gw.Dataset(pd.DataFrame({"flag": pd.Categorical(flags)}), flags), 3)
    frame = pl.DataFrame({"flag": flags.astype(str) if engine.name == "onnx" else flags})
    expected = model.predict(pd.DataFrame({"flag": pd.Categorical(flags)}))
    np.testing.assert_allclose(engine(model, frame), expected, 1e-6)


def test_sqlite_reads_numbers_that_a_csv_file_left_as_text():
    values = np.array([np.nan, np.nan, np.nan, 0, 1, 2.5, -np.inf, np.inf] * 9)
    model = gw.train({}, gw.Dataset(pl.DataFrame({"x": values}), np.arange(72) % 8), 5)
    texts = pl.DataFrame({"x": ["", "NA", "NaN", "False", "true", "2.5", "-inf", "Inf"]})
    expected = model.predict(pl.DataFrame({"x": values[:8]}))
    np.testing.assert_allclose(engines.run_sqlite(model.to_sql("sqlite"), texts), expected)


def test_a_columns_collation_joins_no_categories():
    frame = pl.DataFrame({"code": ["a", "A", "b"] * 9})
    model = gw.train({}, gw.Dataset(frame, np.arange(27) % 3), 5)
    with duckdb.connect() as database:
        database.execute("CREATE TABLE t (code TEXT COLLATE NOCASE)")
        database.execute("INSERT INTO t VALUES ('a'), ('A'), ('b')")
        scores = database.execute(f"SELECT {model.to_sql()} FROM t").fetchall()
    np.testing.assert_allclose(np.ravel(scores), model.predict(frame[:3]))
