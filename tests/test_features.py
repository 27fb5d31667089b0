"""Features as people really have them."""

import copy
import datetime as dt
import decimal

import glasswood as gw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

EXACT = {"eta": 1, "lambda": 0, "min_child_weight": 0, "max_depth": 0}


def fit(X, y, params=None, rounds=5, **options):
    return gw.train(params or {}, gw.Dataset(X, y, **options), rounds)


def learns_exactly(X, y):
    return fit(X, y, EXACT, 1).predict(X) == pytest.approx(y, abs=1e-6)


def unaligned(X):
    buffer = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    buffer[:] = X
    return buffer


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def chunked(X):
    frame = pl.DataFrame(X, nan_to_null=True)
    return pl.concat([frame[:7], frame[7:7], frame[7:333], frame[333:]], rechunk=False)


FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": unaligned,
    "read-only": read_only,
    "masked": lambda X: np.ma.array(np.nan_to_num(X), mask=np.isnan(X)),
    "objects": lambda X: np.where(np.isnan(X), None, X),
    "lists": np.ndarray.tolist,
    "polars": pl.DataFrame,
    "polars, chunked": chunked,
    "polars, lazy": lambda X: pl.DataFrame(X).lazy(),
    "pandas": pd.DataFrame,
    "pandas, mixed": lambda X: pd.DataFrame(X).astype({0: "float32", 1: "Int16", 2: object}),
    "pandas, arrow": lambda X: pd.DataFrame(X).convert_dtypes(dtype_backend="pyarrow"),
    "arrow": lambda X: chunked(X).to_arrow(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_matrix_gives_the_same_model(matrix, form):
    X, y = matrix
    expected, original = fit(X, y), X.copy()
    other = FORMS[form](X)
    assert np.array_equal(fit(other, y).predict(other), expected.predict(X))
    assert np.array_equal(expected.predict(other), expected.predict(X))
    assert np.array_equal(X, original, equal_nan=True)


NUMBERS = [pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128, pl.UInt8, pl.UInt16, pl.UInt32]
NUMBERS += [pl.UInt64, pl.Float32, pl.Float64, pl.Decimal(10, 2)]
TIMES = [pl.Date, pl.Time, pl.Datetime("ms"), pl.Datetime("ns", "Asia/Tokyo"), pl.Duration("us")]


@pytest.mark.parametrize("dtype", NUMBERS + TIMES, ids=str)
def test_ordered_polars_types(dtype):
    frame = pl.DataFrame({"x": [1, 2, 4, None, 5]}).cast(dtype)
    booster = fit(frame, [0, 0, 1, 7, 1], EXACT, 1)
    between = pl.DataFrame({"x": [0, 9, None]}).cast(dtype)
    assert booster.predict(between) == pytest.approx([0, 1, 7], abs=1e-6)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([True, False, None]),
        pl.Series(["a", "", None]),
        pl.Series(["a", "b", None], dtype=pl.Categorical),
        pl.Series(["10", "2", None], dtype=pl.Enum(["2", "7", "10"])),
        pd.Series([True, False, None], dtype="boolean"),
        pd.Series([1, 2, None], dtype="UInt8"),
        pd.Series(["a", "b", None]),
        pd.Series(["a", "b", np.nan], dtype=object),
        pd.Series(["a", "b", pd.NA], dtype="string[python]"),
        pd.Series(["a", "b", None], dtype="category"),
        pd.Series([0.5, 1.5, None], dtype="category"),
        pd.Series(pd.Categorical.from_codes([0, 1, -1], [2**62, 2**62 + 1])),
        pd.Series(pd.cut([1, 9, np.nan], 2)),
        pd.Series(["2020-01-01", "2021-01-01", None], dtype="datetime64[s]"),
        pd.Series(pd.to_datetime(["2020-01-01", "2021-01-01", None], utc=True)),
        pd.Series(pd.to_timedelta([1, 2, None], unit="D")),
        pd.Series([dt.date(2020, 1, 1), dt.date(2021, 1, 1), None]),
        pd.Series([decimal.Decimal("1.5"), decimal.Decimal("2.5"), None]),
    ],
    ids=lambda column: f"{type(column).__module__[:6]} {column.dtype}",
)
def test_other_types_with_their_nulls(column):
    frame = (pl if isinstance(column, pl.Series) else pd).DataFrame({"x": column})
    assert learns_exactly(frame, [1, 2, 4])


