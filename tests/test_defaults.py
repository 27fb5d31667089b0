"""What the estimators choose when parameters are left open."""

import json
import pickle

import glasswood as gw
import lightgbm
import numpy as np
import polars as pl
import pytest
from glasswood import callbacks, xgb
from scipy import sparse
from sklearn import datasets
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_objectives import each_objective, info_for


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.fixture
def shops(rng):
    """6,000 rows to fit and as many to test. Of 1,500 shops' effects, half can be learnt."""
    effects = rng.normal(size=1500)
    shop, other, size = *rng.integers(0, 1500, (2, 12_000)), rng.normal(size=12_000)
    X = pl.DataFrame({"shop": shop.astype(str), "noise": other.astype(str), "size": size})
    y = effects[shop] + size + rng.normal(0, 2, 12_000)
    return X[:6000], y[:6000], X[6000:], y[6000:]


@pytest.mark.parametrize("name", ["diabetes", "breast_cancer", "wine"])
def test_the_defaults_beat_lightgbms(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    kind = "Regressor" if name == "diabetes" else "Classifier"
    scoring = "neg_root_mean_squared_error" if name == "diabetes" else "neg_log_loss"
    models = getattr(gw, f"BoostedTrees{kind}")(), getattr(lightgbm, f"LGBM{kind}")(verbose=-1)
    ours, theirs = (
        cross_val_score(each, X[:600], y[:600], cv=3, scoring=scoring) for each in models
    )
    assert ours.mean() > theirs.mean()


def test_the_choice_is_readable_and_is_a_fit_on_all_rows(homes, tmp_path):
    X, y = homes
    model = gw.BoostedTreesRegressor().fit(X, y)
    assert set(model.get_params().values()) == {None}
    best = min(model.trials_, key=lambda trial: trial["loss"])
    assert best["max_leaves"] == model.chosen_params_["max_leaves"]
    assert model.get_booster().num_boosted_rounds() == model.chosen_params_["n_estimators"]
    data = gw.Dataset(X, y)
    for again in (
        gw.train(model.get_xgb_params(), data, model.chosen_params_["n_estimators"]),
        gw.BoostedTreesRegressor(**model.chosen_params_).fit(X, y),
    ):
        assert np.array_equal(again.predict(X), model.predict(X))
    assert model.trees_to_polars()["cover"][0] == len(y)
    model.save(tmp_path / "model.json")
    for copy in (gw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (copy.chosen_params_, copy.trials_) == (model.chosen_params_, model.trials_)


@pytest.mark.parametrize(
    "given",
    [
        {"max_depth": 6},
        {"max_leaves": 3},
        {"learning_rate": 0.3},
        {"learning_rate": 0.01},
        {"grow_policy": "depthwise"},
        {"grow_policy": "symmetric", "max_depth": 2},
        {"reg_lambda": 1, "min_child_weight": 1, "colsample_bytree": 1, "extra_trees": 0},
        {"max_cat_threshold": 2, "subsample": 0.5, "tree_method": "exact"},
    ],
)
def test_what_is_given_is_obeyed_even_at_xgboosts_default(homes, given):
    model = gw.BoostedTreesRegressor(**given).fit(*homes)
    assert not given.keys() & model.chosen_params_.keys()
    same = xgb.XGBRegressor(**given, **model.chosen_params_).fit(*homes)
    assert model.get_dump() == same.get_dump()
    if "max_depth" in given:
        assert model.trees_to_polars()["depth"].max() == given["max_depth"]
        assert model.chosen_params_["max_leaves"] == 0


def test_given_rounds_or_early_stopping_need_no_trials(homes):
    X, y = homes
    few, many = (gw.BoostedTreesRegressor(n_estimators=count).fit(X, y) for count in (40, 400))
    assert few.trials_ == [] and few.get_booster().num_boosted_rounds() == 40
    assert few.chosen_params_["learning_rate"] > 5 * many.chosen_params_["learning_rate"]
    model = gw.BoostedTreesRegressor(early_stopping_rounds=20)
    model.fit(X[:900], y[:900], eval_set=[(X[900:], y[900:])])
    assert model.trials_ == []
    assert model.chosen_params_["n_estimators"] == model.best_iteration + 1 > 100


def test_callbacks_see_only_the_final_fit(homes):
    class Counter(callbacks.TrainingCallback):
        rounds = 0

        def after_iteration(self, model, epoch, evals_log):
            self.rounds += 1

    model = gw.BoostedTreesRegressor(callbacks=[counter := Counter()]).fit(*homes)
    assert counter.rounds == model.chosen_params_["n_estimators"]
    hurried = gw.BoostedTreesRegressor(callbacks=[callbacks.TimeLimit(0)]).fit(*homes)
    assert len(hurried.trials_) == hurried.chosen_params_["n_estimators"] == 1
    scheduled = gw.BoostedTreesRegressor(callbacks=[callbacks.LearningRateScheduler([0.5] * 7)])
    assert scheduled.fit(*homes).chosen_params_["n_estimators"] == 7


def test_it_works_in_a_pipeline_and_a_search(matrix):
    pipeline = make_pipeline(StandardScaler(), gw.BoostedTreesRegressor())
    search = GridSearchCV(pipeline, {"boostedtreesregressor__max_depth": [1, None]}, cv=2)
    assert search.fit(*matrix).best_params_ == {"boostedtreesregressor__max_depth": None}


def test_noise_is_not_fitted_even_if_its_rows_are_copied(rng):
    X, y = rng.normal(size=(400, 6)), rng.normal(size=400)
    for copies in (1, 4):
        model = gw.BoostedTreesRegressor().fit(X.repeat(copies, 0), y.repeat(copies))
        assert model.predict(rng.normal(size=(2000, 6))).std() < 0.2


def test_rows_that_are_equal_by_chance_are_learnt(rng):
    level = rng.integers(0, 60, 240)
    X, y = pl.DataFrame({"level": level.astype(str)}), rng.normal(size=60)[level]
    assert gw.BoostedTreesRegressor().fit(X, y).score(X, y) > 0.9


def test_the_order_of_rows_threads_units_and_storage_change_nothing(matrix, rng):
    X, y = np.nan_to_num(matrix[0]) * (rng.random((600, 5)) < [1, 1, 1, 0.1, 0.1]), matrix[1]
    expected, order = gw.BoostedTreesRegressor(n_jobs=1).fit(X, y).predict(X), rng.permutation(600)
    for model, scale in [
        (gw.BoostedTreesRegressor(n_jobs=3).fit(X, y), 1),
        (gw.BoostedTreesRegressor().fit(sparse.csr_array(X), y), 1),
        (gw.BoostedTreesRegressor().fit(X, y * 2.0**-60), 2.0**-60),
    ]:
        np.testing.assert_allclose(model.predict(X) / scale, expected, rtol=1e-9)
    X = X + rng.random(X.shape)
    first, second = (gw.BoostedTreesRegressor().fit(X[at], y[at]) for at in (order, order[::-1]))
    assert np.array_equal(first.predict(X), second.predict(X))


def test_the_scale_of_the_weights_does_not_matter(homes, rng):
    (X, y), weights = homes, rng.uniform(1, 3, 1200)
    small, large = (gw.BoostedTreesRegressor().fit(X, y, weights * each) for each in (1, 1e4))
    assert large.chosen_params_["reg_lambda"] == 1e4 * small.chosen_params_["reg_lambda"]
    assert np.abs(small.predict(X) - large.predict(X)).mean() < 0.05


@each_objective
def test_every_objective_gains_on_new_rows(params, rng):
    X = rng.normal(size=(600, 3))
    info = info_for(params["objective"], X[:, 0] + np.sin(2 * X[:, 1]))
    y = info["label"] if "label" in info else np.column_stack(list(info.values()))
    family = params["objective"].partition(":")[0]
    kind = {"binary": "Classifier", "multi": "Classifier", "rank": "Ranker"}.get(
        family, "Regressor"
    )
    model = getattr(gw, f"BoostedTrees{kind}")(**params)
    queries = {"qid": info["qid"][:420], "eval_qid": [info["qid"][420:]]} if "qid" in info else {}
    model.fit(X[:420], y[:420], eval_set=[(X[420:], y[420:])], **queries)
    ((metric, scores),) = model.evals_result_["validation_0"].items()
    assert model.trials_
    assert (scores[-1] > scores[0]) == (family == "rank"), metric


def test_an_offset_is_part_of_the_trials(rng):
    X, exposure = rng.normal(size=(4000, 3)), rng.uniform(0.1, 20, 4000)
    y = rng.poisson(exposure * np.exp(X[:, 0] / 2 - 1))
    model = gw.BoostedTreesRegressor(objective="count:poisson")
    margins = model.fit(X, y, base_margin=np.log(exposure)).predict(
        X, output_margin=True, base_margin=0
    )
    assert np.abs(margins - (X[:, 0] / 2 - 1)).mean() < 0.08


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 10])
def test_a_few_rows_fit_sensibly(rows):
    X = np.arange(rows, dtype=float)[:, np.newaxis]
    assert np.abs(gw.BoostedTreesRegressor().fit(X, X[:, 0]).predict(X) - X[:, 0]).max() < 1
    labels = X[:, 0] >= rows / 2
    assert np.array_equal(gw.BoostedTreesClassifier().fit(X, labels).predict(X), labels)


