"""Explanations, importances, partial dependence, stages and dumps."""

import datetime as dt
import pickle
import re

import glasswood as gw
import matplotlib
import numpy as np
import polars as pl
import pytest
import shap
import xgboost
from glasswood import xgb

matplotlib.use("Agg")


@pytest.fixture
def binary(loans):
    return gw.BoostedTreesClassifier(n_estimators=15, max_depth=3).fit(loans, "defaulted")


@pytest.fixture
def multiclass(loans):
    y = np.array(["young", "middle", "old"])[np.digitize(loans["age"], [35, 60])]
    return gw.BoostedTreesClassifier(n_estimators=5, max_depth=3).fit(loans.drop("defaulted"), y)


def test_one_row_in_xgboost_s_way(matrix):
    X, y = matrix
    names = list("abcde")
    booster = xgb.train({}, xgb.DMatrix(X, y, feature_names=names))
    one_row = xgb.DMatrix(X[:1], feature_names=names)
    contributions = booster.predict(one_row, pred_contribs=True)[0]
    assert contributions.shape == (6,)
    assert contributions.sum() == pytest.approx(booster.predict(one_row)[0], abs=1e-12)
    assert contributions[-1] == pytest.approx(booster.predict(X).mean())


def test_shapes_and_sums(binary, multiclass, loans):
    for model, classes in [(binary, ()), (multiclass, (3,))]:
        margins = model.predict(loans, output_margin=True)
        for background in (None, loans[:40].lazy()):
            why = model.explain(loans, background=background, interactions=True)
            assert why.values.shape == (1500, 3, *classes)
            assert why.values.sum(axis=1) + why.base_values == pytest.approx(margins, abs=1e-12)
            assert why.interactions.sum(axis=2) == pytest.approx(why.values, abs=1e-12)
            assert np.array_equal(why.interactions, why.interactions.swapaxes(1, 2))
        assert why.base_values[0] == pytest.approx(margins[:40].mean(axis=0))
        assert model.explain(loans[:0]).values.shape == (0, 3, *classes)


def test_a_background_gives_the_shap_package_s_values(matrix):
    X, y = matrix
    theirs = xgboost.train({"max_depth": 5}, xgboost.DMatrix(X, y), 8)
    # The package reads thresholds as inclusive, so keep the rows off them.
    rows, background = X[:50] + 0.25, X[50:140] + 0.25
    expected = shap.TreeExplainer(theirs, background, feature_perturbation="interventional")(rows)
    why = gw.Booster(model_file=theirs.save_raw()).explain(rows, background=background)
    assert why.values == pytest.approx(expected.values, abs=1e-5)


def test_offsets_rounds_and_empty_trees(matrix, rng):
    X, y = matrix
    offset = rng.normal(size=len(y))
    booster = gw.train({}, gw.Dataset(X, y, base_margin=offset))
    options = {"base_margin": offset, "iteration_range": (2, 5)}
    why = booster.explain(X, **options)
    assert why.values.sum(axis=1) + why.base_values == pytest.approx(booster.predict(X, **options))
    assert booster.predict(X, pred_leaf=True).shape == (600, 10)
    flat = gw.train({}, gw.Dataset(X[:1], [3.0])).explain(X, background=X, interactions=True)
    assert not flat.values.any() and (flat.base_values == 3).all()


def test_too_many_interactions_are_refused_with_their_size():
    X = np.eye(2, 50_000)
    with pytest.raises(gw.TooLargeError, match=r"40\.0 GB"):
        gw.train({}, gw.Dataset(X, [0, 1]), 1).explain(X, interactions=True)


@pytest.mark.parametrize("convert", [lambda frame: frame[:, ::-1], pl.DataFrame.to_pandas])
def test_indexing_keeps_values_and_data_together(binary, loans, convert):
    why = binary.explain(convert(loans))
    row = loans["region"].is_null().arg_max()
    for one in (why[row], why[row - 1500], why[row:][0], why[[0, row]][1]):
        assert np.array_equal(one.values, why.values[row])
        assert one.data.tolist()[1:] == [None, loans["age"][row]]
        assert one.top(1)["row"].item() == row
    assert len(why[np.arange(1500) < 4]) == len(list(why[:4])) == 4
    assert why.feature_names == ["income", "region", "age"]
    assert pickle.loads(pickle.dumps(why)).top().equals(why.top())
    with pytest.raises(IndexError):
        why[1500]


def test_reason_codes(binary, multiclass, loans):
    why = binary.explain(loans)
    top = why.top(2)
    assert top.columns == ["row", "rank", "feature", "value", "contribution"]
    assert top["contribution"].abs().to_numpy().reshape(-1, 2) == pytest.approx(
        -np.sort(-np.abs(why.values))[:, :2]
    )
    for row, _, feature, value, contribution in top.rows()[:200]:
        assert contribution == why.values[row, why.feature_names.index(feature)]
        assert value == (None if loans[feature][row] is None else str(loans[feature][row]))
    assert len(why.top(99)) == 3 * len(loans)
    why = multiclass.explain(loans)
    assert why.top(1)["class"].to_list() == multiclass.predict(loans).tolist()
    assert why[5].top(3, output="old")["contribution"].sum() == pytest.approx(
        why.values[5, :, 1].sum()
    )


def test_to_polars_and_importance(binary, multiclass, loans):
    why = binary.explain(loans)
    assert why.to_polars().columns == ["income", "region", "age", "base_value"]
    assert why.to_polars().sum_horizontal().to_numpy() == pytest.approx(
        binary.predict(loans, output_margin=True)
    )
    assert why.importance() == pytest.approx(np.abs(why.values).mean(axis=0))
    why = multiclass.explain(loans)
    old = why.to_polars().filter(pl.col("class") == "old")
    assert np.array_equal(old["age"], why.values[:, 2, 1])
    assert why.importance().argmax() == 2