def test_a_list_of_rows_may_mix_text_and_numbers():
    booster = fit([["Peru", 7.0], ["Fiji", 8.0], ["Peru", 9.0]], [450, 550, 350], EXACT, 1)
    assert booster.predict([["Peru", 100], ["Fiji", 8]]) == pytest.approx([350, 550])
    with pytest.raises(gw.DataError, match=r"column '0' .* mixes str values with 3"):
        fit([["Peru"], [3]], [1, 2])


@pytest.mark.parametrize("values", [[[1], [2]], [{"a": 1}, {"a": 2}], [b"a", b"b"], [object()] * 2])
def test_an_unusable_column_is_named_unless_the_model_does_not_need_it(values):
    frame = pl.DataFrame({"x": [1, 2], "odd": values})
    with pytest.raises(
        gw.DataError, match=f"column 'odd' has type {frame['odd'].dtype.base_type()}"
    ):
        fit(frame, [1, 2])
    booster = fit(frame.drop("odd"), [1, 2])
    assert np.array_equal(booster.predict(frame), booster.predict(frame.drop("odd")))


@pytest.mark.parametrize(
    "convert", [lambda frame: frame, pl.DataFrame.lazy, pl.DataFrame.to_pandas]
)
def test_columns_match_by_name(loans, convert):
    y = loans["defaulted"] == "yes"
    X, shuffled = loans.drop("defaulted"), convert(loans.select(loans.columns[::-1]))
    history, evals = {}, [(gw.Dataset(convert(X), y), "a"), (gw.Dataset(shuffled, y), "b")]
    booster = gw.train({}, gw.Dataset(X, y), evals=evals, evals_result=history)
    assert np.array_equal(booster.predict(shuffled), booster.predict(X))
    assert history["a"] == history["b"]


def test_pandas_integer_labels_and_given_names_match_too(matrix):
    X, y = matrix
    frame = pd.DataFrame(X)
    booster = fit(frame, y)
    assert np.array_equal(booster.predict(frame[[4, 2, 0, 1, 3]]), booster.predict(X))
    booster = fit(X, y, feature_names=list("abcde"))
    backwards = gw.Dataset(X[:, ::-1], feature_names=list("edcba"))
    assert np.array_equal(booster.predict(backwards), booster.predict(X))


def test_mismatched_columns_are_named(loans):
    X = loans.drop("defaulted")
    booster = fit(X, loans["defaulted"] == "yes")
    for other, message in [
        (X.rename({"income": "Income"}), 'column "income", which is absent; did you mean "Income"'),
        (X.with_columns(region=1), 'column "region" holds numbers, but held string categories'),
        (X.cast({"age": pl.String}), 'column "age" holds string categories, but held numbers'),
        (X.cast({"age": pl.Date}), 'column "age" holds dates, but held numbers'),
        (X.to_pandas().assign(region=1).astype({"region": "category"}), "numeric categories"),
        (np.zeros((2, 4)), "X has 4 features, but the model is expecting 3"),
    ]:
        with pytest.raises(gw.SchemaError, match=message):
            booster.predict(other)


def test_a_column_of_nulls_is_missing_whatever_its_type(loans):
    X = loans.drop("defaulted").with_columns(nothing=None)
    booster = fit(X, loans["defaulted"] == "yes")
    typed = X.with_columns(region=pl.lit(None, pl.String), age=pl.lit(None, pl.Int64))
    guessed = X.with_columns(region=float("nan"), age=pl.lit(None, pl.String), nothing=pl.lit("a"))
    assert np.array_equal(booster.predict(guessed), booster.predict(typed))