@pytest.mark.parametrize("classes", [1, 2])
def test_a_class_with_one_member(rng, classes):
    X = rng.normal(size=(300, 4))
    y = np.r_[9, (X[1:, 0] > 0) * (classes - 1)]
    model = gw.BoostedTreesClassifier().fit(X, y)
    assert model.score(X, y) > 0.98
    assert 0 < model.predict_proba(rng.normal(size=(1000, 4)))[:, -1].mean() < 0.02


def test_one_row_in_a_thousand(rng):
    X = rng.normal(size=(80_000, 6))
    y = rng.random(len(X)) < 1 / (1 + np.exp(8.5 - 1.5 * X[:, 0] - X[:, 1]))
    chances = (
        gw.BoostedTreesClassifier().fit(X[:40_000], y[:40_000]).predict_proba(X[40_000:])[:, 1]
    )
    assert 0.0005 < y.mean() < 0.0015 and chances.mean() == pytest.approx(
        y[:40_000].mean(), rel=0.25
    )
    assert roc_auc_score(y[40_000:], chances) > 0.85
    assert log_loss(y[40_000:], chances) < 0.9 * log_loss(y[40_000:], np.full(40_000, y.mean()))


def test_labels_that_are_nearly_all_zero_or_all_censored(rng):
    X, y = rng.normal(size=(60, 2)), np.r_[3.0, np.zeros(59)]
    for objective in ("count:poisson", "reg:tweedie"):
        assert 0 < gw.BoostedTreesRegressor(objective=objective).fit(X, y).predict(X).mean() < 0.2
    times = np.r_[1.0, -np.arange(2, 61)]
    assert np.isfinite(
        gw.BoostedTreesRegressor(objective="survival:cox").fit(X, times).predict(X)
    ).all()


