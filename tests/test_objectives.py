"""Whole fits under each objective, with XGBoost as the oracle where it does the same."""

import pickle

import glasswood as gw
import numpy as np
import polars as pl
import pytest
import xgboost
from glasswood import xgb
from scipy import special, stats
from sklearn import metrics
from test_derivatives import NOISE, aft_losses, average_precision, censored_times, cox_loss, ndcg

ROWS = 600
QUERIES = np.arange(ROWS) // 15

OBJECTIVES = [
    {"objective": name}
    for name in (
        *("reg:squarederror", "reg:squaredlogerror", "reg:absoluteerror", "reg:pseudohubererror"),
        *("count:poisson", "reg:gamma", "reg:tweedie", "reg:logistic", "binary:logistic"),
        *("binary:logitraw", "binary:hinge", "multi:softprob", "rank:ndcg", "rank:map"),
        *("rank:pairwise", "survival:cox", "survival:aft"),
    )
] + [{"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]}]
each_objective = pytest.mark.parametrize("params", OBJECTIVES, ids=lambda p: p["objective"])


def info_for(objective, signal):
    """What a Dataset takes besides X: labels that rise with the signal, and suit the objective."""
    rng, family = np.random.default_rng(1), objective.partition(":")[0]
    grades, times = np.digitize(signal, [0, 1]), np.exp(signal)
    is_censored = rng.random(len(signal)) < 0.3
    if objective == "survival:aft":
        return {
            "label_lower_bound": times,
            "label_upper_bound": np.where(is_censored, np.inf, times),
        }
    labels = {
        "rank:map": grades > 0,
        "reg:logistic": special.expit(signal),
        "survival:cox": np.where(is_censored, -1, 1) / times,
        "binary": grades > 0,
        "multi": grades,
        "rank": grades,
        "count": rng.poisson(times),
    }
    info = {"label": labels.get(objective, labels.get(family, times))}
    return info | ({"qid": QUERIES[: len(signal)]} if family == "rank" else {})


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize(
    "params",
    [
        {"objective": "count:poisson"},
        {"objective": "reg:gamma"},
        {"objective": "reg:tweedie", "tweedie_variance_power": 1.7},
        {"objective": "reg:logistic", "monotone_constraints": "(1,-1,0,0,0)"},
        {"objective": "binary:logitraw", "interaction_constraints": "[[0, 1], [1, 2, 3]]"},
        {"objective": "reg:squaredlogerror", "min_child_weight": 0.3},
        {"objective": "reg:squarederror", "num_parallel_tree": 3},
        {"objective": "rank:ndcg"},
        {"objective": "rank:ndcg", "lambdarank_num_pair_per_sample": 4, "ndcg_exp_gain": False},
        {"objective": "rank:pairwise"},
        {"objective": "survival:cox"},
        *({"objective": "survival:aft", "aft_loss_distribution": noise} for noise in NOISE),
    ],
    ids=str,
)
def test_trees_are_those_of_xgboost(matrix, params, method):
    X, signal = np.nan_to_num(matrix[0]), matrix[1]
    info = info_for(params["objective"], signal)
    params = params | {"max_depth": 3, "base_score": 0.6, "tree_method": method}
    ours, theirs = (
        library.train(params, library.DMatrix(X, **info), 3).predict(library.DMatrix(X))
        for library in (xgb, xgboost)
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@each_objective
@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
def test_a_fit_learns_and_continues_to_the_bit(matrix, rng, tmp_path, params, method):
    X = matrix[0] + rng.random(matrix[0].shape)
    data, history = gw.Dataset(X, **info_for(params["objective"], matrix[1])), {}
    sampling = {
        "subsample": 0.8,
        "colsample_bynode": 0.7,
        "tree_method": method,
        "num_parallel_tree": 2,
    }
    whole = gw.train(
        params | sampling, data, 8, [(data, "own")], evals_result=history, verbose_eval=False
    )
    ((name, scores),) = history["own"].items()
    assert (scores[-1] > scores[0]) == name.startswith(("ndcg", "map"))
    assert whole.eval(data) == f"[0]\teval-{name}:{scores[-1]}"

    first = gw.train(params | sampling, data, 3)
    first.save(tmp_path / "first.json")
    for earlier, given in [
        (pickle.loads(pickle.dumps(first)), {}),
        (tmp_path / "first.json", sampling),
    ]:
        assert (
            gw.train(given, data, 5, xgb_model=earlier)._forest.to_json() == whole._forest.to_json()
        )
    assert first._forest.to_json() == whole[:3]._forest.to_json()


@pytest.mark.parametrize("scale", [1e-40, 1e40])
@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.2},
        {"objective": "reg:gamma"},
        {"objective": "count:poisson", "lambda": 0, "min_child_weight": 0},
        {"objective": "reg:tweedie", "lambda": 0, "min_child_weight": 0},
        {"objective": "survival:aft"},
    ],
    ids=str,
)
def test_units_do_not_matter(matrix, params, scale):
    X, y = matrix[0], np.exp(matrix[1])
    plain, scaled = (
        gw.train(params | {"max_depth": 3}, gw.Dataset(X, y * s), 5) for s in (1, scale)
    )
    np.testing.assert_allclose(scaled.predict(X) / scale, plain.predict(X), rtol=1e-4)


