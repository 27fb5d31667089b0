"""An EBM's single steps against exhaustive searches, and its losses against other libraries'."""

import itertools

import glasswood as gw
import numpy as np
import pytest
from sklearn import linear_model, metrics

RATE = 0.125
ONE_STEP = {
    "outer_bags": 1,
    "validation_size": 0,
    "max_rounds": 1,
    "learning_rate": RATE,
    "greedy_ratio": 0,
    "smoothing_rounds": 0,
    "interaction_smoothing_rounds": 0,
    "interactions": 0,
}


class Leaves:
    """Squared error, where a leaf is a mask of rows."""

    def __init__(self, y, weights, reg_alpha=0, reg_lambda=0, max_delta_step=0, **limits):
        self.weights, self.residuals = weights, y - np.average(y, weights=weights)
        self.alpha, self.penalty, self.cap = reg_alpha, reg_lambda, max_delta_step or np.inf
        self.rows, self.hessian = limits.get("min_samples_leaf", 4), limits.get("min_hessian", 0)

    def sums(self, leaf):
        pull = self.weights[leaf] @ self.residuals[leaf]
        return np.sign(pull) * max(abs(pull) - self.alpha, 0), self.weights[
            leaf
        ].sum() + self.penalty

    def score(self, tree):
        if any(leaf.sum() < self.rows or self.weights[leaf].sum() < self.hessian for leaf in tree):
            return -np.inf
        return sum(pull**2 / weight for pull, weight in map(self.sums, tree))

    def step(self, tree):
        values = sum(
            leaf * np.clip(np.divide(*self.sums(leaf)), -self.cap, self.cap) for leaf in tree
        )
        return RATE * (values - np.average(values, weights=self.weights))


def halves(leaf, x):
    return [[leaf & (x < cut), leaf & (x >= cut)] for cut in np.unique(x[leaf])[1:]]


def first_step(X, y, weights, **params):
    model = gw.ExplainableBoostingRegressor(**ONE_STEP | params).fit(X, y, weights)
    return model.eval_terms(X)[:, 0]


@pytest.fixture(params=range(4))
def sample(request):
    rng = np.random.default_rng(request.param)
    X = rng.integers(0, 11, (150, 2)).astype(float)
    y = 40 * (
        rng.normal(size=(11, 11)).cumsum(0).cumsum(1)[*X.T.astype(int)] + rng.normal(size=150)
    )
    return X, y, rng.uniform(0.5, 6, 150)


LIMITS = [
    {},
    {"reg_alpha": 900, "reg_lambda": 50},
    {"min_samples_leaf": 35},
    {"min_hessian": 120},
    {"max_delta_step": 30},
]


@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("max_leaves", [2, 4])
def test_a_main_term_grows_its_best_leaf_first(sample, limits, max_leaves):
    X, y, weights = sample
    leaves, tree = Leaves(y, weights, **limits), [np.ones(len(y), bool)]
    for _ in range(max_leaves - 1):
        trees = [
            tree[:at] + tree[at + 1 :] + parts
            for at, leaf in enumerate(tree)
            for parts in halves(leaf, X[:, 0])
        ]
        tree = max([tree, *trees], key=leaves.score)
    found = first_step(X[:, :1], y, weights, max_leaves=max_leaves, **limits)
    assert found == pytest.approx(leaves.step(tree), abs=1e-3)


@pytest.mark.parametrize("missing", ["separate", "low", "high", "gain"])
def test_missing_values_go_where_they_are_told(sample, missing):
    X, y, weights = sample
    x, leaves = np.where(X[:, 0] == 5, np.nan, X[:, 0]), Leaves(y, weights)
    low, high = (halves(np.ones(len(y), bool), np.nan_to_num(x, nan=end)) for end in (-1, 99))
    separate = [[np.isnan(x), *parts] for parts in halves(~np.isnan(x), x)]
    trees = {"separate": separate, "low": low, "high": high, "gain": low + high}[missing]
    expected = leaves.step(max(trees, key=leaves.score))
    assert first_step(x[:, None], y, weights, missing=missing) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("least", "smooth"), [(1, 0), (13, 0), (1, 200)])
def test_categories_are_sorted_by_their_gradient_and_rare_ones_pooled(sample, least, smooth):
    X, y, weights = sample
    x, leaves = X[:, 0].astype(int), Leaves(y, weights)
    pooled = np.where(np.bincount(x)[x] < least, 11, x)
    ranks = np.bincount(pooled, weights * leaves.residuals)[pooled] / (
        np.bincount(pooled, weights)[pooled] + smooth
    )
    expected = leaves.step(max(halves(np.ones(len(y), bool), ranks), key=leaves.score))
    found = first_step(
        X[:, :1], y, weights, feature_types=["nominal"], min_cat_samples=least, cat_smooth=smooth
    )
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("limits", LIMITS, ids=str)
def test_a_pair_takes_the_best_tree_of_three_leaves(sample, limits):
    X, y, weights = sample
    leaves = Leaves(y, weights, **limits)
    trees = [
        [whole, *parts]
        for first, second in itertools.permutations(X.T)
        for both in halves(np.ones(len(y), bool), first)
        for whole, divided in itertools.permutations(both)
        for parts in halves(divided, second)
    ]
    found = first_step(X, y, weights, exclude="mains", interactions=[(0, 1)], **limits)
    assert found == pytest.approx(leaves.step(max(trees, key=leaves.score)), abs=1e-3)


