"""Features as people really have them, for trees and EBMs alike."""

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

EXACT = {"eta": 1, "lambda": 0, "min_child_weight": 0, "max_depth": 0}


def fit(X, y, params=None, rounds=5, **options):
    return gw.train(params or {}, gw.Dataset(X, y, **options), rounds)


def learns_exactly(family, X, y):
    return family.interpolator().fit(X, y).predict(X) == pytest.approx(y, abs=1e-4)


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
def test_every_form_of_a_matrix_gives_the_same_model(family, matrix, form):
    X, y = matrix
    expected, original = family.regressor().fit(X, y), X.copy()
    other = FORMS[form](X)
    assert np.array_equal(family.regressor().fit(other, y).predict(other), expected.predict(X))
    assert np.array_equal(expected.predict(other), expected.predict(X))
    assert np.array_equal(expected.explain(other).values, expected.explain(X).values)
    assert np.array_equal(X, original, equal_nan=True)


NUMBERS = [pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128, pl.UInt8, pl.UInt16, pl.UInt32]
NUMBERS += [pl.UInt64, pl.UInt128, pl.Float16, pl.Float32, pl.Float64, pl.Decimal(10, 2)]
TIMES = [pl.Date, pl.Time, pl.Datetime("ms"), pl.Datetime("ns", "Asia/Tokyo"), pl.Duration("us")]


@pytest.mark.parametrize("dtype", NUMBERS + TIMES, ids=str)
def test_ordered_polars_types(family, dtype):
    frame = pl.DataFrame({"x": [1, 2, 4, None, 5]}).cast(dtype)
    model = family.interpolator().fit(frame, [0, 0, 1, 7, 1])
    between = pl.DataFrame({"x": [0, 9, None]}).cast(dtype)
    assert model.predict(between) == pytest.approx([0, 1, 7], abs=1e-4)


def test_an_enum_of_digits_is_categorical(family):
    levels = pl.Enum(["1", "2", "3", "4"])
    frame = pl.DataFrame({"x": ["1", "2", "4", None]}, {"x": levels})
    model = family.interpolator().fit(frame, [1, 5, 5, -11])
    between = model.predict(pl.DataFrame({"x": ["3"]}, {"x": levels}))
    assert between == pytest.approx([-11 if family.is_trees else 0], abs=1e-4)


def test_a_decimal_is_the_same_number_at_any_scale(family, rng):
    cents = pl.Series(
        "x", [decimal.Decimal(int(each)) / 100 for each in rng.integers(0, 10**7, 200)]
    )
    ordered = cents.sort().to_frame()
    # Each row's neighbours put a cut exactly on it.
    both = pl.concat(
        [ordered.select(pl.col("x") + decimal.Decimal(step) / 100) for step in (-1, 1)]
    )
    model = family.interpolator().fit(both, rng.normal(size=400))
    for other in (ordered.cast(pl.Decimal(38, 18)), ordered.cast(pl.Decimal(38, 30))):
        assert np.array_equal(model.predict(other), model.predict(ordered))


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
def test_other_types_with_their_nulls(family, column):
    frame = (pl if isinstance(column, pl.Series) else pd).DataFrame({"x": column})
    assert learns_exactly(family, frame, [1, 2, 4])


def test_a_list_of_rows_may_mix_text_and_numbers():
    booster = fit([["Peru", 7.0], ["Fiji", 8.0], ["Peru", 9.0]], [450, 550, 350], EXACT, 1)
    assert booster.predict([["Peru", 100], ["Fiji", 8]]) == pytest.approx([350, 550])
    with pytest.raises(gw.DataError, match=r"column '0' .* mixes str values with 3"):
        fit([["Peru"], [3]], [1, 2])


@pytest.mark.parametrize("values", [[[1], [2]], [{"a": 1}, {"a": 2}], [b"a", b"b"], [object()] * 2])
def test_an_unusable_column_is_named_unless_the_model_does_not_need_it(family, values):
    frame = pl.DataFrame({"x": [1, 2], "odd": values})
    with pytest.raises(
        gw.DataError, match=f"column 'odd' has type {frame['odd'].dtype.base_type()}"
    ):
        family.regressor().fit(frame, [1, 2])
    model = family.regressor().fit(frame.drop("odd"), [1, 2])
    assert np.array_equal(model.predict(frame), model.predict(frame.drop("odd")))


@pytest.mark.parametrize(
    "convert", [lambda frame: frame, pl.DataFrame.lazy, pl.DataFrame.to_pandas]
)
def test_columns_match_by_name(family, loans, convert):
    y = loans["defaulted"]
    X, shuffled = loans.drop("defaulted"), convert(loans.select(loans.columns[::-1]))
    model = family.classifier().fit(X, y, eval_set=[(convert(X), y), (shuffled, y)])
    assert np.array_equal(model.predict_proba(shuffled), model.predict_proba(X))
    assert np.array_equal(model.explain(shuffled).values, model.explain(X).values)
    assert model.evals_result_["validation_0"] == model.evals_result_["validation_1"]


