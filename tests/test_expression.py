"""Models inside Polars queries."""

import datetime as dt
import io
import pickle

import glasswood as gw
import lightgbm
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

KINDS = ["prediction", "probability", "margin", "contributions", "reasons"]
ENGINES = ["in-memory", "streaming"]


@pytest.fixture
def binary(family, loans):
    return family.classifier().fit(loans, "defaulted")


@pytest.fixture
def multiclass(family, loans):
    grade = pl.when(pl.col("age") > 60).then(pl.lit("old")).otherwise("defaulted")
    return family.classifier().fit(loans.with_columns(defaulted=grade), "defaulted")


def evaluate(frame, expression):
    return frame.select(expression).to_series()


def test_each_kind_is_what_the_model_gives(binary, loans):
    rows = loans.select(loans.columns[::-1])
    found = rows.select(binary.expr(kind) for kind in KINDS)
    why = binary.explain(loans)
    assert found.columns == KINDS
    assert found["prediction"].to_list() == binary.predict(loans).tolist()
    assert np.array_equal(found["probability"], binary.predict_proba(loans)[:, 1])
    assert np.array_equal(found["margin"], binary.predict(loans, output_margin=True))
    assert_frame_equal(found["contributions"].struct.unnest(), why.to_polars())
    reasons = pl.DataFrame([each for row in found["reasons"].to_list() for each in row])
    assert_frame_equal(reasons, why.top(3).drop("row", "rank"))
    first = evaluate(loans, binary.expr("probability", output="no"))
    assert np.array_equal(first, binary.predict_proba(loans)[:, 0])


def test_reasons_are_the_strongest_contributions_with_the_rows_own_values(binary, loans):
    found = loans.with_columns(binary.expr("contributions"), binary.expr("reasons", k=2))
    for row in found[:200].iter_rows(named=True):
        shares = {name: row["contributions"][name] for name in ("income", "region", "age")}
        assert row["reasons"] == [
            {
                "feature": name,
                "value": None if row[name] is None else str(row[name]),
                "contribution": shares[name],
            }
            for name in sorted(shares, key=lambda name: -abs(shares[name]))[:2]
        ]


def test_several_classes_make_a_struct_or_one_is_chosen(multiclass, loans):
    chances, why = multiclass.predict_proba(loans), multiclass.explain(loans)
    found = loans.select(multiclass.expr(kind) for kind in KINDS)
    assert found["prediction"].to_list() == multiclass.predict(loans).tolist()
    assert found["probability"].struct.fields == ["no", "old", "yes"]
    assert np.array_equal(found["probability"].struct.unnest(), chances)
    assert np.array_equal(
        evaluate(loans, multiclass.expr("probability", output="old")), chances[:, 1]
    )
    old = evaluate(loans, multiclass.expr("contributions", output="old"))
    assert old.to_list() == found["contributions"].struct.field("old").to_list()
    assert np.array_equal(old.struct.unnest().drop("base_value"), why.values[..., 1])
    classes = found["reasons"].list.first().struct.field("class")
    assert classes.to_list() == found["prediction"].to_list()