def test_the_shap_package_plots_it(binary, multiclass, loans):
    for theirs in (
        binary.explain(loans[:99]).to_shap(),
        multiclass.explain(loans[:99]).to_shap()[..., 1],
    ):
        assert theirs.shape == (99, 3)
        for plot in (shap.plots.beeswarm, shap.plots.bar, shap.plots.heatmap):
            plot(theirs, show=False)
        shap.plots.scatter(theirs[:, "region"], show=False)
        matplotlib.pyplot.close("all")
    shap.plots.waterfall(binary.explain(loans)[0].to_shap(), show=False)
    texts = [label.get_text() for label in matplotlib.pyplot.gcf().axes[0].get_yticklabels()]
    assert f"{loans['region'][0]} = region" in texts


def test_one_row_keeps_its_names_in_shap_with_as_many_classes_as_features(multiclass, loans):
    why = multiclass.explain(loans[:3])
    with pytest.raises(ValueError, match="equally many"):
        why[2].to_shap()
    theirs = why.to_shap()[2, :, 1]
    assert list(theirs.feature_names) == why.feature_names
    assert np.array_equal(theirs.values, why.values[2, :, 1])
    shap.plots.waterfall(theirs, show=False)
    matplotlib.pyplot.close("all")


def test_an_explanation_outlives_the_reuse_of_its_buffer(matrix):
    X, y = matrix
    booster = gw.train({}, gw.Dataset(X, y))
    for buffer in (X[:4].copy(), pl.DataFrame(X[:4]).to_pandas()):
        why = booster.explain(buffer)
        buffer[:] = 0
        np.testing.assert_array_equal(why.data, X[:4])


def test_partial_dependence_is_the_mean_prediction(binary, multiclass, loans):
    table = binary.partial_dependence(loans, ["region", "income"], points=4)
    assert table.shape == (16, 3)
    assert table["income"].max() == loans["income"].max()
    for region, income, mean in table.rows():
        rows = loans.with_columns(region=pl.lit(region), income=income)
        assert mean == pytest.approx(binary.predict_proba(rows)[:, 1].mean())
    table = multiclass.partial_dependence(loans, 2, grid={"age": [20, None]}, output_margin=True)
    assert table["age"].to_list() == [20] * 3 + [None] * 3
    expected = multiclass.predict(loans.with_columns(age=20), output_margin=True).mean(axis=0)
    assert dict(table.select("class", "mean").rows()[:3]) == pytest.approx(
        dict(zip(multiclass.classes_, expected, strict=True))
    )
    with pytest.raises(gw.ParameterError, match="no feature 'wage'"):
        binary.partial_dependence(loans, "wage")


def test_partial_dependence_on_dates():
    days = [dt.date(2024, 1, 1), dt.date(2024, 6, 1)]
    frame = pl.DataFrame({"day": days})
    booster = gw.train({"eta": 1, "lambda": 0}, gw.Dataset(frame, [1, 3]))
    for grid in (None, {"day": days}):
        assert booster.partial_dependence(frame, "day", grid=grid).rows() == [
            (days[0], 1),
            (days[1], 3),
        ]


def test_stages_equal_shorter_models(binary, multiclass, loans):
    for model in (binary, multiclass):
        stages = list(
            zip(model.staged_predict_proba(loans), model.staged_predict(loans), strict=True)
        )
        assert len(stages) == model.n_estimators
        for end, (chances, labels) in enumerate(stages, 1):
            assert np.array_equal(chances, model.predict_proba(loans, iteration_range=(0, end)))
            assert np.array_equal(labels, model.predict(loans, iteration_range=(0, end)))


def test_the_frame_of_trees_reproduces_predictions(binary, loans):
    nodes = {(n["tree"], n["node"]): n for n in binary.trees_to_polars().iter_rows(named=True)}
    leaves, margins = binary.apply(loans), binary.predict(loans, output_margin=True)
    for at, row in enumerate(loans[:100].iter_rows(named=True)):
        total = binary.intercept_[0]
        for tree in range(15):
            node = nodes[tree, 0]
            while node["feature"]:
                x, cut = row[node["feature"]], node["threshold"]
                is_right = x is not None and (x in node["categories"] if cut is None else x >= cut)
                node = nodes[
                    tree, node["missing" if x is None else "right" if is_right else "left"]
                ]
            assert node["node"] == leaves[at, tree]
            total += node["value"]
        assert total == pytest.approx(margins[at])


def test_the_text_dump_has_xgboost_s_layout(matrix):
    theirs = xgboost.train({"max_depth": 3}, xgboost.DMatrix(*matrix), 2)
    ours = gw.Booster(model_file=theirs.save_raw())
    number = re.compile(r"-?\d[\d.e+-]*")
    for mine, expected in zip(*(m.get_dump(with_stats=True) for m in (ours, theirs)), strict=True):
        assert number.sub("#", mine) == number.sub("#", expected)
        found, wanted = (np.array(number.findall(text), float) for text in (mine, expected))
        assert found == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize("classes", [0, 3])
def test_a_few_rows_get_the_bits_that_they_have_among_many(matrix, classes):
    X, y = matrix
    params = {"max_depth": 9, "eta": 0.01, "min_child_weight": 0}
    params |= {"objective": "multi:softprob"} if classes else {}
    model = gw.train(params, gw.Dataset(X, np.digitize(y, [0, 1]) if classes else y), 80)
    assert len(model.trees_to_polars()) > 12_000
    everything = model.explain(X).values
    for rows in (1, 9, 40):
        np.testing.assert_array_equal(model.explain(X[:rows]).values, everything[:rows])