def test_pseudo_huber_fits_labels_far_beyond_its_slope(matrix):
    X, y = matrix[0], 1e6 * matrix[1] + 1e8
    assert xgb.XGBRegressor(objective="reg:pseudohubererror").fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("family", [gw.BoostedTreesRegressor, gw.ExplainableBoostingRegressor])
def test_quantiles_cover_and_never_cross(rng, tmp_path, family):
    X = rng.uniform(0, 1, (12_000, 2))
    y = 100 * (3 * X[:, 0] + (0.2 + X[:, 1]) * rng.normal(size=len(X)))
    alphas = [0.1, 0.5, 0.51, 0.9]
    size = {"max_depth": 3} if family is gw.BoostedTreesRegressor else {"interactions": 0}
    model = family(objective="reg:quantileerror", quantile_alpha=alphas, **size).fit(
        X[:6000], y[:6000]
    )
    found, (X, y) = model.predict(X[6000:]), (X[6000:], y[6000:])
    assert (np.diff(found) >= 0).all()
    np.testing.assert_allclose((y[:, None] < found).mean(0), alphas, atol=0.025)
    truth = 100 * (3 * X[:, :1] + (0.2 + X[:, 1:]) * stats.norm.ppf(alphas))
    assert np.abs(found - truth).mean() < 12
    why = model.explain(X[:9])
    np.testing.assert_allclose(np.sort(why.values.sum(1) + why.base_values), found[:9])
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(gw.load(tmp_path / "model.json").predict(X), found)


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror", "reg:gamma"])
def test_several_targets_are_fitted_as_each_alone(homes, objective):
    frame, price = homes
    frame = frame.with_columns(price=price, rent=price**2 * 1e3)
    model = gw.BoostedTreesRegressor(objective=objective, n_estimators=5)
    both = model.fit(frame, ["price", "rent"]).predict(frame)
    assert list(model.feature_names_in_) == ["area", "age", "town"]
    for at, name in enumerate(["price", "rent"]):
        alone = model.fit(frame.drop("price", "rent"), frame[name]).predict(frame)
        np.testing.assert_array_equal(both[:, at], alone)


def test_cox_weights_equal_repeated_rows(matrix, rng):
    X, y = matrix[0], info_for("survival:cox", matrix[1])["label"].round(1)
    weights, params = rng.integers(0, 4, ROWS), {"objective": "survival:cox", "max_depth": 2}
    weighted = gw.train(params, gw.Dataset(X, y, weight=weights))
    repeated = gw.train(params, gw.Dataset(X.repeat(weights, 0), y.repeat(weights)))
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), rtol=1e-5)


def test_gradient_based_sampling_is_unbiased_and_beats_uniform(rng):
    X = rng.normal(size=(30_000, 4))
    y = X[:, 0] + X[:, 1] ** 2 + rng.logistic(size=len(X)) / 4 > 4
    data, covers, losses = gw.Dataset(X[:20_000], y[:20_000]), [], []
    for method, share in [("uniform", 1), ("gradient_based", 0.1), ("uniform", 0.1)]:
        params = {"objective": "binary:logistic", "sampling_method": method, "subsample": share}
        booster = gw.train(params, data, 30)
        covers.append(booster.trees_to_polars()["cover"][0])
        losses.append(metrics.log_loss(y[20_000:], booster.predict(X[20_000:])))
    assert covers[1] == pytest.approx(covers[0], rel=0.1)
    assert losses[1] < min(1.1 * losses[0], losses[2])


