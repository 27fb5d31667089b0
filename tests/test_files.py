"""Saving, loading and pickling."""

import copy
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import glasswood as gw
import numpy as np
import polars as pl
import pytest
from glasswood import xgb

MODELS = Path(__file__).parent / "models"
NAMES = ['a,b ["c"]', "^地域$", ""]


@pytest.fixture
def frame(loans):
    X = loans.drop("defaulted").with_columns(pl.col("income").fill_null(np.inf))
    X.columns = NAMES
    return X


@pytest.fixture
def model(frame, loans):
    y = loans["defaulted"]
    model = xgb.XGBClassifier(max_depth=np.int64(3), early_stopping_rounds=3, eval_metric=["auc"])
    return model.fit(frame[:999], y[:999], eval_set=[(frame[999:], y[999:])], verbose=False)


def test_an_estimator_comes_back_whole(model, frame, tmp_path):
    model.save(tmp_path / "model.json")
    adopted = xgb.XGBClassifier()
    adopted.load_model(tmp_path / "model.json")
    copies = [gw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)), adopted]
    for other in [*copies, copy.deepcopy(model)]:
        assert type(other) is xgb.XGBClassifier
        assert other.get_params() == model.get_params()
        assert other.feature_names_in_.tolist() == NAMES
        assert other.evals_result() == model.evals_result()
        assert other.get_booster()._forest.to_json() == model.get_booster()._forest.to_json()
        assert np.array_equal(other.predict(frame), model.predict(frame))
    with pytest.raises(gw.ModelFileError, match="holds a XGBClassifier"):
        xgb.XGBRegressor().load_model(tmp_path / "model.json")


def test_a_booster_comes_back_as_a_booster(model, frame, tmp_path):
    booster = model.get_booster()
    booster.save(str(tmp_path / "model.json"))
    for other in (gw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(booster))):
        assert type(other) is gw.Booster
        assert (other.best_iteration, other.best_score) == (model.best_iteration, model.best_score)
        assert np.array_equal(other.predict(frame), model.predict_proba(frame)[:, 1])


def test_infinite_thresholds_survive():
    X = [[-np.inf], [0], [np.inf], [np.nan]]
    booster = gw.train({"lambda": 0}, gw.Dataset(X, [0, 1, 5, 50]))
    assert b'"inf"' in booster._forest.to_json() and b'"-inf"' in booster._forest.to_json()
    assert np.array_equal(
        gw.Booster(model_file=booster._forest.to_json()).predict(X), booster.predict(X)
    )


@pytest.mark.parametrize("name", ["version-1.json", "version-1.pickle"])
def test_models_of_every_format_version_open(name):
    path = MODELS / name
    model = gw.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
    expected = json.loads((MODELS / "version-1-expected.json").read_text())
    rows = pl.DataFrame(expected["rows"])
    assert model.predict(rows).tolist() == expected["labels"]
    assert model.predict_proba(rows) == pytest.approx(
        np.array(expected["probabilities"]), rel=1e-12
    )
    assert (model.max_depth, model.best_iteration) == (2, 2)


def test_a_file_with_packed_lists_and_shared_sets_opens():
    expected = json.loads((MODELS / "version-1-packed-expected.json").read_text())
    predictions = gw.load(MODELS / "version-1-packed.json").predict(pl.DataFrame(expected["rows"]))
    assert predictions == pytest.approx(expected["predictions"], rel=1e-12)


def test_a_large_file_comes_back_whole_and_names_its_first_fault(rng):
    X = rng.normal(size=(3000, 4))
    raw = gw.train({"max_depth": 8}, gw.Dataset(X, rng.normal(size=3000)), 60)._forest.to_json()
    assert len(raw) > 2**18 and gw.Booster(model_file=raw)._forest.to_json() == raw
    document = json.loads(raw)
    for tree in document["boosted_trees"]["trees"][29:]:
        tree["cover"] = tree["cover"][:-1]
    with pytest.raises(gw.ModelFileError, match="tree 29: a packed list is damaged"):
        gw.Booster(model_file=json.dumps(document).encode())


def test_any_names_are_kept(family, frame, loans, tmp_path):
    model = family.classifier().fit(frame, loans["defaulted"])
    model.save(tmp_path / "model.json")
    loaded = gw.load(tmp_path / "model.json")
    assert list(loaded.feature_names_in_) == NAMES
    assert np.array_equal(
        loaded.predict_proba(frame.lazy().select(pl.nth(2, 1, 0))), model.predict_proba(frame)
    )