@pytest.mark.parametrize(
    "labels", [[False, True], [3, 7], ["b", "a"], [dt.date(2020, 1, 1), dt.date(2021, 1, 1)]]
)
def test_labels_keep_their_type(family, labels):
    frame = pl.DataFrame({"x": [0, 1] * 50, "y": labels * 50})
    model = family.classifier().fit(frame, "y")
    assert_frame_equal(frame.select(y=model.expr()), frame.select("y"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("engine", ENGINES)
def test_lazy_streaming_and_empty_queries_agree(multiclass, loans, tmp_path, kind, engine):
    loans.write_parquet(tmp_path / "loans.parquet", row_group_size=111)
    scan, scored = pl.scan_parquet(tmp_path / "loans.parquet"), multiclass.expr(kind)
    expected = loans.select(scored)
    assert scan.select(scored).collect_schema() == expected.schema
    scan.select(scored).sink_parquet(tmp_path / "scored.parquet", engine=engine)
    assert_frame_equal(pl.read_parquet(tmp_path / "scored.parquet"), expected)
    for kept in (pl.col("age") > 78, pl.col("age") < 0):
        found = scan.filter(kept).select(scored).collect(engine=engine)
        assert_frame_equal(found, expected.filter(evaluate(loans, kept)))


@pytest.mark.parametrize("engine", ENGINES)
def test_filter_over_and_group_by(binary, loans, engine):
    def query(frame, score):
        frame = frame.lazy().with_row_index().filter(score > 0.2)
        frame = frame.with_columns(share=score / score.max().over("region"), own=score.over("age"))
        summary = frame.group_by("region").agg("index", "share", "own", top=score.max())
        return summary.sort("region").collect(engine=engine)

    known = loans.with_columns(score=binary.predict_proba(loans)[:, 1])
    assert_frame_equal(query(loans, binary.expr("probability")), query(known, pl.col("score")))


def test_projections_and_predicates_reach_the_scan(binary, loans, tmp_path):
    loans.with_columns(id=pl.row_index(), note=pl.lit("x")).write_parquet(tmp_path / "in.parquet")
    scan = pl.scan_parquet(tmp_path / "in.parquet").with_columns(score=binary.expr())
    plan = scan.filter(pl.col("id") < 9).select("score").explain()
    assert "PROJECT 4/6 COLUMNS" in plan and "SELECTION" in plan and "FILTER" not in plan
    assert "PROJECT 1/6 COLUMNS" in scan.select("id").explain()


def test_the_offset_is_found_again_or_given(family, homes):
    frame = homes[0].with_columns(price=homes[1], years=pl.col("area") / 50)
    frame = frame.with_columns(offset=pl.col("years").log()).drop("years")
    model = family.regressor().fit(frame, "price", base_margin="offset")
    expected = model.predict(frame)
    assert np.array_equal(evaluate(frame, model.expr()), expected)
    bare, derived = frame.drop("offset"), (pl.col("area") / 50).log()
    assert np.array_equal(evaluate(bare, model.expr(base_margin=derived)), expected)
    none = evaluate(bare, model.expr(base_margin=0))
    assert np.array_equal(none, model.predict(bare, base_margin=0))
    shares = evaluate(frame, model.expr("contributions")).struct.unnest()
    assert shares.sum_horizontal().to_numpy() == pytest.approx(expected)
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="offset"):
        bare.select(model.expr())
    model.fit(bare, "price", base_margin=frame["offset"])
    with pytest.raises(gw.DataError, match="pass base_margin"):
        model.expr()


@pytest.mark.parametrize("engine", ENGINES)
def test_rows_without_an_offset_give_null(family, homes, engine):
    frame = homes[0].with_columns(price=homes[1], offset=pl.col("age") / 80)
    known = frame.drop_nulls("offset")
    model = family.regressor().fit(known, "price", base_margin="offset")
    query = frame.lazy().drop_nulls("offset").filter(model.expr() > 10)
    assert_frame_equal(query.collect(engine=engine), known.filter(model.predict(known) > 10))
    for kind in ("prediction", "contributions", "reasons"):
        found = frame.lazy().select(model.expr(kind)).collect(engine=engine)[kind]
        assert found.is_null().to_list() == frame["offset"].is_null().to_list()
        assert found.drop_nulls().to_list() == evaluate(known, model.expr(kind)).to_list()


def test_columns_may_be_renamed_derived_or_listed(family, homes):
    X, y = homes
    model = family.regressor().fit(X, y)
    other = X.rename({"town": "place"}).with_columns(half=pl.col("area") / 2).drop("area")
    found = evaluate(other, model.expr(columns={"town": "place", "area": pl.col("half") * 2}))
    assert np.array_equal(found, model.predict(X))
    numbers = X.select("area", "age").to_numpy()
    unnamed = family.regressor().fit(numbers, y)
    found = evaluate(X, unnamed.expr(columns=["area", "age"]))
    assert np.array_equal(found, unnamed.predict(numbers))
    with pytest.raises(gw.ParameterError, match="have no names; list their columns"):
        unnamed.expr()


@pytest.mark.parametrize(
    "names", [["*", "^a.$", ""], ["features", "0", "base_value"], ["a\0b", "b", "c"]]
)
def test_names_are_never_patterns(family, homes, names):
    X = homes[0].clone()
    X.columns = names
    model = family.regressor().fit(X, homes[1])
    wider = X.with_columns(ab=1)
    assert np.array_equal(evaluate(wider, model.expr()), model.predict(X))
    assert evaluate(wider, model.expr("reasons")).list.len().to_list() == [3] * len(X)
    assert model.partial_dependence(X, 1).columns == [names[1], "mean"]
    assert evaluate(wider, model.expr("contributions")).struct.fields[:3] == names
    with pytest.raises((gw.SchemaError, pl.exceptions.ColumnNotFoundError)):
        wider.select(pl.nth(0, 2, 3)).select(model.expr())


def test_models_that_spell_their_columns_differently(homes, tmp_path):
    X = homes[0].select(pl.col("area").alias("floor area"), pl.col("age").alias("in_years"))
    theirs = lightgbm.train({"verbosity": -1}, lightgbm.Dataset(X.to_pandas(), homes[1]), 5)
    theirs.save_model(tmp_path / "model.txt")
    found = evaluate(X[:, ::-1], gw.load(tmp_path / "model.txt").expr())
    assert found.to_numpy() == pytest.approx(theirs.predict(X.to_pandas()))
    renamed = gw.ExplainableBoostingRegressor(["a", "b"], max_rounds=20).fit(X, homes[1])
    assert np.array_equal(evaluate(X[:, ::-1], renamed.expr()), renamed.predict(X))


def test_a_boosters_outputs_rounds_and_background(homes):
    X, y = homes
    for params, labels in [
        ({"objective": "multi:softmax"}, y.round() % 3),
        ({"objective": "binary:logistic"}, y > 10),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, y),
    ]:
        booster = gw.train(params, gw.Dataset(X, labels))
        found = evaluate(X, booster.expr(iteration_range=(0, 4))).to_numpy()
        assert np.array_equal(found, booster.predict(X, iteration_range=(0, 4)))
    found = evaluate(X, booster.expr("contributions", output=1, background=X[:20].lazy()))
    expected = booster.explain(X, background=X[:20]).values[..., 1]
    assert np.array_equal(found.struct.unnest().drop("base_value"), expected)