def by_query(metric):
    def mean(y, p, w):
        queries = [np.flatnonzero(query == QUERIES) for query in range(QUERIES.max() + 1)]
        scores = [metric(y[rows][np.argsort(-p[rows], kind="stable")]) for rows in queries]
        return np.average(scores, weights=[w[rows[0]] for rows in queries])

    return mean


def by_row(loss):
    return lambda y, p, w: np.average(loss(y, p), weights=w, axis=0).mean()


def weighted(metric, **options):
    return lambda y, p, w: metric(y, p, sample_weight=w, **options)


def precision_at_hits(y, top):
    return (np.cumsum(y) / np.arange(1, len(y) + 1))[:top] @ y[:top] / min(top, y.sum())


def pinball(y, p):
    error, alphas = y[:, None] - p, np.array([0.1, 0.5, 0.9])
    return np.maximum(alphas * error, (alphas - 1) * error)


METRICS = [
    ("reg:squaredlogerror", "rmsle", weighted(metrics.root_mean_squared_log_error)),
    ("reg:absoluteerror", "mape", weighted(metrics.mean_absolute_percentage_error)),
    ("reg:pseudohubererror", "mphe", by_row(lambda y, p: special.pseudo_huber(1, y - p))),
    ("reg:quantileerror", "quantile", by_row(pinball)),
    ("count:poisson", "poisson-nloglik", by_row(lambda y, p: -stats.poisson.logpmf(y, p))),
    ("reg:gamma", "gamma-nloglik", by_row(lambda y, p: -stats.gamma.logpdf(y, 1, scale=p))),
    ("reg:gamma", "gamma-deviance", weighted(metrics.mean_gamma_deviance)),
    (
        "reg:tweedie",
        "tweedie-nloglik@1.2",
        lambda y, p, w: (
            metrics.mean_tweedie_deviance(y, p, sample_weight=w, power=1.2) / 2
            + np.average(y**0.8, weights=w) / (0.2 * 0.8)
        ),
    ),
    (
        "binary:logitraw",
        "logloss",
        lambda y, p, w: metrics.log_loss(y, special.expit(p), sample_weight=w),
    ),
    ("survival:cox", "cox-nloglik", lambda y, p, w: cox_loss(np.log(p), y, w) / w[y > 0].sum()),
    ("rank:ndcg", "ndcg", by_query(lambda y: ndcg(y) if y.any() else 1)),
    ("rank:ndcg", "ndcg@4-", by_query(lambda y: ndcg(y, 4) if y.any() else 0)),
    ("rank:map", "map", by_query(lambda y: average_precision(y) if y.any() else 1)),
    ("rank:map", "map@12-", by_query(lambda y: precision_at_hits(y, 12) if y.any() else 0)),
    ("rank:map", "pre@5", by_query(lambda y: y[:5].mean())),
]


@pytest.mark.parametrize(("objective", "metric", "oracle"), METRICS, ids=[m[1] for m in METRICS])
def test_metrics_against_independent_ones(matrix, rng, objective, metric, oracle):
    (X, signal), history = matrix, {}
    params = next(p for p in OBJECTIVES if p["objective"] == objective) | {"eval_metric": metric}
    info = info_for(objective, np.where(QUERIES == 3, -1, signal + rng.normal(0, 0.5, ROWS)))
    weights = rng.uniform(1, 3, ROWS)[QUERIES]
    evals = [(gw.Dataset(X, weight=weights, **info), "v")]
    booster = gw.train(
        params, gw.Dataset(X, **info_for(objective, signal)), 2, evals, evals_result=history
    )
    expected = oracle(info["label"].astype(float), booster.predict(X), weights)
    assert history["v"][metric][-1] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("noise", NOISE)
