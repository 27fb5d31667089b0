"""EBMs in our files and pickles, and in InterpretML's JSON."""

import json
import pickle
from pathlib import Path

import glasswood as gw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from interpret import glassbox

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODELS = Path(__file__).parent / "models"
QUICK = {"outer_bags": 2, "max_rounds": 20, "learning_rate": 0.2, "n_jobs": 1}


def reopened(model, path):
    model.save(path)
    return gw.load(path)


@pytest.mark.parametrize("reopen", [reopened, lambda model, _: pickle.loads(pickle.dumps(model))])
def test_everything_survives_with_its_edits(homes, tmp_path, reopen):
    X = homes[0].with_columns(label=pl.Series(homes[1] > 11), offset=pl.col("area") / 100)
    params = {
        "interactions": [["area", "town"]],
        "monotone_constraints": {"area": 1},
        "early_stopping_rounds": None,
    }
    model = gw.ExplainableBoostingClassifier(**QUICK | params)
    model.fit(X, "label", init_score="offset", eval_set=[(X, "label")])
    model.term_scores_[2][-1], model.standard_deviations_[0][:] = np.nan, 0
    again = reopen(model, tmp_path / "model.json")
    assert type(again) is type(model) and again.get_params() == model.get_params()
    assert again.predict(X).dtype == bool and again.evals_result_ == model.evals_result_
    assert np.array_equal(again.predict_with_uncertainty(X), model.predict_with_uncertainty(X))
    for name in (
        "bins_",
        "term_scores_",
        "standard_deviations_",
        "bin_weights_",
        "best_iteration_",
    ):
        np.testing.assert_equal(getattr(again, name), getattr(model, name))


@pytest.mark.parametrize("name", ["version-1-ebm.json", "version-1-ebm.pickle"])
def test_models_of_every_format_version_open(name):
    path = MODELS / name
    model = gw.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
    expected = json.loads((MODELS / "version-1-ebm-expected.json").read_text())
    rows = pl.DataFrame(expected["rows"])
    assert model.predict(rows).tolist() == expected["labels"] and model.max_bins == 6
    assert model.predict_with_uncertainty(rows) == pytest.approx(
        np.array(expected["margins"]), rel=1e-12
    )


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("ebm/link", "logit", "3 intercepts do not suit"),
        ("ebm/features/0/levels", [], "do not suit its type"),
        ("ebm/features/0/levels/0/cuts", [2, 1], "ascending"),
        ("ebm/features/1/levels/0/categories/0", 4_000_000_000, "do not suit its type"),
        ("ebm/terms/0/features", [7], "no feature 7"),
        ("ebm/terms/2/features", [1, 1], "twice"),
        ("ebm/terms/0/scores", [1], "has 1 scores"),
        ("ebm/terms/0/weights", [1], "has 1 weights"),
        ("ebm/terms/0/spreads", [], "lacks some bags"),
        ("ebm/bags/0/weight", 0, "a bag lacks"),
        ("ebm", None, "one of boosted_trees and ebm"),
        ("attributes/estimator", "[1]", "estimator is damaged"),
    ],
)
def test_damage_is_named(tmp_path, path, value, message):
    document = place = json.loads((MODELS / "version-1-ebm.json").read_text())
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("/"))
    for key in parents:
        place = place[key]
    place[last] = value
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(gw.ModelFileError, match=message):
        gw.load(tmp_path / "model.json")


def test_a_loaded_model_refits_with_constraints_by_position(homes, tmp_path):
    model = gw.ExplainableBoostingRegressor(monotone_constraints={1: -1}, exclude={0}, **QUICK).fit(
        *homes
    )
    refitted = reopened(model, tmp_path / "model.json").fit(*homes)
    assert np.array_equal(refitted.predict(homes[0]), model.predict(homes[0]))


def test_a_booster_refuses_an_ebm():
    with pytest.raises(gw.ModelFileError, match="holds an EBM"):
        gw.Booster(model_file=MODELS / "version-1-ebm.json")