def test_smoothing_is_the_mean_step_over_all_cuts(sample):
    X, y, weights = sample
    leaves, everything = Leaves(y, weights, reg_lambda=1), np.ones(len(y), bool)
    stumps = [halves(everything, x) for x in X.T]
    grids = [[a & b for a in down for b in across] for down, across in itertools.product(*stumps)]
    main = first_step(
        X[:, :1], y, weights, smoothing_rounds=1, reg_lambda=1, learning_rate=RATE / 2
    )
    assert 2 * main == pytest.approx(
        np.mean([leaves.step(tree) for tree in stumps[0]], 0), abs=1e-3
    )
    params = {"exclude": "mains", "interactions": [(0, 1)], "interaction_smoothing_rounds": 1}
    pair = first_step(X, y, weights, reg_lambda=1, learning_rate=RATE / 2, **params)
    assert 2 * pair == pytest.approx(np.mean([leaves.step(tree) for tree in grids], 0), abs=1e-3)


def test_the_search_ranks_pairs_by_the_gain_of_four_quadrants(rng):
    X, y = rng.integers(0, 7, (300, 6)), rng.normal(size=300)
    leaves, everything = Leaves(y, np.ones(300)), np.ones(300, bool)

    def strength(pair):
        cuts = itertools.product(*(halves(everything, X[:, at]) for at in pair))
        return max(leaves.score([a & b for a in down for b in across]) for down, across in cuts)

    model = gw.ExplainableBoostingRegressor(**ONE_STEP | {"interactions": 5, "exclude": "mains"})
    strongest = sorted(itertools.combinations(range(6), 2), key=strength)[-5:]
    assert model.fit(X, y).term_features_ == sorted(strongest)


CONVERGED = {"outer_bags": 1, "validation_size": 0, "interactions": 0, "max_rounds": 20_000}


@pytest.mark.parametrize(
    ("objective", "power"),
    [
        ("rmse", 0),
        ("poisson_deviance", 1),
        ("tweedie_deviance:variance_power=1.3", 1.3),
        ("gamma_deviance", 2),
    ],
)
def test_regression_converges_to_the_linear_model_on_its_bins(rng, objective, power):
    X, weights = rng.integers(0, 4, (400, 3)), rng.uniform(1, 3, 400)
    y = rng.gamma(3, 50 * np.exp(np.sin(X @ [1, 2, 0]))) * (
        rng.random(400) < (2 if power == 2 else 0.7)
    )
    model = gw.ExplainableBoostingRegressor(objective=objective, **CONVERGED)
    model.fit(X, y, weights, eval_set=[(X, y)], sample_weight_eval_set=[weights])
    dummies = np.eye(4)[X][:, :, 1:].reshape(400, -1)
    oracle = linear_model.TweedieRegressor(
        power=power, alpha=0, solver="newton-cholesky", tol=1e-10
    )
    expected = oracle.fit(dummies, y, weights).predict(dummies)
    deviance = metrics.mean_tweedie_deviance(y, expected, sample_weight=weights, power=power)
    (curve,) = model.evals_result_["validation_0"].values()
    assert curve[-1] == pytest.approx(deviance if power else deviance**0.5, rel=1e-4)
    assert model.fit(X, y, weights).predict(X) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
def test_classification_converges_to_logistic_regression_on_its_bins(rng, classes):
    X = rng.integers(0, 4, (600, 3))
    y = np.where(rng.random(600) < 0.4, X @ [1, 1, 0], rng.integers(0, 12, 600)) % classes
    model = gw.ExplainableBoostingClassifier(**CONVERGED).fit(X, y)
    dummies = np.eye(4)[X][:, :, 1:].reshape(600, -1)
    expected = (
        linear_model.LogisticRegression(alpha=0, tol=1e-10, max_iter=1000)
        .fit(dummies, y)
        .predict_proba(dummies)
    )
    assert model.predict_proba(X) == pytest.approx(expected, abs=1e-3)
    (curve,) = model.fit(X, y, eval_set=[(X, y)]).evals_result_["validation_0"].values()
    assert curve[-1] == pytest.approx(metrics.log_loss(y, expected), rel=1e-4)


def test_the_other_losses_reach_their_minimum(rng):
    x, y = np.repeat([[0], [1]], 200, 0), rng.lognormal(np.repeat([1, 2], 200), 1)
    on_log = gw.ExplainableBoostingRegressor(objective="rmse_log", **CONVERGED).fit(x, y)
    assert on_log.predict([[0], [1]]) == pytest.approx(y.reshape(2, -1).mean(1), rel=1e-4)
    robust = gw.ExplainableBoostingRegressor(objective="pseudo_huber:delta=2", **CONVERGED).fit(
        x, y
    )
    errors = (robust.predict(x) - y).reshape(2, -1)
    assert (errors / np.hypot(1, errors / 2)).mean(1) == pytest.approx(0, abs=1e-4)