def test_survival_metrics(matrix, rng, noise):
    X, (lower, upper), history = matrix[0], censored_times(rng, ROWS), {}
    data = gw.Dataset(X, label_lower_bound=lower, label_upper_bound=upper)
    params = {
        "objective": "survival:aft",
        "aft_loss_distribution": noise,
        "aft_loss_distribution_scale": 0.8,
    }
    params["eval_metric"] = ["aft-nloglik", "interval-regression-accuracy"]
    times = gw.train(params, data, 2, [(data, "v")], evals_result=history).predict(X)
    expected = [
        aft_losses(np.log(times), lower, upper, noise, 0.8),
        (lower <= times) & (times <= upper),
    ]
    assert [scores[-1] for scores in history["v"].values()] == pytest.approx(np.mean(expected, 1))


def test_auc_of_a_ranking_is_the_mean_over_queries(matrix):
    (X, signal), history = matrix, {}
    data = gw.Dataset(X, **info_for("rank:ndcg", signal))
    params = {"objective": "rank:ndcg", "eval_metric": "auc", "max_depth": 1}
    p, y = (
        gw.train(params, data, 2, [(data, "v")], evals_result=history).predict(X),
        data.get_label(),
    )
    each = [
        stats.somersd(y[query == QUERIES], p[query == QUERIES]).statistic for query in range(40)
    ]
    expected = (1 + np.nanmean(each)) / 2
    assert history["v"]["auc"][-1] == pytest.approx(expected)


def test_a_ranker_finds_queries_in_any_order_and_by_name(matrix, rng):
    X, y = matrix[0], info_for("rank:ndcg", matrix[1])["label"]
    ranker = gw.BoostedTreesRanker(n_estimators=4, eval_metric="ndcg@5")
    weights = rng.uniform(1, 2, 40)
    expected = ranker.fit(X, y, group=[15] * 40, sample_weight=weights).predict(X)
    score = ranker.score(X, y, qid=QUERIES)
    frame = pl.DataFrame(X).with_columns(
        user=pl.Series(QUERIES).cast(pl.String), y=y, w=weights[QUERIES]
    )
    interleaved = frame[np.argsort(np.arange(ROWS) % 15, kind="stable")]
    ranker.fit(interleaved, "y", qid="user", sample_weight="w", eval_set=[(frame.drop("w"), "y")])
    np.testing.assert_array_equal(ranker.predict(frame), expected)
    assert ranker.score(frame, "y") == ranker.evals_result()["validation_0"]["ndcg@5"][-1] == score


@pytest.mark.parametrize(
    ("params", "info", "message"),
    [
        ({"objective": "count:poisson"}, {"label": [1, -1]}, "row 1 is -1.0.*at least 0"),
        ({"objective": "reg:gamma"}, {"label": [0, 1]}, "row 0 is 0.0.*above 0"),
        ({"objective": "reg:squaredlogerror"}, {"label": [0, -1]}, "above -1"),
        ({"objective": "rank:ndcg"}, {"label": [0, 1]}, "qid or group"),
        ({"objective": "rank:ndcg"}, {"label": [0, 99], "qid": [1, 1]}, "ndcg_exp_gain"),
        ({"objective": "rank:map"}, {"label": [0, 2], "qid": [1, 1]}, "0 and 1"),
        (
            {"objective": "rank:map"},
            {"label": [0, 1], "qid": [1, 1], "weight": [1, 2]},
            "one query",
        ),
        ({"objective": "rank:map"}, {"label": [0, 1], "qid": ["a", None]}, "qid in row 1"),
        ({"objective": "rank:map"}, {"label": [0, 1], "group": [1, 2]}, "add up to the 2 rows"),
        ({"objective": "survival:aft"}, {"label": [0, 1]}, "times above 0"),
        ({"objective": "survival:aft"}, {"label": [[1, 2], [3, 2]]}, "row 1 has the bounds"),
        ({"objective": "survival:aft"}, {"label_lower_bound": [1, 2]}, "both"),
        ({}, {"label_lower_bound": [1, 2], "label_upper_bound": [1, 2]}, "survival:aft"),
        ({"objective": "survival:cox"}, {"label": [[1, 2], [3, 2]]}, "2 labels"),
        ({"objective": "reg:quantileerror"}, {"label": [0, 1]}, "needs quantile_alpha"),
        (
            {"objective": "reg:quantileerror", "quantile_alpha": [0.9, 0.1]},
            {"label": [0, 1]},
            "ascend",
        ),
        ({"tweedie_variance_power": 1.2}, {"label": [0, 1]}, "no effect"),
    ],
)
def test_unsuitable_input_is_named(params, info, message):
    with pytest.raises(gw.GlasswoodError, match=message):
        gw.train(params, gw.Dataset([[0], [1]], **info))


