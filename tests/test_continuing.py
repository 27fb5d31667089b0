"""Fits that go on from a model: what they inherit, and what they must not."""

import glasswood as gw
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from glasswood import callbacks, xgb


@pytest.mark.parametrize("through", ["estimator", "file"])
def test_targets_match_by_name(matrix, tmp_path, through):
    X, y = matrix
    Y = pd.DataFrame({"a": y, "b": 100 - y})
    earlier = gw.BoostedTreesRegressor(n_estimators=5).fit(X, Y)
    earlier.save(path := tmp_path / "model.json")
    same, swapped = (
        gw.BoostedTreesRegressor(n_estimators=5)
        .fit(X, labels, xgb_model=path if through == "file" else earlier)
        .predict(X)
        for labels in (Y, Y[["b", "a"]])
    )
    assert np.array_equal(same, swapped)


def test_the_estimator_of_an_earlier_model_is_left_behind(matrix, tmp_path):
    X, y = matrix
    earlier = gw.BoostedTreesRegressor(n_estimators=3).fit(X[:300], y[:300])
    earlier.calibrate(X[300:], y[300:]).save(path := tmp_path / "model.json")
    longer = gw.train({}, gw.Dataset(X, 50 * y), xgb_model=path)
    for booster in (longer, gw.Booster(model_file=path)[:1]):
        booster.save(path)
        assert type(gw.load(path)) is gw.Booster


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "binary:logistic", "scale_pos_weight": 9},
        {"objective": "count:poisson", "max_delta_step": 0.1},
    ],
)
@pytest.mark.parametrize("save", ["save", "save_model"])
def test_a_file_remembers_what_shapes_its_loss(matrix, tmp_path, params, save):
    data = gw.Dataset(matrix[0], matrix[1] > 1)
    getattr(gw.train(params, data, 3), save)(path := tmp_path / "model.json")
    continued, whole = gw.train({}, data, 3, xgb_model=path), gw.train(params, data, 6)
    assert continued.predict(data) == pytest.approx(whole.predict(data), abs=1e-5)


def test_another_name_is_not_another_objective(matrix):
    data, params = gw.Dataset(*matrix), {"objective": "reg:linear"}
    falling = params | {"monotone_constraints": [0, -1, 0, 0, 0]}
    continued = gw.train(params, data, 3, xgb_model=gw.train(falling, data, 3))
    assert np.array_equal(continued.predict(data), gw.train(falling, data, 6).predict(data))


def test_an_objective_that_only_lightgbm_has_is_not_replaced_unasked(matrix):
    def theirs(objective):
        params = {"objective": objective, "verbosity": -1}
        return lightgbm.train(params, lightgbm.Dataset(*matrix), 3).model_to_string().encode()

    data = gw.Dataset(*matrix)
    with pytest.raises(gw.ParameterError, match="quantile, is not one of Glasswood's"):
        gw.train({}, data, xgb_model=theirs("quantile"))
    ours = {"objective": "reg:quantileerror", "quantile_alpha": 0.9}
    assert (
        gw.train(ours, data, xgb_model=theirs("quantile")).predict(data) > matrix[1]
    ).mean() > 0.8
    assert gw.train({}, data, 2, xgb_model=theirs("regression")).num_boosted_rounds() == 5


def test_other_libraries_models_keep_their_loss(matrix):
    X, y = matrix[0], 1.0 * (matrix[1] > 1)
    light = lightgbm.train({"objective": "binary", "verbosity": -1}, lightgbm.Dataset(X, y), 3)
    weighted = xgboost.train({"scale_pos_weight": 3}, xgboost.DMatrix(X, y), 3)
    for raw, metric in [
        (light.model_to_string().encode(), "logloss"),
        (weighted.save_raw(), "rmse"),
    ]:
        models = gw.Booster(model_file=raw), gw.train({}, gw.Dataset(X, y), xgb_model=raw)
        before, after = (float(own.eval(gw.Dataset(X, y)).split(f"{metric}:")[1]) for own in models)
        assert after < before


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