def test_an_expression_keeps_the_model_as_it_was_and_can_be_sent(binary, family, loans):
    query = loans.lazy().select(binary.expr(kind) for kind in KINDS)
    expected = query.collect()
    if not family.is_trees:
        binary.term_scores_[0][:] = 5
        binary.intercept_[0] = 9
    binary.fit(loans[:100], loans["age"][:100] > 50)
    assert_frame_equal(query.collect(), expected)
    assert_frame_equal(pickle.loads(pickle.dumps(query)).collect(), expected)
    assert_frame_equal(pl.LazyFrame.deserialize(io.BytesIO(query.serialize())).collect(), expected)


def test_two_models_in_one_query_stay_apart(family, homes):
    X, y = homes
    one, other = family.regressor().fit(X, y), family.regressor().fit(X, -y)
    found = X.lazy().select(a=one.expr(), b=other.expr()).collect()
    assert np.array_equal(found, np.column_stack([one.predict(X), other.predict(X)]))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_column_that_is_absent_or_of_another_kind_is_named(binary, loans, engine):
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="income"):
        loans.lazy().drop("income").select(binary.expr()).collect(engine=engine)
    with pytest.raises(gw.SchemaError, match='column "region" holds numbers'):
        loans.lazy().with_columns(region=pl.col("age")).select(binary.expr()).collect(engine=engine)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("proba", {}, "not one of prediction, probability"),
        ("prediction", {"output": "yes"}, "drop output"),
        ("margin", {"output": "yes"}, "drop output"),
        ("probability", {"output": "maybe"}, "not among the classes"),
        ("margin", {"k": 2}, "only to 'reasons'"),
        ("reasons", {"k": 0}, "at least 1"),
        ("margin", {"background": np.eye(3)}, "background applies only"),
        ("margin", {"columns": {"Age": "age"}}, "'Age', which is not a feature"),
        ("margin", {"columns": ["age"]}, "a list of 3 columns"),
        ("margin", {"columns": ["age", "region", "income"]}, "in another order"),
        ("margin", {"base_margin": np.zeros(3)}, "name, an expression or a number"),
        ("margin", {"iteration_range": (0, 99)}, "iteration_range"),
    ],
)
def test_wrong_arguments_fail_before_any_query(binary, kind, options, message):
    with pytest.raises(gw.ParameterError, match=message):
        binary.expr(kind, **options)


def test_a_regressor_has_no_probabilities(family, homes):
    with pytest.raises(gw.ParameterError, match="gives no probabilities"):
        family.regressor().fit(*homes).expr("probability")


def test_an_offset_must_hold_numbers(family, homes):
    model = family.regressor().fit(
        homes[0].with_columns(offset=0.0), homes[1], base_margin="offset"
    )
    for offset in (pl.duration(days=1), pl.lit("1.5"), pl.date(2020, 1, 1)):
        with pytest.raises(gw.DataError, match="base_margin must hold numbers"):
            homes[0].with_columns(offset=offset).select(model.expr())


def test_an_offset_for_each_class_is_found_again(family, loans):
    frame = loans.drop("defaulted").with_columns(
        a=0.5, b=pl.col("age") / 80, c=pl.lit(-1, pl.Int128)
    )
    model = family.classifier().fit(frame, loans["age"] % 3, base_margin=["a", "b", "c"])
    expected = model.predict_proba(frame, base_margin=frame.select("a", "b", c=-1.0).to_numpy())
    assert np.array_equal(model.predict_proba(frame.lazy()), expected)
    assert np.array_equal(evaluate(frame, model.expr("probability")).struct.unnest(), expected)


def test_columns_go_by_a_features_name_or_by_its_training_columns(homes):
    model = gw.ExplainableBoostingRegressor(feature_names=["a", "b", "c"], max_rounds=5).fit(*homes)
    frame = homes[0].rename({"area": "size"})
    for columns in ({"a": "size"}, {"area": "size"}):
        assert np.array_equal(
            frame.select(model.expr(columns=columns)).to_series(), model.predict(homes[0])
        )
        assert model.to_sql(columns=columns) == model.to_sql(columns=["size", "age", "town"])
