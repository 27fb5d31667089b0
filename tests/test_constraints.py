"""Monotone and interaction constraints, on random data under every objective."""

import glasswood as gw
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_objectives import each_objective, info_for

FEATURES = 4
SHAPES = st.fixed_dictionaries(
    {
        "tree_method": st.sampled_from(["hist", "approx", "exact"]),
        "max_leaves": st.sampled_from([0, 11]),
        "grow_policy": st.sampled_from(["depthwise", "lossguide"]),
        "alpha": st.sampled_from([0, 0.5]),
        "max_delta_step": st.sampled_from([None, 0.3]),
        "subsample": st.sampled_from([1, 0.6]),
        "sampling_method": st.sampled_from(["uniform", "gradient_based"]),
        "num_parallel_tree": st.sampled_from([1, 2]),
        "min_child_weight": st.sampled_from([0, 0.5]),
        "extra_trees": st.sampled_from([0, 0.5]),
    }
) | st.fixed_dictionaries({"grow_policy": st.just("symmetric"), "alpha": st.sampled_from([0, 0.5])})


def fit(params, seed):
    """The signal runs both ways in every feature, and depends on which values are missing."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, FEATURES))
    X[:, 1] = X[:, 1].round()
    is_missing = rng.random(X.shape) < rng.choice([0, 0.2], FEATURES)
    signal = (
        np.sin(2 * X).sum(1) / 2 + X[:, 0] * X[:, 2] / 3 + is_missing @ rng.normal(size=FEATURES)
    )
    X[is_missing] = np.nan
    return gw.train(params, gw.Dataset(X, **info_for(params["objective"], signal)), 6), X


@each_objective
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(SHAPES, st.lists(st.integers(-1, 1), min_size=FEATURES, max_size=FEATURES), st.integers(0))
def test_scores_run_one_way(params, shape, signs, seed):
    booster, X = fit(params | shape | {"monotone_constraints": signs}, seed)
    for feature in np.flatnonzero(signs):
        values = np.r_[-np.inf, np.sort(X[~np.isnan(X[:, feature]), feature]), np.inf]
        rows = X[:25].repeat(len(values), 0)
        rows[:, feature] = np.tile(values, 25)
        # The probabilities of rival classes cannot all rise.
        scores = booster.predict(rows, output_margin=params["objective"].startswith("multi"))
        steps = np.diff(scores.reshape(25, len(values), -1), axis=1) * signs[feature]
        assert steps.min() >= 0


def paths(booster):
    for _, tree in booster.trees_to_polars().group_by("tree"):
        above = {0: set()}
        for node in tree.iter_rows(named=True):
            if node["feature"] is None:
                yield above[node["node"]]
            else:
                above[node["left"]] = above[node["right"]] = above[node["node"]] | {node["feature"]}


@each_objective
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(
    SHAPES, st.lists(st.sets(st.integers(0, 3), max_size=3), min_size=1, max_size=3), st.integers(0)
)
def test_a_path_stays_within_one_group(params, shape, groups, seed):
    booster, _ = fit(params | shape | {"interaction_constraints": groups}, seed)
    named = [{f"f{at}" for at in group} for group in groups]
    assert all(len(path) <= 1 or any(path <= group for group in named) for path in paths(booster))


def test_by_name_or_position_and_through_a_file(loans, tmp_path):
    def fitted(monotone, groups):
        options = {"monotone_constraints": monotone, "interaction_constraints": groups}
        return gw.BoostedTreesClassifier(n_estimators=9, **options).fit(loans, "defaulted")

    named = fitted({"income": -1}, [["income", "region"]])
    assert {"income", "region"} in paths(named)
    fitted({0: -1}, [(0, "region")]).save(tmp_path / "model.json")
    again = gw.load(tmp_path / "model.json").fit(loans, "defaulted")
    for other in (
        again,
        fitted(np.array([-1, 0, 0]), "[[0, 1]]"),
        fitted("(-1,0,0)", np.array([[0, 1]])),
    ):
        assert other.get_dump() == named.get_dump()


def test_missing_values_may_go_either_way_under_a_constraint():
    X = np.r_[np.arange(50.0), np.full(50, np.nan)][:, None]
    for sign in (1, -1):
        for y in (np.isnan(X[:, 0]), ~np.isnan(X[:, 0])):
            booster = gw.train({"monotone_constraints": [sign]}, gw.Dataset(X, y), 30)
            np.testing.assert_allclose(booster.predict(X), y, atol=1e-3)


def test_feature_weights_set_the_odds_of_being_drawn(matrix):
    data = gw.Dataset(*matrix, feature_weights=[6, 2, 1, 1, 0])
    roots = gw.train({"colsample_bytree": 0.2, "max_depth": 1, "eta": 0}, data, 1000).get_fscore()
    assert roots == pytest.approx({"f0": 600, "f1": 200, "f2": 100, "f3": 100}, abs=45)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": {"region": 1}}, '"region" is categorical'),
        ({"monotone_constraints": {"incom": 1}}, 'did you mean "income"'),
        ({"monotone_constraints": {"income": 1, 0: -1}}, "both ways"),
        ({"monotone_constraints": (1, 0)}, "2 values, but there are 3"),
        ({"interaction_constraints": [[0, 3]]}, "no feature 3"),
        ({"interaction_constraints": ["income", "age"]}, "list of lists"),
    ],
)
def test_bad_constraints_are_named(loans, params, message):
    with pytest.raises(gw.ParameterError, match=message):
        gw.BoostedTreesClassifier(**params).fit(loans, "defaulted")