def test_thousands_of_levels_do_not_overfit(shops):
    X, y, X_test, y_test = shops
    model = gw.BoostedTreesRegressor().fit(X, y)
    # The best predictor knows the effect of size and both variances.
    fitted = X.with_columns(rest=y - X["size"]).group_by("shop")
    shrunk = fitted.agg(effect=pl.col("rest").sum() / (pl.len() + 4))
    best = X_test.join(shrunk, on="shop", how="left", maintain_order="left").fill_null(0)
    floor = np.sqrt(((best["effect"] + best["size"] - y_test) ** 2).mean())
    assert (
        rmse(model, X_test, y_test)
        < 1.02 * floor
        < rmse(xgb.XGBRegressor().fit(X, y), X_test, y_test)
    )
    strength = np.abs(model.explain(X_test).values).mean(0)
    assert strength[1] < strength[0] / 3


def test_encoded_categories_leave_a_plain_forest_that_shares_its_sets(shops, tmp_path):
    X, y, X_test, _ = shops
    model = gw.BoostedTreesRegressor(n_estimators=60).fit(X, y)
    nodes = {(node["tree"], node["node"]): node for node in model.trees_to_polars().to_dicts()}

    seen = {name: set(X[name]) for name in X.columns}

    def walk(row, tree):
        node = nodes[tree, 0]
        while (name := node["feature"]) is not None:
            if node["categories"] is None:
                side = "right" if row[name] >= node["threshold"] else "left"
            elif row[name] in seen[name]:
                side = "right" if row[name] in node["categories"] else "left"
            else:
                side = "missing"
            node = nodes[tree, node[side]]
        return node["value"]

    expected = [sum(walk(row, tree) for tree in range(60)) for row in X_test[:100].to_dicts()]
    for rows in (X_test[:100], X_test[:7]):
        assert model.predict(rows) - model.intercept_ == pytest.approx(expected[: len(rows)])
    *_, last = model.staged_predict(X_test)
    assert np.array_equal(last, model.predict(X_test))
    model.save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text())["boosted_trees"]
    assert 0 < sum(len(own["categories"]) > 1 for own in saved["sets"]) <= 4 * 31
    gw.load(path).save(tmp_path / "again.json")
    assert path.read_bytes() == (tmp_path / "again.json").read_bytes()
    more = gw.BoostedTreesRegressor(n_estimators=5).fit(X_test, shops[3], xgb_model=path)
    assert np.array_equal(more.predict(X, iteration_range=(0, 60)), model.predict(X))
    assert more.chosen_params_ == model.chosen_params_


