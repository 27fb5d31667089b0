"""Custom objectives, continued fits, cross-validation, callbacks and metadata routing."""

import copy
import json
import pickle

import glasswood as gw
import numpy as np
import polars as pl
import pytest
import scipy.sparse
import sklearn
import xgboost
from glasswood import callbacks, xgb
from scipy import special
from sklearn import metrics, model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def softmax_derivatives(margins, data):
    p = special.softmax(margins, axis=1)
    return p - np.eye(3)[data.get_label().astype(int)], 2 * p * (1 - p)


def test_a_custom_objective_and_metric_run_as_in_xgboost(matrix):
    X, y = matrix[0], np.digitize(matrix[1], [0, 1])

    def script(library):
        data, log = library.DMatrix(X, y), {}
        booster = library.train(
            {"num_class": 3, "max_depth": 2, "disable_default_eval_metric": True},
            data,
            3,
            obj=softmax_derivatives,
            custom_metric=lambda p, d: [("top", p.max()), ("off", np.mean(p.argmax(1) != y))],
            evals=[(data, "own")],
            evals_result=log,
        )
        return (
            booster.predict(data, output_margin=True),
            booster.predict(data),
            *log["own"].values(),
        )

    for ours, theirs in zip(script(xgb), script(xgboost), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_estimators_take_functions_and_apply_weights(matrix, rng):
    X, y, weights = matrix[0], matrix[1] > 0.5, rng.uniform(1, 2, 600)

    def logistic(y, margins):
        p = special.expit(margins)
        return p - y, p * (1 - p)

    own, plain = (
        xgb.XGBClassifier(objective=each, base_score=0.5, n_estimators=5, max_depth=3).fit(
            X, y, weights
        )
        for each in (logistic, None)
    )
    np.testing.assert_allclose(own.predict_proba(X), plain.predict_proba(X), atol=1e-6)
    model = gw.BoostedTreesRegressor(eval_metric=metrics.r2_score, early_stopping_rounds=3)
    model.fit(X[:400], matrix[1][:400], eval_set=[(X[400:], matrix[1][400:])])
    assert model.best_score == max(model.evals_result()["validation_0"]["r2_score"])
    assert model.best_score == model.score(X[400:], matrix[1][400:])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"obj": lambda m, d: (m * np.nan, m)}, gw.DataError, "row 0 the gradient NaN"),
        ({"obj": lambda m, d: (m[1:], m)}, gw.DataError, r"shape \(599,\)"),
        ({"obj": lambda m, d: m}, gw.DataError, "two arrays"),
        ({"obj": lambda m, d: 1 / 0}, ZeroDivisionError, "by zero"),
        ({"custom_metric": lambda p, d: 0.5}, gw.DataError, r"\(name, score\)"),
        ({"custom_metric": lambda p, d: (str(p[0]), 1)}, gw.ParameterError, "same names"),
        ({"callbacks": [callbacks.LearningRateScheduler([0.1])]}, gw.ParameterError, "1 learning"),
        (
            {"callbacks": [callbacks.LearningRateScheduler(lambda _: -1)]},
            gw.ParameterError,
            "at least",
        ),
    ],
)
def test_faults_in_users_functions_are_named(matrix, options, error, message):
    data = gw.Dataset(*matrix)
    with pytest.raises(error, match=message):
        gw.train({}, data, 3, [(data, "own")], **options)


def test_cv_on_given_folds_is_xgboosts(matrix):
    X, y = np.nan_to_num(matrix[0]), matrix[1] > 0.5
    folds = list(model_selection.KFold(3).split(X))
    params = {"objective": "binary:logistic", "max_depth": 2, "tree_method": "exact"}
    ours, theirs = (
        library.cv(params, library.DMatrix(X, y), 4, folds=folds, metrics=["auc", "logloss"])
        for library in (xgb, xgboost)
    )
    assert list(ours) == list(theirs)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


class Keep(callbacks.TrainingCallback):
    def after_training(self, model):
        self.folds = model.cvfolds
        return model


@pytest.mark.parametrize("form", [np.asarray, pl.DataFrame, scipy.sparse.csc_array])
def test_cv_stops_on_the_mean_and_stratifies(matrix, form, capsys):
    X, y, keep = form(matrix[0]), matrix[1] > 1.8, Keep()
    options = {
        "early_stopping_rounds": 3,
        "callbacks": [keep],
        "as_pandas": False,
        "verbose_eval": True,
    }
    table = gw.cv(
        {"objective": "binary:logistic"}, gw.Dataset(X, y), 200, 4, stratified=True, **options
    )
    means = table["test-logloss-mean"]
    assert means[-1] == min(means) and len(capsys.readouterr().out.splitlines()) == len(means) + 3
    losses = [metrics.log_loss(f.dtest.get_label(), f.bst.predict(f.dtest)) for f in keep.folds]
    assert (means[-1], table["test-logloss-std"][-1]) == pytest.approx(
        (np.mean(losses), np.std(losses))
    )
    assert np.ptp([fold.dtest.get_label().sum() for fold in keep.folds]) <= 1


