"""`train`: parameters, early stopping, callbacks and logging."""

import json
import threading

import glasswood as gw
import numpy as np
import pytest


@pytest.fixture
def split(matrix):
    X, y = matrix
    return gw.Dataset(X[:400], y[:400]), gw.Dataset(X[400:], y[400:])


def trees(booster):
    return json.loads(booster._forest.to_json())["boosted_trees"]["trees"]


@pytest.mark.parametrize(
    ("name", "alias", "value"),
    [
        ("learning_rate", "eta", 0.05),
        ("gamma", "min_split_loss", 3),
        ("reg_alpha", "alpha", 4),
        ("reg_lambda", "lambda", 40),
        ("seed", "random_state", np.int64(5)),
        ("n_estimators", "num_boost_round", 3.0),
    ],
)
def test_aliases_mean_the_same(split, name, alias, value):
    default, named, aliased = (
        trees(gw.train({"subsample": 0.5, **params}, split[0]))
        for params in ({}, {name: value}, {alias: value})
    )
    assert named == aliased != default


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_dept": 3}, 'did you mean "max_depth"'),
        ({"objective": "binary:logistik"}, 'did you mean "binary:logistic"'),
        ({"eval_metric": ["rmse", "mea"]}, '"mea" is not one of'),
        ({"eta": 0.1, "learning_rate": 0.2}, "eta=0.1 contradicts learning_rate=0.2"),
        ({"subsample": 0}, "subsample must be above 0"),
        ({"eta": np.nan}, "learning_rate must be finite"),
        ({"max_bin": 65536}, "max_bin must be from 2 to 65535"),
        ({"max_depth": 2.5}, "max_depth: .* not a whole number"),
        ({"max_depth": -1}, "max_depth: -1 is negative"),
        ({"device": "cuda"}, "device: .* not one of cpu"),
        ({"tree_method": "gpu_hist"}, "tree_method"),
        ({"num_class": 3}, "num_class=3 contradicts reg:squarederror"),
        ({"scale_pos_weight": 2}, "scale_pos_weight is for binary:logistic"),
        ({"max_dept": None}, 'did you mean "max_depth"'),
        ({"early_stopping_rounds": 5}, "among the arguments of train"),
        ({"objective": "binary:logistic", "base_score": 1}, "below 1 if a probability"),
        ({"monotone_constraints": "(2,0)"}, "2 is not 1, -1 or 0"),
        ({"nthread": 10**6}, "nthread must be at most"),
        ({"eta": 1e30, "n_estimators": 50}, "diverged"),
    ],
)
def test_bad_parameters_are_named(split, params, message):
    with pytest.raises(gw.ParameterError, match=message):
        gw.train(params, split[0])


def test_max_bin_limits_the_thresholds(rng):
    x = rng.normal(size=(3000, 1))
    for max_bin in (2, 16, 700):
        params = {"max_bin": max_bin, "max_depth": 0, "lambda": 0}
        booster = gw.train(params, gw.Dataset(x, x[:, 0]), 1)
        sizes = np.unique(booster.predict(x), return_counts=True)[1]
        assert len(sizes) == max_bin
        assert sizes.max() - sizes.min() <= 1


def test_column_samples_nest(rng):
    X = rng.normal(size=(2000, 20))
    data = gw.Dataset(X, X.sum(axis=1))

    def features(**params):
        splits = gw.train(params, data).trees_to_polars().drop_nulls("feature")
        return [tree["feature"].to_list() for tree in splits.partition_by("tree")]

    by_tree = features(colsample_bytree=0.15)
    assert {len(set(tree)) for tree in by_tree} == {3}
    assert len(set(map(frozenset, by_tree))) > 5
    assert {len(set(tree[3:7])) for tree in features(colsample_bylevel=0.05, max_depth=3)} == {1}
    assert min(len(set(tree[3:7])) for tree in features(colsample_bynode=0.05, max_depth=3)) > 1


def test_rows_left_out_of_a_sample_still_get_the_tree(split, matrix):
    data, history = split[0], {}
    booster = gw.train({"subsample": 0.3}, data, 20, [(data, "train")], evals_result=history)
    assert booster.trees_to_polars().filter(node=0)["cover"].mean() == pytest.approx(120, rel=0.1)
    rmse = np.sqrt(np.mean((booster.predict(data) - matrix[1][:400]) ** 2))
    assert history["train"]["rmse"][-1] == pytest.approx(rmse, rel=1e-12)


def test_category_limits(rng):
    codes = rng.integers(0, 30, (3000, 1))
    data = gw.Dataset(codes, np.sin(codes[:, 0]), feature_types=["c"])
    for params, largest in [({"max_cat_threshold": 5}, 4), ({"max_cat_to_onehot": 31}, 1)]:
        assert gw.train(params, data).trees_to_polars()["categories"].list.len().max() == largest
    with pytest.raises(gw.DataError, match="enable_categorical"):
        gw.train({"enable_categorical": False}, data)