def test_pandas_integer_labels_and_given_names_match_too(matrix):
    X, y = matrix
    frame = pd.DataFrame(X)
    booster = fit(frame, y)
    assert np.array_equal(booster.predict(frame[[4, 2, 0, 1, 3]]), booster.predict(X))
    booster = fit(X, y, feature_names=list("abcde"))
    backwards = gw.Dataset(X[:, ::-1], feature_names=list("edcba"))
    assert np.array_equal(booster.predict(backwards), booster.predict(X))


def test_mismatched_columns_are_named(family, loans):
    X, y = loans.drop("defaulted"), loans["defaulted"]
    model = family.classifier().fit(X, y)
    # An EBM reads text in a numeric column as numbers.
    text = [(X.cast({"age": pl.String}), 'column "age" holds string categories, but held numbers')]
    for other, message in [
        (X.rename({"income": "Income"}), 'column "income", which is absent; did you mean "Income"'),
        (X.with_columns(region=1), 'column "region" holds numbers, but held string categories'),
        (X.cast({"age": pl.Date}), 'column "age" holds dates, but held numbers'),
        (X.to_pandas().assign(region=1).astype({"region": "category"}), "numeric categories"),
        (np.zeros((len(y), 4)), r"X has 4 features, but [\w ]+ is expecting 3"),
        *text * family.is_trees,
    ]:
        with pytest.raises(gw.SchemaError, match=message):
            model.predict(other)
        with pytest.raises(gw.SchemaError, match=f"validation_0.*{message}"):
            family.classifier().fit(X, y, eval_set=[(other, y)])


def test_a_column_of_nulls_is_missing_whatever_its_type(family, loans):
    X = loans.drop("defaulted").with_columns(nothing=None)
    score = family.classifier().fit(X, loans["defaulted"]).predict_proba
    typed = X.with_columns(region=pl.lit(None, pl.String), age=pl.lit(None, pl.Int64))
    guessed = X.with_columns(region=float("nan"), age=pl.lit(None, pl.String), nothing=pl.lit("a"))
    assert np.array_equal(score(guessed), score(typed))


def test_categories_match_by_value(family, loans):
    X, y = loans.drop("defaulted"), loans["defaulted"]
    model = family.classifier().fit(X, y)
    levels = ["west", "unused", "south", "north", "east", "centre"]
    for other in [
        X.cast({"region": pl.Enum(levels)}),
        X.cast({"region": pl.Categorical}),
        X.to_pandas().astype({"region": pd.CategoricalDtype(levels)}),
        X.to_arrow().set_column(1, "region", pa.array(X["region"].to_list())),
        X.to_arrow().set_column(1, "region", pa.array(X["region"].to_list()).dictionary_encode()),
    ]:
        assert family.saved(family.classifier().fit(other, y)) == family.saved(model)
        assert np.array_equal(model.predict_proba(other), model.predict_proba(X))


def test_an_unseen_category_is_missing_to_trees_and_unknown_to_an_ebm(family, loans):
    X = loans.drop("defaulted").filter(pl.col("region").is_null())
    model = family.classifier(**{} if family.is_trees else {"interactions": 0})
    model.fit(loans, "defaulted")
    expected = model.predict(X, output_margin=True)
    if not family.is_trees:
        model.term_scores_[1][-1] = 7
        expected += 7 - model.term_scores_[1][0]
    for name in ("moon", "", "a name too long to be held inline"):
        found = model.predict(X.with_columns(region=pl.lit(name)), output_margin=True)
        assert found == pytest.approx(expected, abs=1e-12)


def test_a_hundred_thousand_levels_with_codes_in_the_millions(family, rng):
    names = pl.Series("x", [f"{at:0{at % 20}}" for at in range(100_000)])
    picked = rng.permutation(np.tile(np.arange(100_000), 2))
    X, y = names.gather(picked).to_frame(), picked % 7 == 0
    model = family.interpolator(**{"max_depth" if family.is_trees else "max_rounds": 3}).fit(X, y)
    expected = model.predict(X)
    assert len(np.unique(expected)) > 1
    padded = pa.concat_arrays([pa.repeat("", 3_000_000), pa.array(names.to_list())])
    far = pa.table({"x": pa.DictionaryArray.from_arrays(picked + 3_000_000, padded)})
    for other in (X.cast(pl.Enum(names.reverse())), X.cast(pl.Categorical), far):
        assert np.array_equal(model.predict(other), expected)
        assert np.array_equal(model.predict(other[5:99]), expected[5:99])


def test_numbers_declared_as_categories(family):
    codes = np.array([[5e6], [-3], [9e6], [0.5], [np.nan]])
    model = family.interpolator(feature_types=["c" if family.is_trees else "nominal"])
    found = model.fit(codes, [1, 2, 1, 2, 4]).predict(np.vstack([codes, [[6e6]]]))
    assert found == pytest.approx([1, 2, 1, 2, 4, 4 if family.is_trees else 2], abs=1e-4)


