"""Each objective's gradient and hessian against finite differences of its loss."""

import glasswood as gw
import numpy as np
import pytest
from scipy import special, stats

ROWS = 24
STEP = 1e-4


def derivatives(params, margins, **info):
    """Read off a tree with a leaf for each row: its cover is h, and its value -g / h."""
    X = np.arange(len(margins), dtype=float)[:, None]
    plain = {"eta": 1, "lambda": 0, "min_child_weight": 0, "max_depth": 0}
    booster = gw.train(plain | params, gw.Dataset(X, base_margin=margins, **info), 1)
    leaves = booster.predict(X, pred_leaf=True)[:, 0]
    nodes = booster.trees_to_polars().filter(tree=0).sort("node")
    hessian = nodes["cover"].to_numpy()[leaves] / np.bincount(leaves)[leaves]
    return -nodes["value"].to_numpy()[leaves] * hessian, hessian


def differences(total_loss, margins):
    steps = STEP * np.eye(len(margins))
    up, down = (np.array([total_loss(margins + sign * s) for s in steps]) for sign in (1, -1))
    return (up - down) / (2 * STEP), (up - 2 * total_loss(margins) + down) / STEP**2


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5)


def typical(residuals):
    return np.mean(np.sqrt(np.abs(residuals))) ** 2


def logistic(s, y):
    return np.logaddexp(0, s) - y * s


EXACT = [
    ({"objective": "reg:squarederror"}, lambda s, y: (s - y) ** 2 / 2),
    ({"objective": "binary:logistic"}, logistic),
    ({"objective": "reg:logistic"}, logistic),
    ({"objective": "binary:logitraw"}, logistic),
    ({"objective": "count:poisson", "max_delta_step": 0}, lambda s, y: np.exp(s) - y * s),
    ({"objective": "reg:gamma"}, lambda s, y: s + y * np.exp(-s)),
    (
        {"objective": "reg:tweedie", "tweedie_variance_power": 1.3},
        lambda s, y: y * np.exp(-0.3 * s) / 0.3 + np.exp(0.7 * s) / 0.7,
    ),
    ({"objective": "reg:squaredlogerror"}, lambda s, y: (np.log1p(s) - np.log1p(y)) ** 2 / 2),
]


@pytest.mark.parametrize(("params", "loss"), EXACT)
def test_both_derivatives_are_exact(rng, params, loss):
    y, s, w = rng.uniform(0.05, 1, ROWS), rng.uniform(-0.6, 1.2, ROWS), rng.uniform(1, 3, ROWS)
    close(derivatives(params, s, label=y, weight=w), differences(lambda s: w @ loss(s, y), s))


def test_poisson_takes_its_hessian_a_step_ahead(rng):
    y, s = rng.uniform(1, 2, ROWS), rng.uniform(0, 1, ROWS)
    gradient, hessian = differences(lambda s: np.sum(np.exp(s) - y * s), s)
    close(
        derivatives({"objective": "count:poisson"}, s, label=y), (gradient, hessian * np.exp(0.7))
    )


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:pseudohubererror", "huber_slope": 3},
        {"objective": "reg:pseudohubererror", "huber_slope": 0.1},
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.8},
    ],
)
def test_robust_losses_take_the_hessian_of_the_parabola_above_them(rng, params):
    """Absolute and quantile losses have their corners rounded in proportion to the residuals."""
    y, s = rng.normal(size=ROWS), rng.normal(size=ROWS)
    size, tilt = typical(s - y), 0.5 - params.get("quantile_alpha", 0.5)
    slope = params.get("huber_slope", size)

    def loss(s):
        r = s - y
        if "quantile_alpha" in params:
            x = r / (0.04 * size)
            return np.sum(size * (0.02 * size * np.logaddexp(x, -x) + tilt * r))
        return np.sum(max(size, slope) * np.hypot(slope, r))

    (gradient, hessian), (expected, curvature) = (
        derivatives(params, s, label=y),
        differences(loss, s),
    )
    close(gradient, expected)
    close(hessian, (expected - size * tilt) / (s - y))
    assert (hessian > curvature - 1e-4).all()


def test_the_hinge_takes_a_hessian_of_one(rng):
    y, s = np.arange(ROWS) % 2, rng.uniform(-0.9, 0.9, ROWS)
    gradient, _ = differences(lambda s: np.maximum(0, 1 - (2 * y - 1) * s).sum(), s)
    close(derivatives({"objective": "binary:hinge"}, s, label=y), (gradient, np.ones(ROWS)))


def test_softmax_doubles_its_hessian(rng):
    y, s = np.arange(ROWS) % 3, rng.normal(size=(ROWS, 3))

    def loss(first):
        return -special.log_softmax(np.column_stack([first, s[:, 1:]]), 1)[range(ROWS), y].sum()

    gradient, hessian = differences(loss, s[:, 0])
    close(derivatives({"objective": "multi:softprob"}, s, label=y), (gradient, 2 * hessian))