@pytest.mark.parametrize("given", ["qid", "groups", "splitter"])
def test_cv_keeps_groups_whole(matrix, given):
    ids, keep = np.arange(600) % 37, Keep()
    data = gw.Dataset(matrix[0], ids, qid=ids if given == "qid" else None)
    folds = model_selection.GroupKFold(3) if given == "splitter" else None
    gw.cv(
        {},
        data,
        1,
        groups=None if given == "qid" else ids.astype(str),
        folds=folds,
        callbacks=[keep],
    )
    assert sorted(label for fold in keep.folds for label in set(fold.dtest.get_label())) == list(
        range(37)
    )


def test_cv_gives_each_fold_its_own_data_and_parameters(matrix):
    def halve(training, test, params):
        return (
            training.slice(range(100)),
            test,
            params | {"base_score": test.get_label().mean(), "eta": 0},
        )

    table = gw.cv(
        {"disable_default_eval_metric": True},
        gw.Dataset(*matrix),
        1,
        fpreproc=halve,
        obj=lambda margins, data: (margins - data.get_label(), np.ones(100)),
        custom_metric=lambda p, data: [
            ("rows", len(p)),
            ("bias", abs(np.mean(p - data.get_label()))),
        ],
    )
    assert table.iloc[0][
        ["train-rows-mean", "test-rows-mean", "test-bias-mean"]
    ].tolist() == pytest.approx([100, 200, 0])


def test_a_schedule_sets_each_rounds_rate(matrix):
    data, rates, expected = gw.Dataset(*matrix), [0.5, 0.1, 0.3], None
    for rate in rates:
        expected = gw.train({"eta": rate}, data, 1, xgb_model=expected)
    for schedule in (rates, np.array(rates), rates.__getitem__):
        found = gw.train({}, data, 3, callbacks=[callbacks.LearningRateScheduler(schedule)])
        assert found._forest.to_json() == expected._forest.to_json()


def test_checkpoints_and_time_limits(matrix, tmp_path):
    data, folder = gw.Dataset(*matrix), tmp_path / "new"
    savers = [
        callbacks.TrainingCheckPoint(folder, as_pickle=kind, interval=3) for kind in (False, True)
    ]
    whole = gw.train({"subsample": 0.5}, data, 7, callbacks=savers)
    assert sorted(path.name for path in folder.iterdir()) == [
        f"model_{n}.{k}" for n in "36" for k in ("json", "pkl")
    ]
    resumed = gw.train({}, data, 4, xgb_model=pickle.loads((folder / "model_3.pkl").read_bytes()))
    assert resumed._forest.to_json() == whole._forest.to_json()
    assert gw.load(folder / "model_6.json")._forest.to_json() == whole[:6]._forest.to_json()
    for seconds, rounds in [(0, 1), (1e6, 7)]:
        assert (
            gw.train({}, data, 7, callbacks=[callbacks.TimeLimit(seconds)]).num_boosted_rounds()
            == rounds
        )


def test_metadata_is_routed(matrix, rng):
    X, y, ids = matrix[0], np.digitize(matrix[1], [0, 1]), np.arange(600) // 10
    training, test = np.arange(400), np.arange(400, 600)
    offsets = {"sample_weight": rng.uniform(1, 2, 600), "base_margin": rng.normal(0, 0.3, 600)}
    for model, data in [
        (gw.BoostedTreesRegressor(n_estimators=3, objective="count:poisson"), offsets),
        (gw.ExplainableBoostingRegressor(interactions=0, outer_bags=2), offsets),
        (gw.BoostedTreesRanker(n_estimators=3), {"qid": ids}),
    ]:
        model.fit(X[training], y[training], **{name: own[training] for name, own in data.items()})
        expected = model.score(X[test], y[test], **{name: own[test] for name, own in data.items()})
        with sklearn.config_context(enable_metadata_routing=True):
            wanted = dict.fromkeys(data, True)
            model.set_fit_request(**wanted).set_score_request(**wanted)
            scaler = StandardScaler(with_mean=False, with_std=False).set_fit_request(
                sample_weight=False
            )
            scores = model_selection.cross_val_score(
                make_pipeline(scaler, model), X, y, cv=[(training, test)], params=data
            )
        assert scores.tolist() == [expected]