@pytest.mark.parametrize(
    ("objective", "loss"),
    [
        ("reg:absoluteerror", metrics.mean_absolute_error),
        ("reg:squaredlogerror", metrics.root_mean_squared_log_error),
        ("reg:logistic", metrics.root_mean_squared_error),
        ("survival:aft", lambda y, p: aft_losses(np.log(p), *y.T, "normal", 1).mean()),
    ],
)
def test_an_ebm_is_as_good_as_trees_on_additive_data(rng, tmp_path, objective, loss):
    X = rng.uniform(-1, 1, (4000, 3))
    info = info_for(objective, np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + rng.normal(0, 0.4, len(X)))
    y = np.column_stack(list(info.values())).squeeze()
    y = np.log(y) if objective == "reg:absoluteerror" else y
    trees = gw.BoostedTreesRegressor(objective=objective, max_depth=2, learning_rate=0.1)
    ebm = gw.ExplainableBoostingRegressor(objective=objective, interactions=0)
    theirs, ours = (model.fit(X[:2000], y[:2000]).predict(X[2000:]) for model in (trees, ebm))
    assert loss(y[2000:], ours) < 1.01 * loss(y[2000:], theirs)
    ebm.save(tmp_path / "ebm.json")
    np.testing.assert_array_equal(gw.load(tmp_path / "ebm.json").predict(X[2000:]), ours)


def test_an_ebm_takes_several_targets_but_no_loss_that_joins_rows(homes):
    frame, price = homes
    y = np.column_stack([price, 1000 - 2 * price])
    model = gw.ExplainableBoostingRegressor().fit(frame, y)
    assert model.score(frame, y) > 0.95
    np.testing.assert_allclose(
        model.eval_terms(frame).sum(1) + model.intercept_, model.predict(frame)
    )
    for objective in ("rank:ndcg", "survival:cox"):
        with pytest.raises(gw.ParameterError, match="not a sum over rows"):
            gw.ExplainableBoostingRegressor(objective=objective).fit(frame, price)


@pytest.mark.parametrize("family", [gw.BoostedTreesRegressor, gw.ExplainableBoostingRegressor])
def test_wild_labels_do_not_move_the_median(homes, family):
    frame, price = homes
    dirty = np.where(np.arange(len(price)) % 100 == 0, 99_999_999, price)
    found = family(objective="reg:absoluteerror").fit(frame, dirty).predict(frame)
    assert np.median(np.abs(found - price)) < 0.3


def test_unlikely_times_count_as_in_xgboost(matrix):
    times = np.exp(3 * matrix[1])
    params = {
        "objective": "survival:aft",
        "aft_loss_distribution_scale": 0.2,
        "base_score": 2,
        "eta": 0,
    }
    params["eval_metric"], logs = "aft-nloglik", [{}, {}]
    for library, log in zip((xgb, xgboost), logs, strict=True):
        data = library.DMatrix(matrix[0], label_lower_bound=times, label_upper_bound=times)
        library.train(params, data, 1, evals=[(data, "v")], evals_result=log)
    assert logs[0]["v"]["aft-nloglik"] == pytest.approx(logs[1]["v"]["aft-nloglik"])


def test_targets_match_by_name_and_ids_are_never_features(homes):
    frame, price = homes
    y = pl.DataFrame({"up": price, "down": -price})
    model = gw.BoostedTreesRegressor().fit(frame, y, eval_set=[(frame, y[:, ::-1])])
    assert model.evals_result()["validation_0"]["rmse"][-1] < 0.5
    assert model.score(frame, y[:, ::-1]) == model.score(frame, y)
    ids = np.arange(len(price)) // 10
    ranker = gw.BoostedTreesRanker(n_estimators=1).fit(
        frame.with_columns(qid=ids), price > 10, qid=ids
    )
    assert list(ranker.feature_names_in_) == frame.columns