def test_the_same_instant_in_any_unit_or_zone(family, rng):
    when = pl.Series("when", rng.integers(0, 2 * 10**12, 300)).cast(pl.Datetime("ms", "UTC"))
    model = family.regressor().fit(when.to_frame(), rng.normal(size=300))
    other = when.dt.convert_time_zone("Asia/Kathmandu").dt.cast_time_unit("ns").to_frame()
    for frame in (other, other.to_pandas()):
        assert np.array_equal(model.predict(frame), model.predict(when.to_frame()))


def test_an_instant_counts_as_its_day_where_training_had_dates(family):
    days = pl.DataFrame({"x": [dt.date(1969, 12, 30), dt.date(1969, 12, 31), dt.date(1970, 1, 1)]})
    model = family.interpolator().fit(days, [1, 2, 3])
    evenings = days.select(pl.col("x").dt.combine(dt.time(23, 59)))
    for other in (evenings, days.to_pandas(), days.to_numpy()):
        assert model.predict(other) == pytest.approx([1, 2, 3], abs=1e-4)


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
def test_neighbouring_values_are_told_apart_at_any_scale(family, values):
    assert learns_exactly(family, np.array(values)[:, None], np.arange(len(values)))


def test_a_cut_lies_midway_and_equality_goes_up(family):
    model = family.interpolator().fit([[1.0], [2.0]], [0, 1])
    for dtype in (np.float32, np.float64):
        rows = np.array([[np.nextafter(dtype(1.5), dtype(0))], [1.5]], dtype)
        for copies in (1, 100):
            many = np.tile(rows, (copies, 1))
            assert model.predict(many) == pytest.approx([0, 1] * copies, abs=1e-4)
            for why in (model.explain(many), model.explain(many, background=[[1.0], [2.0]])):
                assert why.values[:, 0] == pytest.approx([-0.5, 0.5] * copies, abs=1e-4)


def test_a_rare_value_is_found_among_many_rows():
    x = np.zeros((400_000, 1))
    x[123_457] = 1
    assert fit(x, x[:, 0], EXACT, 1).predict(x) == pytest.approx(x[:, 0], abs=1e-6)


def test_a_missing_marker_travels_with_the_model(matrix):
    X, y = matrix
    marked = np.nan_to_num(X, nan=-999.9)
    booster, expected = fit(marked, y, missing=-999.9), fit(X, y).predict(X)
    for other in (marked, marked.astype(np.float32), X):
        assert np.array_equal(booster.predict(other), expected)


def test_nothing_to_learn_from_gives_an_intercept_and_no_contributions(family, loans):
    X = loans.drop("defaulted")
    blank = X.with_columns(income=1, region=None, age=pl.lit(None, pl.Int64))
    for rows, y in [(X[:1], [3.5]), (blank[:40], [3, 4] * 20)]:
        model = family.regressor().fit(rows, y)
        assert model.predict(X[:4]) == pytest.approx([3.5] * 4)
        assert not model.explain(X[:4]).values.any()


def test_no_rows_give_empty_results_of_the_right_shape(family, loans):
    X = loans.drop("defaulted")
    model = family.classifier().fit(X, X["age"] % 3)
    for empty in (X[:0], X[:0].lazy(), X.to_pandas()[:0], X[:0].to_arrow(), np.zeros((0, 3))):
        assert model.predict(empty).shape == (0,)
        assert model.predict_proba(empty).shape == (0, 3)
        assert model.explain(empty).shape == (0, 3, 3)
        assert model.explain(empty).top().shape == (0, 6)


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
def test_unusable_features(family, X, message):
    with pytest.raises(gw.DataError, match=message):
        family.regressor().fit(X, np.zeros(0 if "rows" in message else 2))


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
    del theirs[2]
    theirs.insert(0, "id", 1)
    labels *= 0
    for data in datasets:
        assert np.array_equal(gw.train({}, data, 5).predict(X), expected)
        assert np.array_equal(gw.train({}, copy.deepcopy(data), 5).predict(X), expected)


def test_an_arrow_table_keeps_its_dictionaries_and_drops_the_index_of_pandas():
    frame = pd.DataFrame({"id": pd.Categorical([7, 3, 5, 3])}, index=[9, 1, 4, 2])
    y = [1, 2, 4, 2]
    assert fit(pa.Table.from_pandas(frame), y)._forest.to_json() == fit(frame, y)._forest.to_json()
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
    assert b'"categorical":[3]' in booster._forest.to_json()


@pytest.mark.parametrize("rows", [1, 60])
def test_pandas_categories_that_mix_numbers_and_text(family, rows):
    frame = pd.DataFrame({"code": pd.Categorical([1, "a", 2] * 20)})
    model = family.regressor().fit(frame, np.arange(60) % 3)
    as_text = pl.DataFrame({"code": ["1", "a", "2"] * 20})
    np.testing.assert_array_equal(model.predict(frame[:rows]), model.predict(as_text[:rows]))