def test_categories_match_by_value_and_unseen_ones_are_missing(loans):
    X, y = loans.drop("defaulted"), loans["defaulted"] == "yes"
    booster = fit(X, y)
    levels = ["west", "unused", "south", "north", "east", "centre"]
    for other in [
        X.cast({"region": pl.Enum(levels)}),
        X.cast({"region": pl.Categorical}),
        X.to_pandas().astype({"region": pd.CategoricalDtype(levels)}),
        X.to_arrow().set_column(1, "region", pa.array(X["region"].to_list()).dictionary_encode()),
    ]:
        assert fit(other, y).save_raw() == booster.save_raw()
        assert np.array_equal(booster.predict(other), booster.predict(X))
    unseen = X.with_columns(pl.col("region").fill_null("moon"))
    assert np.array_equal(booster.predict(unseen), booster.predict(X))


def test_numbers_declared_as_categories():
    codes = np.array([[5e6], [-3], [9e6], [0.5], [np.nan]])
    booster = fit(codes, [1, 2, 1, 2, 3], EXACT, 1, feature_types=["c"])
    assert booster.predict(np.vstack([codes, [[6e6]]])) == pytest.approx([1, 2, 1, 2, 3, 3])


def test_the_same_instant_in_any_unit_or_zone(rng):
    when = pl.Series("when", rng.integers(0, 2 * 10**12, 300)).cast(pl.Datetime("ms", "UTC"))
    booster = fit(when.to_frame(), rng.normal(size=300))
    other = when.dt.convert_time_zone("Asia/Kathmandu").dt.cast_time_unit("ns").to_frame()
    for frame in (other, other.to_pandas()):
        assert np.array_equal(booster.predict(frame), booster.predict(when.to_frame()))


@pytest.mark.parametrize(
    "values",
    [
        [20240101, 20240102, 20240103],
        [1.7e9, 1.7e9 + 1, 1.7e9 + 2],
        [1e-50, 2e-50, 3e-50],
        [1e60, 2e60, 3e60],
        [-1.7e308, 1e308, 1.7e308],
        [0, 5e-324, 1e-323],
        [-np.inf, 0, np.inf, np.nan],
    ],
    ids=str,
)
def test_neighbouring_values_are_told_apart_at_any_scale(values):
    assert learns_exactly(np.array(values)[:, None], np.arange(len(values)))


def test_a_cut_lies_midway_and_equality_goes_up():
    booster = fit([[1.0], [2.0]], [0, 1], EXACT, 1)
    for dtype in (np.float32, np.float64):
        rows = np.array([[np.nextafter(dtype(1.5), dtype(0))], [1.5]], dtype)
        assert booster.predict(rows).tolist() == [0, 1]


def test_a_rare_value_is_found_among_many_rows():
    x = np.zeros((400_000, 1))
    x[123_457] = 1
    assert learns_exactly(x, x[:, 0])


def test_a_missing_marker_travels_with_the_model(matrix):
    X, y = matrix
    marked = np.nan_to_num(X, nan=-999.9)
    booster, expected = fit(marked, y, missing=-999.9), fit(X, y).predict(X)
    for other in (marked, marked.astype(np.float32), X):
        assert np.array_equal(booster.predict(other), expected)


def test_degenerate_shapes(loans):
    X = loans.drop("defaulted")
    assert fit(X[:1], [3.5]).predict(X[:4]).tolist() == [3.5] * 4
    assert fit(X.with_columns(income=1, region=None, age=None)[:2], [1, 2]).get_score() == {}
    booster = fit(X, X["age"] % 3, {"objective": "multi:softprob"})
    for empty in (X[:0], X.to_pandas()[:0], np.zeros((0, 3))):
        assert booster.predict(empty).shape == (0, 3)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((0, 2)), "0 rows"),
        (np.zeros((2, 0)), "0 feature"),
        (np.zeros(2), "Reshape"),
        ([[1, 2], [3]], "one length"),
        (np.zeros((2, 1), complex), "Complex"),
        (scipy.sparse.eye(2, dtype=complex), "Complex"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), "two columns are named 'a'"),
        ("data.csv", "must be a frame"),
    ],
)
def test_unusable_features(X, message):
    with pytest.raises(gw.DataError, match=message):
        fit(X, np.zeros(0 if "rows" in message else 2))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_chunks_order_and_library_never_matter(data):
    rows = data.draw(st.integers(1, 40))
    kinds = {
        pl.Float64: st.floats(),
        pl.Int32: st.integers(-5, 5),
        pl.Boolean: st.booleans(),
        pl.String: st.text("aé\0", max_size=2),
    }
    dtypes = data.draw(st.lists(st.sampled_from(list(kinds)), min_size=1, max_size=4))
    frame = pl.DataFrame(
        pl.Series(
            f"c{at}",
            data.draw(st.lists(st.none() | kinds[dtype], min_size=rows, max_size=rows)),
            dtype,
        )
        for at, dtype in enumerate(dtypes)
    )
    y, cut = np.sin(np.arange(rows)), data.draw(st.integers(0, rows))
    booster = fit(frame, y)
    pieces = pl.concat([frame[:cut], frame[cut:]], rechunk=False)
    for other in (pieces, pieces.to_pandas()):
        assert fit(other, y).save_raw() == booster.save_raw()
        assert np.array_equal(booster.predict(other[frame.columns[::-1]]), booster.predict(frame))


