"""Custom objectives, continued fits, cross-validation, callbacks and metadata routing."""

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


def test_a_continued_fit_learns_new_categories_and_keeps_the_old_trees_answers(loans):
    old = loans.filter(pl.col("region").ne_missing("south"))
    first = gw.BoostedTreesClassifier(n_estimators=6).fit(old, "defaulted")
    more = gw.BoostedTreesClassifier(n_estimators=6).fit(
        loans.reverse()[:, ::-1], "defaulted", xgb_model=first
    )
    np.testing.assert_array_equal(
        more.get_booster()[:6].predict(loans), first.predict_proba(loans)[:, 1]
    )
    assert "south" in "".join(more.get_dump()[6:])
    assert more.get_booster().num_boosted_rounds() == 12


def test_a_continued_classifier_keeps_classes_that_the_new_rows_lack(matrix, tmp_path):
    X, y = matrix[0], np.array(["a", "b", "c"])[np.digitize(matrix[1], [0, 1])]
    gw.BoostedTreesClassifier(n_estimators=9).fit(X, y).save(tmp_path / "first.json")
    kept = y != "a"
    more = gw.BoostedTreesClassifier(n_estimators=2).fit(
        X[kept], y[kept], xgb_model=tmp_path / "first.json"
    )
    assert list(more.classes_) == ["a", "b", "c"]
    assert more.score(X[kept], y[kept]) > 0.9


def test_a_model_of_xgboosts_is_continued(matrix, tmp_path):
    X, y = matrix[0], np.exp(matrix[1])
    params = {"objective": "reg:tweedie", "tweedie_variance_power": 1.25, "max_depth": 2}
    xgboost.train(params, xgboost.DMatrix(X, y), 3).save_model(tmp_path / "model.json")
    ours = gw.train({"max_depth": 2}, gw.Dataset(X, y), 2, xgb_model=tmp_path / "model.json")
    theirs = xgboost.train(params, xgboost.DMatrix(X, y), 5)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(xgboost.DMatrix(X)), rtol=1e-4)
    with pytest.raises(gw.ParameterError, match="mean something else"):
        gw.train({"objective": "reg:squarederror"}, gw.Dataset(X, y), xgb_model=ours)


def test_early_stopping_counts_the_earlier_rounds(matrix):
    (X, y), log = matrix, {}
    data, valid = gw.Dataset(X[:400], y[:400]), gw.Dataset(X[400:], y[400:])
    first = gw.train({}, data, 2)
    more = gw.train(
        {}, data, 99, [(valid, "v")], xgb_model=first, early_stopping_rounds=2, evals_result=log
    )
    assert more.best_iteration == 2 + np.argmin(log["v"]["rmse"]) == more.num_boosted_rounds() - 1


def test_slices_add_up_and_updates_equal_a_fit(matrix):
    X, data = matrix[0], gw.Dataset(*matrix)
    params = {"num_parallel_tree": 2, "subsample": 0.5}
    booster, stepped = gw.train(params, data, 6), xgb.Booster(params, [data])
    for at in range(6):
        stepped.update(data, at)
    assert stepped._forest.to_json() == booster._forest.to_json()
    np.testing.assert_array_equal(
        booster[2:5].predict(X), booster.predict(X, iteration_range=(2, 5))
    )
    for parts in (list(booster), [booster[::2], booster[1::2]], [booster[:-1], booster[-1]]):
        total = sum(part.predict(X) - booster.intercept_ for part in parts)
        np.testing.assert_allclose(total + booster.intercept_, booster.predict(X))
    with pytest.raises(IndexError):
        booster[:7]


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


def test_attributes_outlast_a_fit_and_a_file(matrix):
    class Note(callbacks.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            model.set_attr(**{f"round{epoch}": epoch, "round0": None})

    booster = gw.train({}, gw.Dataset(*matrix), 3, callbacks=[Note()])
    assert xgb.Booster(model_file=booster.save_raw()).attributes() == {"round1": "1", "round2": "2"}


def test_a_resumed_fit_keeps_its_schedule_labels_and_constraints(loans, tmp_path):
    def classifier(rounds, **options):
        watchers = [
            callbacks.LearningRateScheduler(lambda at: 0.5 * 0.8**at),
            callbacks.TrainingCheckPoint(tmp_path, interval=3),
        ]
        return gw.BoostedTreesClassifier(n_estimators=rounds, callbacks=watchers, **options)

    whole = classifier(8, monotone_constraints={"age": 1}).fit(loans, "defaulted")
    resumed = classifier(5).fit(loans, "defaulted", xgb_model=tmp_path / "model_3.json")
    assert resumed.get_dump() == whole.get_dump()
    resumed.load_model(tmp_path / "model_6.json")
    assert set(resumed.predict(loans)) == {"yes", "no"}


def test_a_later_fit_inherits_neither_the_last_rate_nor_another_marker(matrix):
    data = gw.Dataset(*matrix)
    first = gw.train({"eta": 0.2}, data, 2, callbacks=[callbacks.LearningRateScheduler([0.2, 0])])
    assert (
        gw.train({}, data, 1, xgb_model=first).get_dump()[2]
        == gw.train({"eta": 0.2}, data, 2).get_dump()[1]
    )
    with pytest.raises(gw.ParameterError, match="without missing="):
        gw.train({}, gw.Dataset(*matrix, missing=0), xgb_model=first)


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