@pytest.fixture
def frames(homes):
    """With more kinds of column, and then with values that training did not see."""
    X = homes[0].to_pandas()
    X["rooms"], X["garden"] = (X["area"] // 40).astype(int), X["area"] % 2 == 0
    X["band"] = pd.Categorical(np.where(X["area"] > 99, "high", "low"), ["low", "high"], True)
    new = X[:200].copy()
    new.loc[:20, "town"], new.loc[10:30, "rooms"] = "Ely", 9
    return X, new


def imported(theirs, tmp_path, detail="all"):
    theirs.to_json(tmp_path / "theirs.json", detail=detail)
    return gw.load(tmp_path / "theirs.json")


@pytest.mark.parametrize("objective", ["rmse", "tweedie_deviance", "binary", "multiclass"])
def test_interpret_s_models_score_the_same(homes, frames, tmp_path, objective):
    (X, new), y = frames, homes[1]
    types = ["continuous", "continuous", "nominal", "nominal", "nominal", None]
    params = QUICK | {"feature_types": types, "interactions": [(0, 2), (3, 1), (2, 3, 4)]}
    if objective in ("binary", "multiclass"):
        labels = np.array(["a", "b", "c"])[
            np.digitize(y, [11] if objective == "binary" else [10, 12])
        ]
        theirs = glassbox.ExplainableBoostingClassifier(**params).fit(X, labels)
    else:
        theirs = glassbox.ExplainableBoostingRegressor(objective=objective, **params).fit(X, y)
    for ours in (imported(theirs, tmp_path), reopened(imported(theirs, tmp_path), tmp_path / "a")):
        assert type(ours).__name__ == type(theirs).__name__
        method = "predict_proba" if hasattr(theirs, "classes_") else "predict"
        assert getattr(ours, method)(new) == pytest.approx(getattr(theirs, method)(new), rel=1e-12)
        assert list(getattr(ours, "classes_", ())) == list(getattr(theirs, "classes_", ()))
        assert np.array_equal(ours.eval_terms(new), theirs.eval_terms(new))
        assert np.array_equal(ours.eval_terms(new.to_numpy()), theirs.eval_terms(new))
        assert ours.term_importances() == pytest.approx(theirs.term_importances())
        for name in (
            "feature_names_in_",
            "feature_types_in_",
            "bins_",
            "term_features_",
            "term_names_",
            "intercept_",
            "standard_deviations_",
        ):
            np.testing.assert_equal(getattr(ours, name), getattr(theirs, name))
    if objective != "multiclass":
        spread = theirs.predict_with_uncertainty(new)[:, 1]
        assert ours.predict_with_uncertainty(new)[:, 1] == pytest.approx(spread)
    margins = ours.predict(new, output_margin=True)
    for background in (None, X):
        why = ours.explain(new, background=background, interactions=True)
        assert why.interactions.sum((1, 2)) + why.base_values == pytest.approx(margins)
    assert ours.purify().predict(new, output_margin=True) == pytest.approx(margins)


def test_categories_that_interpret_spells_its_own_way(rng, tmp_path):
    codes = rng.integers(0, 3, 300)
    X = pd.DataFrame(
        {"flag": pd.Categorical(codes > 0), "mixed": np.array([1, "a", 2.0], object)[codes]}
    )
    theirs = glassbox.ExplainableBoostingRegressor(interactions=0, **QUICK).fit(X, codes)
    assert np.array_equal(imported(theirs, tmp_path).eval_terms(X), theirs.eval_terms(X))


def test_a_minimal_file_scores_and_says_what_it_lacks(matrix, tmp_path):
    theirs = glassbox.ExplainableBoostingRegressor(exclude=[4], **QUICK).fit(*matrix)
    theirs.term_scores_[0][0] = np.nan
    ours = imported(theirs, tmp_path, "minimal")
    assert ours.predict(pl.DataFrame(matrix[0])) == pytest.approx(
        theirs.predict(matrix[0]), nan_ok=True
    )
    with pytest.raises(gw.ParameterError, match="needs bin weights"):
        ours.term_importances()
    with pytest.raises(gw.ParameterError, match="needs the bags"):
        ours.predict_with_uncertainty(matrix[0])


def test_an_unknown_link_is_refused(matrix, tmp_path):
    theirs = glassbox.ExplainableBoostingRegressor(interactions=0, **QUICK).fit(*matrix)
    document = theirs.to_jsonable()
    document["ebm"]["outputs"][0]["link"] = "probit"
    (tmp_path / "theirs.json").write_text(json.dumps(document))
    with pytest.raises(gw.ModelFileError, match='link "probit" cannot be scored exactly'):
        gw.load(tmp_path / "theirs.json")


def test_we_fit_as_well_as_interpret(homes):
    X, y = homes[0].to_pandas(), homes[1]
    params = {"outer_bags": 4, "interactions": 1, "n_jobs": 1}
    theirs = glassbox.ExplainableBoostingRegressor(**params).fit(X[:700], y[:700])
    ours = gw.ExplainableBoostingRegressor(**params).fit(X[:700], y[:700])
    assert ours.term_names_ == theirs.term_names_
    assert np.std(ours.predict(X[700:]) - y[700:]) < 1.02 * np.std(
        theirs.predict(X[700:]) - y[700:]
    )