@pytest.mark.parametrize("filler", [np.nan, 0.0])
def test_a_few_values_among_many_alike_get_their_bins(rng, filler):
    x = np.full((1_000_000, 1), filler)
    x[rng.choice(len(x), 1100, replace=False), 0] = rng.uniform(1, 2, 1100)
    booster = fit(x, np.nan_to_num(x[:, 0]), EXACT, 1)
    assert len(np.unique(booster.predict(np.linspace(1, 2, 5000)[:, None]))) > 240


def test_later_changes_to_a_frame_do_not_reach_its_dataset(matrix):
    X, y = matrix
    expected = fit(X, y).predict(X)
    ours, theirs, labels = pl.DataFrame(X).with_columns(y=y), pd.DataFrame(X).assign(y=y), y.copy()
    datasets = [gw.Dataset(ours, "y"), gw.Dataset(theirs, "y"), gw.Dataset(X, labels)]
    ours.drop_in_place("column_0")
    theirs.sort_values(2, inplace=True)
    theirs.insert(0, "id", 1)
    labels *= 0
    for data in datasets:
        assert np.array_equal(gw.train({}, data, 5).predict(X), expected)
        assert np.array_equal(gw.train({}, copy.deepcopy(data), 5).predict(X), expected)


def test_an_arrow_table_keeps_its_dictionaries_and_drops_the_index_of_pandas():
    frame = pd.DataFrame({"id": pd.Categorical([7, 3, 5, 3])}, index=[9, 1, 4, 2])
    y = [1, 2, 4, 2]
    assert fit(pa.Table.from_pandas(frame), y).save_raw() == fit(frame, y).save_raw()
    with pytest.raises(gw.DataError, match='column "wide" has type Decimal256'):
        fit(pa.table({"wide": pa.array([1], pa.decimal256(50, 0))}), [1])


def test_categories_that_are_times_or_fractions_match_by_value():
    times = pd.Series(pd.to_datetime(["2020-01-01", "2021-01-01"], utc=True))
    fractions = pd.Series([0.1, 0.7])
    for one, other in [
        (times, times.dt.tz_convert("Asia/Tokyo")),
        (fractions.astype("f4"), fractions),
    ]:
        booster = fit(one.astype("category").to_frame(), [0, 1], EXACT, 1)
        assert booster.predict(other.astype("category").to_frame()).tolist() == [0, 1]


def test_feature_types_that_cannot_hold():
    with pytest.raises(gw.DataError, match="floats cannot tell apart"):
        fit(pl.DataFrame({"id": [2**60, 2**60 + 1]}), [0, 1], feature_types=["c"])
    with pytest.raises(gw.DataError, match="holds categories, but its feature type is 'q'"):
        fit(pl.DataFrame({"id": ["a", "b"]}), [0, 1], feature_types=["q"])


def test_a_missing_marker_blanks_itself_and_nothing_else():
    booster = fit([[99_999_999], [1e8], [np.nan]], [0, 1, 0], EXACT, 1, missing=99_999_999)
    assert booster.predict([[99_999_999], [1e8]]) == pytest.approx([0, 1], abs=1e-6)
    frame = pd.DataFrame({"id": pd.Categorical([-1, 3])})
    booster = fit(frame, [0, 1], EXACT, 1, missing=-1)
    assert b'"categorical":[3]' in booster.save_raw()