def test_an_evaluation_set_is_scored_as_in_prediction(shops):
    X, y, X_test, y_test = shops
    for method in ("hist", "approx"):
        model = gw.BoostedTreesRegressor(n_estimators=30, tree_method=method)
        scores = model.fit(X, y, eval_set=[(X_test, y_test), (X, y)]).evals_result_
        assert scores["validation_0"]["rmse"][-1] == pytest.approx(rmse(model, X_test, y_test))
        assert scores["validation_1"]["rmse"][-1] == pytest.approx(rmse(model, X, y))


def test_categories_that_matter_only_together(rng):
    a, b = rng.integers(0, 40, (2, 6000))
    X, y = pl.DataFrame({"a": a.astype(str), "b": b.astype(str)}), (a + b) % 2
    model = gw.BoostedTreesClassifier().fit(X[:3000], y[:3000])
    assert log_loss(y[3000:], model.predict_proba(X[3000:])) < 0.02


def test_a_few_features_among_many(rng):
    X = rng.normal(size=(900, 130))
    y = X[:, 0] * X[:, 1] + X[:, 0] + X[:, 1]
    models = gw.BoostedTreesRegressor(), lightgbm.LGBMRegressor(verbose=-1)
    ours, theirs = (rmse(each.fit(X[:400], y[:400]), X[400:], y[400:]) for each in models)
    assert ours < theirs


def test_a_large_noisy_target_does_not_end_the_fit_of_another(rng):
    X = rng.normal(size=(2000, 3))
    y = np.column_stack([1e3 * rng.normal(size=2000), X[:, 0] + X[:, 1] ** 2])
    errors = gw.BoostedTreesRegressor().fit(X[:1000], y[:1000]).predict(X[1000:]) - y[1000:]
    assert (errors.std(0) < [1150, 0.4]).all()


def test_interaction_constraints_hold_for_encoded_features(shops):
    model = gw.BoostedTreesRegressor(n_estimators=30, interaction_constraints=[["shop"], ["size"]])
    splits = model.fit(*shops[:2]).trees_to_polars().drop_nulls("feature")
    assert splits.group_by("tree").agg(pl.col("feature").n_unique())["feature"].max() == 1


def test_a_symmetric_trees_level_takes_the_split_that_is_best_for_all_its_nodes(rng):
    X = rng.integers(0, 6, (3000, 4)).astype(float)
    y = np.sin(X[:, 0] * X[:, 1] / 4) + X[:, 2] / 5 + rng.normal(0, 0.1, 3000)
    params = {"grow_policy": "symmetric", "max_depth": 3, "eta": 1, "lambda": 0}
    cell, cuts = np.zeros(3000, int), [X[:, at] > cut for at in range(4) for cut in range(5)]

    def means(cell):
        return (np.bincount(cell, y) / np.maximum(np.bincount(cell), 1))[cell]

    for _ in range(3):
        cell = min(
            (2 * cell + cut for cut in cuts), key=lambda cell: ((means(cell) - y) ** 2).sum()
        )
    assert gw.train(params, gw.Dataset(X, y), 1).predict(X) == pytest.approx(means(cell), abs=1e-6)
    with pytest.raises(gw.ParameterError, match="symmetric trees"):
        gw.train(params | {"max_leaves": 5}, gw.Dataset(X, y))


def test_drawn_thresholds_are_uniform_over_a_nodes_range():
    X = np.arange(11.0)[:, np.newaxis]
    params = {"extra_trees": 1, "max_depth": 1, "eta": 1e-9, "min_child_weight": 0}
    cuts = (
        gw.train(params, gw.Dataset(X, X[:, 0]), 2000).trees_to_polars()["threshold"].drop_nulls()
    )
    counts = cuts.value_counts().sort("threshold")
    assert counts["threshold"].to_list() == list(np.arange(10) + 0.5)
    assert counts["count"].is_between(150, 250).all()


def test_no_limit_on_leaves_keeps_the_limit_on_depth(matrix):
    assert gw.BoostedTreesRegressor(max_leaves=0).fit(*matrix).chosen_params_["max_depth"] > 0
