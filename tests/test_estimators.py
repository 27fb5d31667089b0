import glasswood as gw
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from glasswood import _core, xgb
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks


@parametrize_with_checks(
    [
        gw.BoostedTreesRegressor(),
        gw.BoostedTreesClassifier(),
        xgb.XGBRegressor(),
        xgb.XGBClassifier(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_estimators_offer_every_parameter_unset():
    params = gw.BoostedTreesRegressor().get_params()
    assert set(params.values()) == {None}
    assert all(len(params.keys() & names) == 1 for names in _core.PARAMETER_NAMES)


def test_xgboosts_classes_have_its_defaults(matrix):
    X, y = matrix
    expected = gw.train({"eta": 0.3, "max_depth": 6}, gw.Dataset(X, y), 100).predict(X)
    assert np.array_equal(xgb.XGBRegressor().fit(X, y).predict(X), expected)


def test_aliases_survive_cloning_and_mistakes_are_named():
    model = clone(xgb.XGBRegressor(eta=0.1, seed=3, nthread=1).set_params(alpha=2))
    assert (model.learning_rate, model.random_state, model.n_jobs, model.reg_alpha) == (
        0.1,
        3,
        1,
        2,
    )
    for params, message in [
        ({"max_dept": 3}, "max_depth"),
        ({"early_stoping_rounds": 3}, "early_stopping_rounds"),
        ({"eta": 0.1, "learning_rate": 0.2}, "contradicts"),
    ]:
        with pytest.raises(gw.ParameterError, match=message):
            gw.BoostedTreesRegressor(**params)


def test_in_a_pipeline_and_a_grid_search(matrix):
    X, y = matrix
    pipeline = make_pipeline(StandardScaler(), gw.BoostedTreesRegressor(max_depth=3))
    search = GridSearchCV(pipeline, {"boostedtreesregressor__n_estimators": [1, 20]}, n_jobs=2)
    assert search.fit(X, y).best_params_ == {"boostedtreesregressor__n_estimators": 20}
    assert search.best_score_ > 0.5


def test_the_main_job_on_a_frame_with_strings_and_nulls(loans):
    model = gw.BoostedTreesClassifier(n_estimators=500, max_depth=2, early_stopping_rounds=10)
    model.fit(loans[:1000], "defaulted", eval_set=[(loans[1000:], "defaulted")])
    assert model.get_booster().num_boosted_rounds() == model.best_iteration + 1 < 400
    assert model.feature_names_in_.tolist() == ["income", "region", "age"]
    assert (
        model.score(loans[1000:], "defaulted") == model.score(loans[1000:], loans[1000:, 3]) > 0.65
    )
    assert model.feature_importances_.argmin() == 2
    grid = GridSearchCV(gw.BoostedTreesClassifier(n_estimators=5), {"max_depth": [2]})
    assert grid.fit(loans.drop("defaulted"), loans["defaulted"]).best_score_ > 0.68


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        np.array([False, True]),
        np.array([3, 7], np.int8),
        np.array([-1.0, 1.0]),
        np.array([2**62, 2**62 + 1]),
        np.array(["b", "a", "é"], dtype=object),
    ],
    ids=str,
)
@pytest.mark.parametrize("convert", [np.asarray, pd.Series, pl.Series, pd.Categorical])
def test_labels_come_back_as_they_were(labels, convert, tmp_path):
    X = np.arange(60).reshape(-1, 1) % len(labels)
    y = labels[X[:, 0]]
    model = gw.BoostedTreesClassifier(early_stopping_rounds=3)
    model.fit(X, convert(y), eval_set=[(X[::-1], convert(y[::-1]))]).save(tmp_path / "model.json")
    for each in (model, gw.load(tmp_path / "model.json")):
        assert each.predict(X).tolist() == y.tolist()
        assert each.predict(X).dtype == getattr(convert(y), "to_numpy", y.copy)().dtype


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 0.5, 1], "row 1 is 0.5; a classifier needs classes"),
        (["a", None, "b"], "row 1 is NaN or null"),
        (["a", np.nan, "b"], "row 1 is NaN or null"),
        (pd.Series(["a", "b", None]), "row 2 is NaN or null"),
        (np.array(["a", 1, 2], dtype=object), "mix types"),
    ],
)
def test_bad_class_labels(y, message):
    with pytest.raises(gw.DataError, match=message):
        gw.BoostedTreesClassifier().fit(np.eye(3), y)


def test_an_unknown_label_in_an_evaluation_set():
    with pytest.raises(gw.DataError, match="row 1, 5, is not among the training labels"):
        gw.BoostedTreesClassifier().fit(np.eye(2), [3, 7], eval_set=[(np.eye(2), [3, 5])])


def test_softmax_still_gives_probabilities(matrix):
    X, y = matrix
    y = np.digitize(y, [0.2, 1.0])
    hard, soft = (gw.BoostedTreesClassifier(objective=o).fit(X, y) for o in ("multi:softmax", None))
    assert np.array_equal(hard.predict_proba(X), soft.predict_proba(X))
    assert np.array_equal(hard.get_booster().predict(X), soft.predict(X))


def test_a_single_class():
    model = gw.BoostedTreesClassifier().fit([[1]], ["only"])
    assert (model.predict([[2]]).tolist(), model.predict_proba([[2]]).tolist()) == (["only"], [[1]])


def test_only_the_xgboost_classes_log_by_default(matrix, capsys):
    gw.BoostedTreesRegressor(n_estimators=2).fit(*matrix, eval_set=[matrix])
    assert capsys.readouterr().out == ""
    xgb.XGBRegressor(n_estimators=2).fit(*matrix, eval_set=[matrix])
    assert capsys.readouterr().out.count("validation_0-rmse") == 2


def test_the_parameters_of_xgboost_s_own_estimator(matrix):
    X, y = matrix[0], matrix[1] > 0.6
    params = xgboost.XGBClassifier(num_parallel_tree=1, use_label_encoder=False).get_params()
    ours = xgb.XGBClassifier(**params).fit(X, y)
    assert np.array_equal(ours.predict_proba(X), xgb.XGBClassifier().fit(X, y).predict_proba(X))


def test_feature_weights_are_not_taken_for_names(homes, tmp_path):
    model = gw.BoostedTreesRegressor(n_estimators=2, colsample_bytree=0.4)
    with pytest.raises(gw.ParameterError, match="by position"):
        model.set_params(feature_weights=pd.Series({"town": 1, "age": 0, "area": 0})).fit(*homes)
    model.set_params(feature_weights=pd.Series([0, 0, 1])).fit(*homes).save(tmp_path / "m.json")
    assert gw.load(tmp_path / "m.json").fit(*homes).feature_importances_.tolist() == [0, 0, 1]


def test_scoring_keeps_to_the_limit_on_threads(matrix):
    model = gw.BoostedTreesRegressor(n_estimators=200).fit(*matrix).set_params(n_jobs=2000)
    with pytest.raises(gw.ParameterError, match="the most is 1024"):
        model.predict(matrix[0])