def test_a_file_that_an_editor_saved(family, frame, loans, tmp_path):
    raw = family.saved(family.classifier().fit(frame, loans["defaulted"]))
    text = json.dumps(json.loads(raw), indent="\t", sort_keys=True)
    (tmp_path / "model.json").write_text(text + "\n", encoding="utf-8-sig", newline="\r\n")
    assert family.saved(gw.load(tmp_path / "model.json")) == raw


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("version", 2, "format version is 2"),
        ("format", None, "not a Glasswood model"),
        ("schema/names", ["a"], "1 names for 2 features"),
        ("schema/kinds/1/categorical", ["b", "a"], "out of order"),
        ("boosted_trees/intercepts", [], "0 intercepts"),
        ("boosted_trees/transform", "magic", "magic"),
        ("boosted_trees/trees/0/left/1", 1, "tree 0: node 1 .* cycle"),
        ("boosted_trees/trees/0/left/1", 2**31, "child out of range"),
        ("boosted_trees/trees/0/left/1", 2.5, "not a whole number"),
        ("boosted_trees/trees/0/gain", "f8:AAAA", "tree 0: a packed list is damaged"),
        ("boosted_trees/trees/0/left/2", 3, "shares a child"),
        ("boosted_trees/trees/0/feature/0", 3, "feature out of range"),
        ("boosted_trees/trees/0/rule/0", "nan", "rule that does not suit|names a set"),
        ("boosted_trees/trees/0/rule/0", 10_000, "names a set"),
        ("boosted_trees/trees/0/rule/0", -1, "names a set"),
        ("boosted_trees/trees/0/missing_goes_left/0", 2, "must be 0 or 1"),
        ("boosted_trees/sets/0/categories", [99], "categories out of range"),
        ("boosted_trees/sets/0/feature", 0, "names a set that its feature does not have"),
        ("boosted_trees/trees/0/value", [], "differ in length"),
        ("attributes/estimator", '{"class": "os.system"}', "estimator is damaged"),
    ],
)
def test_a_damaged_file_names_its_fault(tmp_path, path, value, message):
    document = place = json.loads((MODELS / "version-1.json").read_text())
    *parents, last = [int(key) if key.isdigit() else key for key in path.split("/")]
    for key in parents:
        place = place[key]
    place[last] = value
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(gw.ModelFileError, match=message):
        gw.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    "damage",
    [
        {"classes": {"dtype": "V1000000000", "values": ["a", "b"]}},
        {"classes": {"dtype": "f8,(", "values": [0, 1]}},
        {"classes": {"dtype": "<i8", "values": []}},
        {"classes": {"dtype": "<i8", "values": [10**30, 1]}},
        {"params": {"n_jobs": "a"}},
        ("estimator", "[" * 100_000),
        ("renamed_columns", '{"a": 1}'),
        ("targets", "{"),
    ],
    ids=lambda damage: str(damage)[:50],
)
def test_damage_to_what_python_reads_is_found_on_loading(family, loans, tmp_path, damage):
    document = json.loads(family.saved(family.classifier().fit(loans, "defaulted")))
    if isinstance(damage, dict):
        damage = "estimator", json.dumps(json.loads(document["attributes"]["estimator"]) | damage)
    document["attributes"].update([damage])
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(gw.ModelFileError, match="estimator is damaged"):
        gw.load(tmp_path / "model.json")


def test_a_file_cut_short_or_absent(family, homes, tmp_path):
    raw = family.saved(family.regressor().fit(*homes))
    for length in range(0, len(raw), len(raw) // 60):
        (tmp_path / "model.json").write_bytes(raw[:length])
        with pytest.raises(gw.ModelFileError, match="cut short"):
            gw.load(tmp_path / "model.json")
    with pytest.raises(FileNotFoundError, match=r"absent\.json"):
        gw.load(tmp_path / "absent.json")


@pytest.mark.skipif(os.name != "posix", reason="uses a POSIX resource limit")
@pytest.mark.parametrize("is_crash", [False, True], ids=["full disk", "crash"])
def test_a_failed_save_leaves_the_old_file(family, homes, tmp_path, is_crash):
    family.regressor().fit(*homes).save(tmp_path / "new.json")
    (tmp_path / "old.json").write_text("precious")
    script = f"""
import resource, signal, glasswood
model = glasswood.load("new.json")
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {is_crash} else signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
model.save("old.json")
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode < 0 if is_crash else "OSError" in run.stderr
    assert (tmp_path / "old.json").read_text() == "precious"
    assert is_crash or {path.name for path in tmp_path.iterdir()} == {"new.json", "old.json"}


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX links and permissions")
def test_saving_keeps_links_and_permissions(model, tmp_path):
    target, link = tmp_path / "model.json", tmp_path / "latest.json"
    target.touch(0o640)
    link.symlink_to(target)
    model.save(link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    assert gw.load(target).best_iteration == model.best_iteration