def test_dumps_have_xgboosts_layout(matrix, tmp_path):
    theirs = xgboost.train({"max_depth": 2}, xgboost.DMatrix(*matrix), 2)
    theirs.save_model(tmp_path / "model.json")
    ours = xgb.Booster(model_file=tmp_path / "model.json")
    ours.dump_model(tmp_path / "dump.json", dump_format="json", with_stats=True)

    def rounded(text):
        return json.loads(text, parse_float=lambda number: float(f"{float(number):.4g}"))

    expected = [rounded(tree) for tree in theirs.get_dump(dump_format="json", with_stats=True)]
    assert rounded((tmp_path / "dump.json").read_text()) == expected
    columns = ["ID", "Feature", "Yes", "No", "Missing"]
    found, expected = (model.trees_to_dataframe()[columns].fillna("") for model in (ours, theirs))
    assert found.to_numpy().tolist() == expected.to_numpy().tolist()


def test_a_manual_loop_with_small_weights_equals_the_built_in_loss(matrix, rng):
    data = gw.Dataset(*matrix, weight=rng.uniform(0, 0.1, 600))
    booster, weights = xgb.Booster({"max_depth": 3}, [data]), data.get_weight()
    for at in range(3):
        booster.boost(data, at, grad=weights * (booster.predict(data) - matrix[1]), hess=weights)
    np.testing.assert_allclose(
        booster.predict(data), gw.train({"max_depth": 3}, data, 3).predict(data), atol=1e-6
    )
    booster.feature_names = list("abcde")
    assert set(booster.get_score()) <= set("abcde")


def test_a_column_of_groups_is_no_feature(loans):
    keep = Keep()
    gw.cv(
        {}, gw.Dataset(loans.drop("defaulted"), np.arange(1500)), 1, groups="age", callbacks=[keep]
    )
    assert keep.folds[0].bst.feature_names == ["income", "region"]


def test_cv_does_not_let_groups_divide_a_query(matrix):
    queries = np.arange(600) // 10
    data, params = gw.Dataset(matrix[0], matrix[1] > 1, qid=queries), {"objective": "rank:ndcg"}
    assert len(gw.cv(params, data, 2, groups=queries // 2)) == 2
    with pytest.raises(gw.DataError, match="divide a query"):
        gw.cv(params, data, groups=np.arange(600) % 7)


@pytest.mark.parametrize("options", [{}, {"output_margin": False}])
def test_eval_set_gives_a_function_what_xgboost_does(matrix, options):
    def lowest(library):
        data = library.DMatrix(matrix[0], matrix[1] > 1)
        booster = library.train({"objective": "binary:logistic"}, data, 2)
        line = booster.eval_set([(data, "d")], 0, lambda given, _: ("min", given.min()), **options)
        return float(line.rpartition(":")[2])

    assert lowest(xgb) == pytest.approx(lowest(xgboost), abs=0.02)


def test_a_metric_gets_its_own_data_set_among_copies(matrix):
    training, log = gw.Dataset(*matrix), {}
    twin = copy.copy(training)
    gw.train(
        {},
        training,
        1,
        [(twin, "twin")],
        evals_result=log,
        custom_metric=lambda _, data: ("same", data is twin),
    )
    assert log["twin"]["same"] == [1]


def test_a_built_in_metric_refuses_one_hot_labels(matrix, rng):
    data = gw.Dataset(matrix[0], np.eye(3)[rng.integers(3, size=600)])
    with pytest.raises(gw.DataError, match="class as one number"):
        gw.train({"num_class": 3}, data, 1, [(data, "d")], obj=lambda m, _: (m, np.ones_like(m)))


def test_a_ranker_takes_labels_that_are_not_grades(matrix, tmp_path):
    X, queries = matrix[0], np.arange(600) // 10
    small, large = (
        gw.BoostedTreesRanker(objective="rank:pairwise", disable_default_eval_metric=True).fit(
            X, (matrix[1] > 1) * top, qid=queries
        )
        for top in (1, 64)
    )
    assert large.chosen_params_ == small.chosen_params_
    assert small.score(X, matrix[1] > 1, qid=queries) > 0.9
    gw.report(large, X, (matrix[1] > 1) * 64, qid=queries, path=tmp_path / "report.html")
    assert "NDCG@10" in (tmp_path / "report.html").read_text()