def test_after_early_stopping_the_model_is_its_best_round(split):
    train, valid = split
    history = {"stale": {}}
    evals = [(train, "train"), (valid, "valid")]
    params = {"eval_metric": ["mae", "rmse"]}
    booster = gw.train(params, train, 500, evals, early_stopping_rounds=5, evals_result=history)
    curve = history["valid"]["rmse"]
    assert list(history) == ["train", "valid"]
    assert (booster.best_iteration, booster.best_score) == (np.argmin(curve), min(curve))
    assert len(curve) == booster.best_iteration + 6
    shorter = gw.train({}, train, booster.best_iteration + 1)
    assert trees(booster) == trees(shorter)
    assert not hasattr(shorter, "best_iteration")


def test_early_stopping_options(split):
    train, valid = split
    evals = [(valid, "valid"), (train, "train")]

    def best(**options):
        history, callbacks = {}, [gw.callbacks.EarlyStopping(5, **options)]
        params = {"eval_metric": ["mae", "rmse"]}
        booster = gw.train(params, train, 60, evals, callbacks=callbacks, evals_result=history)
        return booster.best_iteration, history

    iteration, history = best(data_name="valid", metric_name="mae")
    assert iteration == np.argmin(history["valid"]["mae"])
    assert best()[0] == 59
    assert best(maximize=True)[0] == best(min_delta=10)[0] == 0
    with pytest.raises(gw.ParameterError, match='can only watch mae on "valid"'):
        best(data_name="test")
    with pytest.raises(gw.ParameterError, match="needs an evaluation set"):
        gw.train({}, train, early_stopping_rounds=3)


def test_auc_is_maximised(matrix):
    X, y = matrix
    train, valid = gw.Dataset(X[:400], y[:400] > 0.6), gw.Dataset(X[400:], y[400:] > 0.6)
    params, history = {"objective": "binary:logistic", "eval_metric": "auc", "max_depth": 1}, {}
    booster = gw.train(
        params, train, 99, [(valid, "v")], early_stopping_rounds=5, evals_result=history
    )
    assert booster.best_iteration == np.argmax(history["v"]["auc"]) > 0


def test_iteration_range(split):
    train, valid = split
    booster = gw.train({"base_score": 0}, train, 9)
    first, rest = (booster.predict(valid, iteration_range=r) for r in [(0, 4), (4, 0)])
    assert np.array_equal(first, gw.train({"base_score": 0}, train, 4).predict(valid))
    assert first + rest == pytest.approx(booster.predict(valid))
    for bad in [(0, 10), (5, 2), (-1, 3), 4]:
        with pytest.raises(gw.ParameterError, match="iteration_range"):
            booster.predict(valid, iteration_range=bad)


def test_a_callback_sees_the_model_so_far_on_the_calling_thread(split):
    train, valid = split
    events = []

    class Recorder(gw.callbacks.TrainingCallback):
        def before_training(self, model):
            events.append("start")
            return model

        def before_iteration(self, model, epoch, evals_log):
            events.append(("before", epoch, model.num_boosted_rounds()))

        def after_iteration(self, model, epoch, evals_log):
            assert threading.current_thread() is threading.main_thread()
            rmse = np.sqrt(np.mean((model.predict(valid) - valid.get_label()) ** 2))
            assert evals_log["v"]["rmse"][epoch] == pytest.approx(rmse)
            events.append(("after", epoch))
            return epoch == 1

        def after_training(self, model):
            events.append("end")
            return model

    booster = gw.train({"nthread": 1}, train, 10, [(valid, "v")], callbacks=[Recorder()])
    assert events == [
        "start",
        ("before", 0, 0),
        ("after", 0),
        ("before", 1, 1),
        ("after", 1),
        "end",
    ]
    assert booster.num_boosted_rounds() == 2


def test_an_exception_in_a_callback_arrives_unchanged(split):
    class Failing(gw.callbacks.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            raise LookupError("mine")

    with pytest.raises(LookupError, match="mine"):
        gw.train({}, split[0], callbacks=[Failing()])
    assert gw.train({}, split[0]).num_boosted_rounds() == 10


def test_logging(split, capfd):
    train, valid = split
    gw.train({}, train)
    gw.train({}, train, evals=[(valid, "v")], verbose_eval=False)
    assert capfd.readouterr() == ("", "")
    history = {}
    gw.train({}, train, 6, [(valid, "v")], verbose_eval=4, evals_result=history)
    expected = [f"[{at}]\tv-rmse:{history['v']['rmse'][at]:.5f}" for at in (0, 4, 5)]
    assert capfd.readouterr().out.splitlines() == expected
    gw.train({"verbosity": 2, "n_jobs": 3}, train)
    assert "400 rows, 5 features, 200 bins; 3 threads" in capfd.readouterr().err


def test_a_metric_must_suit_the_objective_only_if_it_is_evaluated(split):
    train, valid = split
    assert gw.train({"eval_metric": "merror"}, train).num_boosted_rounds() == 10
    with pytest.raises(gw.ParameterError, match="merror does not suit"):
        gw.train({"eval_metric": "merror"}, train, evals=[(valid, "v")])


def test_an_error_names_its_evaluation_set(split):
    bad = gw.Dataset(np.zeros((1, 5)), [np.nan])
    with pytest.raises(gw.DataError, match='evaluation set "late": the label in row 0'):
        gw.train({}, split[0], evals=[(split[0], "train"), (bad, "late")])