NOISE = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def censored_times(rng, rows):
    """Observed, and censored on the right, on the left and on both sides."""
    lower, kind = rng.lognormal(0, 0.7, rows), np.arange(rows) % 4
    upper = np.choose(kind, [lower, np.inf, lower, lower * rng.uniform(1.01, 3, rows)])
    return np.where(kind == 2, 0, lower), upper


def aft_losses(margins, lower, upper, noise, scale):
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = ((np.log(bound) - margins) / scale for bound in (lower, upper))
        observed = np.log(scale * lower) - NOISE[noise].logpdf(low)
        return np.where(
            lower == upper, observed, -np.log(NOISE[noise].sf(low) - NOISE[noise].sf(high))
        )


@pytest.mark.parametrize("noise", NOISE)
def test_accelerated_failure_time(rng, noise):
    (lower, upper), s = censored_times(rng, ROWS), rng.normal(0, 0.6, ROWS)
    params = {
        "objective": "survival:aft",
        "aft_loss_distribution": noise,
        "aft_loss_distribution_scale": 1.3,
    }
    found = derivatives(params, s, label_lower_bound=lower, label_upper_bound=upper)
    close(found, differences(lambda s: aft_losses(s, lower, upper, noise, 1.3).sum(), s))


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("margin", [-300, -40, -9, 9, 40, 300])
def test_far_from_a_time_the_gradient_still_points_at_it(noise, margin):
    params = {"objective": "survival:aft", "aft_loss_distribution": noise, "min_child_weight": 0}
    for lower, upper in [(1, 1), (1, 1.5), (1, 1e9), (1, np.inf), (0, 1)]:
        data = gw.Dataset(
            [[0]], base_margin=margin, label_lower_bound=[lower], label_upper_bound=[upper]
        )
        step = gw.train(params, data, 1).predict(data, output_margin=True)[0] - margin
        outside = np.clip(margin, np.log(max(lower, 1e-300)), np.log(upper)) - margin
        assert step * np.sign(outside) > 0.1 if outside else abs(step) < 1e-3


def cox_loss(margins, y, w):
    at_risk = (np.abs(y)[:, None] <= np.abs(y)) @ (w * np.exp(margins))
    return (w * (y > 0)) @ (np.log(at_risk) - margins)


def test_cox_with_tied_and_censored_times(rng):
    y = rng.integers(1, 9, ROWS) * rng.choice([-1, 1, 1], ROWS)
    y[0], s = 1, rng.normal(size=ROWS)
    expected = differences(lambda s: cox_loss(s, y, np.ones(ROWS)), s)
    close(derivatives({"objective": "survival:cox"}, s, label=y), expected)


def ndcg(labels, top=None):
    gains = (2.0**labels - 1)[:top] @ (discounts := 1 / np.log2(np.arange(len(labels)) + 2)[:top])
    return gains / ((2.0 ** np.sort(labels)[::-1] - 1)[:top] @ discounts)


def average_precision(labels):
    return (np.cumsum(labels) / np.arange(1, len(labels) + 1)) @ labels / labels.sum()


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize(
    ("objective", "metric"),
    [("rank:ndcg", ndcg), ("rank:map", average_precision), ("rank:pairwise", None)],
)
def test_rankings_weight_each_pair_by_the_effect_of_swapping_it(rng, objective, metric, normalised):
    """The weights are held fixed, and the hessian is doubled."""
    y, s = rng.permutation(ROWS) % (2 if metric is average_precision else 4), rng.normal(size=ROWS)
    order, weights = np.argsort(-s), np.zeros((ROWS, ROWS))
    for i, j in np.argwhere(y[order, None] > y[order]):
        swapped = y[order]
        swapped[[i, j]] = swapped[[j, i]]
        weights[order[i], order[j]] = abs(metric(swapped) - metric(y[order])) if metric else 1
    if normalised:
        weights /= np.abs(s[:, None] - s) + 0.01
        total = 2 * np.sum(weights * special.expit(s - s[:, None]))
        weights *= np.log2(1 + total) / total
    gradient, hessian = differences(lambda s: np.sum(weights * np.logaddexp(0, s - s[:, None])), s)
    params = dict.fromkeys(
        ["lambdarank_normalization", "lambdarank_score_normalization"], normalised
    )
    found = derivatives(params | {"objective": objective}, s, label=y, qid=np.zeros(ROWS))
    close(found, (gradient, 2 * hessian))


def test_drawn_pairs_average_to_all_pairs(rng):
    y, s = np.arange(ROWS) % 2, rng.normal(size=ROWS)
    params = {"objective": "rank:pairwise", "lambdarank_score_normalization": False}
    drawn = params | {"lambdarank_pair_method": "mean", "lambdarank_num_pair_per_sample": 20_000}
    found = derivatives(drawn, s, label=y, group=[ROWS])
    every = derivatives(params | {"lambdarank_normalization": False}, s, label=y, group=[ROWS])
    np.testing.assert_allclose(found, np.multiply(every, 2 / (ROWS / 2)), rtol=0.05)
