"""Prediction intervals of both families."""

import pickle

import glasswood as gw
import numpy as np
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError


def draw(rng, rows):
    """Skewed noise that grows tenfold with the signal."""
    x = rng.uniform(1, 10, rows)
    noise = x * (rng.exponential(size=rows) - 1) / 2
    return pl.DataFrame({"x": x, "other": rng.normal(size=rows), "y": 3 * x + noise})


def holds(bounds, y):
    return (bounds[..., 0] <= np.asarray(y)) & (np.asarray(y) <= bounds[..., 1])


@pytest.fixture
def model(family, rng):
    return family.regressor().fit(draw(rng, 1500), "y")


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_coverage_holds_overall_on_each_side_and_where_noise_differs(model, rng, coverage):
    new = draw(rng, 40_000)
    bounds = model.calibrate(draw(rng, 30_000), "y").predict_interval(new, coverage)
    assert holds(bounds, new["y"]).mean() == pytest.approx(coverage, abs=0.012)
    assert (new["y"].to_numpy() < bounds[:, 0]).mean() == pytest.approx(
        (1 - coverage) / 2, abs=0.01
    )
    quiet, loud, widths = (new["x"] < 3).to_numpy(), (new["x"] > 8).to_numpy(), np.diff(bounds)
    for rows in (quiet, loud):
        assert holds(bounds, new["y"])[rows].mean() == pytest.approx(coverage, abs=0.04)
    assert widths[loud].mean() > 2 * widths[quiet].mean()


def test_coverage_is_exact_on_average_with_few_rows(model, rng):
    shares = []
    for new in (draw(rng, 200) for _ in range(300)):
        shares.append(
            holds(model.calibrate(draw(rng, 19), "y").predict_interval(new), new["y"]).mean()
        )
    assert np.mean(shares) == pytest.approx(0.9, abs=0.012)
    with pytest.raises(gw.ParameterError, match="takes 39 calibration rows, but there are 19"):
        model.predict_interval(new, 0.95)


def test_counts_with_an_offset(family, rng):
    frame = pl.DataFrame({"x": rng.normal(size=9000), "offset": rng.uniform(-1, 3, 9000)})
    frame = frame.with_columns(y=rng.poisson(np.exp(frame["x"] / 2 + frame["offset"])))
    model = family.regressor(objective="count:poisson").fit(frame[:3000], "y", base_margin="offset")
    bounds = model.calibrate(frame[3000:6000], "y").predict_interval(frame[6000:])
    assert bounds.min() == 0
    assert holds(bounds, frame["y"][6000:]).mean() == pytest.approx(0.9, abs=0.03)


def test_each_target_has_its_own(family, rng):
    first, second, new = (draw(rng, 2000).with_columns(z=-100 * pl.col("y")) for _ in range(3))
    model = family.regressor().fit(first, ["y", "z"]).calibrate(second, ["z", "y"])
    bounds = model.predict_interval(new)
    assert holds(bounds, new.select("y", "z")).mean(0) == pytest.approx([0.9, 0.9], abs=0.03)
    assert model.predict_interval(new[:0]).shape == (0, 2, 2)


def test_a_calibration_is_saved_and_ends_with_its_model(model, family, rng, tmp_path):
    new = draw(rng, 900)
    expected = model.calibrate(draw(rng, 900), "y").predict_interval(new)
    model.save(tmp_path / "model.json")
    for copy in (gw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_interval(new), expected)
    if not family.is_trees:
        model.term_scores_[0] *= 2
        with pytest.raises(gw.ParameterError, match="changed since"):
            model.predict_interval(new)
    with pytest.raises(NotFittedError, match="calibrate"):
        model.fit(new, "y").predict_interval(new)


def test_other_rows_with_the_same_few_labels_are_no_mistake(family, rng):
    (first, second), y = rng.normal(size=(2, 100, 2)), np.arange(100) % 2
    assert family.regressor().fit(first, y).calibrate(second, y).predict_interval(first).shape == (
        100,
        2,
    )


def test_mistakes_are_named(family, rng):
    fitted, other = draw(rng, 300), draw(rng, 300)
    model = family.regressor().fit(fitted, "y")
    with pytest.raises(gw.DataError, match="training labels"):
        model.calibrate(fitted.reverse(), "y")
    with pytest.raises(gw.DataError, match="row 2 has the label NaN"):
        model.calibrate(other, other["y"].clone().scatter(2, None))
    with pytest.raises(gw.DataError, match="shape"):
        model.calibrate(other, other["y"][1:])
    for coverage in (90, 0, 1, np.nan, "0.9"):
        with pytest.raises(gw.ParameterError, match="coverage must be"):
            model.calibrate(other, "y").predict_interval(other, coverage)
    quantiles = family.regressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9])
    with pytest.raises(gw.ParameterError, match="quantiles"):
        quantiles.fit(fitted, "y").calibrate(other, "y")
