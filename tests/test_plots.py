"""The numbers in each figure are the model's."""

import datetime as dt
import subprocess
import sys

import glasswood as gw
import numpy as np
import polars as pl
import pytest
from glasswood import plot


@pytest.fixture
def model(family, homes):
    return family.regressor().fit(*homes)


@pytest.fixture
def trees(homes):
    return gw.BoostedTreesRegressor(n_estimators=40, max_depth=3, gamma=2.5).fit(*homes)


@pytest.fixture
def glass(homes):
    return gw.ExplainableBoostingRegressor(outer_bags=3, max_rounds=200).fit(*homes)


def named(figure, name):
    return [trace for trace in figure.data if trace.name == name]


def test_learning_curves_mark_the_best_round(homes):
    X, y = homes
    evals = [(X[:900], y[:900]), (X[900:], y[900:])]
    model = gw.BoostedTreesRegressor(early_stopping_rounds=5, eval_metric=["mae", "rmse"])
    log = model.fit(*evals[0], eval_set=evals).evals_result()
    for source in (model, log):
        figure = plot.learning_curves(source)
        assert [list(trace.y) for trace in figure.data] == [
            scores for own in log.values() for scores in own.values()
        ]
        assert [trace.yaxis for trace in figure.data] == ["y", "y2"] * 2
        assert figure.layout.shapes[0].x0 == model.best_iteration < len(figure.data[0].y) - 1


def test_learning_curves_know_which_way_a_custom_score_goes():
    log = {"valid": {"roc_auc_score": [0.6, 0.9, 0.8]}}
    assert plot.learning_curves(log).layout.shapes[0].x0 == 1


def test_learning_curves_of_a_cross_validation_and_an_ebm(homes):
    X, y = homes
    table = gw.cv({"objective": "binary:logistic"}, gw.Dataset(X, y > 11), 30, metrics="auc")
    figure = plot.learning_curves(table)
    assert list(named(figure, "test")[0].y) == table["test-auc-mean"].tolist()
    assert list(figure.data[-2].y) == (table["test-auc-mean"] + table["test-auc-std"]).tolist()
    assert figure.layout.shapes[0].x0 == table["test-auc-mean"].argmax()
    glass = gw.ExplainableBoostingRegressor(max_rounds=30).fit(X, y, eval_set=[(X[:99], y[:99])])
    assert (
        list(plot.learning_curves(glass).data[0].y) == glass.evals_result_["validation_0"]["rmse"]
    )


def test_each_step_of_the_slider_has_that_rounds_fit_and_residuals(trees, homes):
    X, y = homes[0][:500], homes[1][:500]
    figure, has_age = plot.fit_by_round(trees, X, y, "age"), X["age"].is_not_null().to_numpy()
    rounds = [int(step.label) for step in figure.layout.sliders[0].steps]
    assert rounds[0] == 1 and rounds[-1] == 40
    assert list(named(figure, "fit")[0].x) == X["age"].drop_nulls().to_list()
    for count, frame in zip(rounds, figure.frames, strict=True):
        fit = trees.predict(X, iteration_range=(0, count))
        expected = [fit[has_age], fit[~has_age], (y - fit)[has_age], (y - fit)[~has_age]]
        assert [figure.data[at].name for at in frame.traces[:4]] == ["fit"] * 2 + ["residual"] * 2
        assert all(map(np.array_equal, (trace.y for trace in frame.data), expected, strict=False))


@pytest.mark.parametrize("round", [0, 7])
def test_split_gains_equal_brute_force(trees, homes, round):
    X, y = homes
    left = y - (trees.predict(X, iteration_range=(0, round)) if round else y.mean())

    def score(rows):
        return left[rows].sum() ** 2 / (rows.sum() + trees.get_xgb_params()["reg_lambda"])

    def gain(cut):
        sides = (X["age"].to_numpy() < cut, X["age"].to_numpy() >= cut)
        return max(score(side) + score(~side) for side in sides) - score(np.isfinite(y))

    curve, best, pruning = plot.split_gain(trees, X, y, "age", round=round).data
    assert len(curve.x) > 200
    assert curve.y == pytest.approx([gain(cut) for cut in curve.x], rel=1e-4, abs=1e-4)
    assert (best.x[0], best.y[0]) == (curve.x[np.argmax(curve.y)], max(curve.y))
    assert pruning.y == (2.5, 2.5)


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
def test_the_best_cut_is_the_one_that_the_tree_took(homes, rng, method):
    X, y, weight = homes[0].drop("town"), np.digitize(homes[1], [10, 12]), rng.uniform(0, 4, 1200)
    model = gw.BoostedTreesClassifier(n_estimators=4, tree_method=method, reg_alpha=1)
    root = model.fit(X, y, weight).trees_to_polars().filter(tree=11, depth=0).row(0, named=True)
    figure = plot.split_gain(model, X, y, root["feature"], round=3, output=2, sample_weight=weight)
    assert figure.data[1].x[0] == root["threshold"]
    assert figure.data[1].y[0] == pytest.approx(root["gain"], rel=1e-5)


def test_a_tree_has_its_nodes_and_its_missing_directions(trees):
    nodes = trees.trees_to_polars().filter(tree=2)
    figure = plot.tree(trees, 2)
    marks, notes = figure.data[1], figure.layout.annotations
    places = {
        int(row[0]): (x, y) for x, y, row in zip(marks.x, marks.y, marks.customdata, strict=True)
    }
    assert len(set(places.values())) == len(nodes)
    for node in nodes.iter_rows(named=True):
        box = next(n.text for n in notes if n.hovertext and (n.x, n.y) == places[node["node"]])
        if node["feature"] is None:
            assert f"{node['value']:+.4g}" in box
            continue
        assert node["feature"] in box
        assert all(name in box for name in node["categories"] or [f"{node['threshold']:.7g}"])
        yes = node["left"] if node["categories"] is None else node["right"]
        for child in (node["left"], node["right"]):
            at = (node["depth"], places[child][1])
            answer = next(n.text for n in notes if not n.hovertext and (n.x, n.y) == at)
            assert answer == ["no", "yes"][child == yes] + " or missing" * (
                child == node["missing"]
            )
    shallow = [note.text for note in plot.tree(trees, 2, max_depth=1).layout.annotations]
    assert sum(text.endswith(" leaves") for text in shallow) == 2


def as_dict(bars):
    return dict(zip(bars.y, bars.x, strict=True))


def test_importances(trees, glass, homes):
    for kind in ("weight", "gain", "cover"):
        bars = plot.importance(trees, kind).data[0]
        assert as_dict(bars) == trees.get_booster().get_score(importance_type=kind)
        assert list(bars.x) == sorted(bars.x, reverse=True)
    for model in (trees, glass):
        means = np.abs(model.explain(homes[0]).values).mean(axis=0)
        bars = plot.importance(model, "shap", X=homes[0]).data[0]
        assert as_dict(bars) == pytest.approx(dict(zip(homes[0].columns, means, strict=True)))
    strongest = sorted(zip(glass.term_importances(), glass.term_names_, strict=True))[:-3:-1]
    assert as_dict(plot.importance(glass, top=2).data[0]) == {n: v for v, n in strongest}


def test_a_waterfall_runs_from_the_base_value_to_the_prediction(model, homes):
    X = pl.DataFrame({"area": [150.0], "age": [None], "town": ["Bath"]})
    why = model.explain(pl.concat([homes[0], X], how="vertical_relaxed"))
    steps = plot.waterfall(why[-1]).data[0]
    labels = ["area = 150", "age = missing", "town = Bath"]
    assert as_dict(steps) == dict(zip(labels, why.values[-1], strict=True))
    assert steps.base == why.base_values[-1]
    short = plot.waterfall(why, -1, top=1)
    assert short.data[0].y[1] == "2 others"
    assert steps.base + sum(short.data[0].x) == pytest.approx(model.predict(X)[0])
    assert f"prediction {model.predict(X)[0]:.4g}" in short.layout.title.subtitle.text


def test_a_waterfall_of_terms_and_of_the_likeliest_class(homes):
    X, y = homes[0], np.array(["low", "mid", "top"])[np.digitize(homes[1], [10, 12])]
    glass = gw.ExplainableBoostingClassifier(outer_bags=2, max_rounds=50).fit(X, y)
    for row in range(6):
        figure, chances = (
            plot.waterfall(glass.explain_local(X, y), row),
            glass.predict_proba(X)[row],
        )
        assert sorted(figure.data[0].x) == sorted(glass.eval_terms(X)[row, :, chances.argmax()])
        expected = f"class {glass.predict(X)[row]} · probability {chances.max():.3g}"
        assert figure.layout.title.subtitle.text == expected


def test_a_beeswarm_has_each_value_on_its_features_line(model, homes):
    why = model.explain(homes[0][:400])
    figure = plot.beeswarm(why)
    x, lines = (np.concatenate([trace[axis] for trace in figure.data]) for axis in "xy")
    for line, name in enumerate(figure.layout.yaxis.ticktext):
        assert sorted(x[lines.round() == line]) == sorted(why.to_polars()[name])
    area = figure.data[1].y.round() == figure.layout.yaxis.ticktext.index("area")
    assert (
        np.diff(figure.data[1].marker.color[area][homes[0]["area"][:400].arg_sort()]) >= 0
    ).all()
    assert (
        "a sample of 50 of 400 rows" in plot.beeswarm(why, max_rows=50).layout.title.subtitle.text
    )


def test_dependence_puts_each_row_at_its_value(model, homes):
    X, why = homes[0], model.explain(homes[0])
    present, missing = plot.dependence(why, "age", color="area").data
    has_age = X["age"].is_not_null().to_numpy()
    assert np.array_equal(present.x, X["age"].drop_nulls())
    assert np.array_equal(present.y, why.values[has_age, 1])
    assert np.array_equal(present.marker.color, X["area"].filter(has_age))
    assert np.array_equal(missing.y, why.values[~has_age, 1])
    figure = plot.dependence(why, "town")
    towns = np.array(figure.layout.xaxis.ticktext)[figure.data[0].x.round().astype(int)]
    assert towns.tolist() == X["town"].fill_null("(missing)").to_list()


def test_effects_are_centred_means(trees, glass, homes):
    whys = {"trees": trees.explain(homes[0]), "glass": glass.explain(homes[0])}
    figure, towns = plot.effects(whys, "town"), homes[0]["town"].fill_null("(missing)").to_numpy()
    for name, why in whys.items():
        values = why.values[:, 2] - why.values[:, 2].mean()
        expected = [values[towns == town].mean() for town in figure.layout.xaxis.ticktext]
        assert named(figure, name)[0].y == pytest.approx(expected)
    few = homes[0].with_columns(pl.col("area") // 50 * 50)
    why = trees.explain(few)
    curve = plot.effects(why, "area").data[2]
    assert curve.y == pytest.approx([why.values[few["area"] == x, 0].mean() for x in curve.x])


def test_the_heatmap_of_interactions(model, homes):
    why = model.explain(homes[0][:200], interactions=True)
    cells = plot.interactions(why).data[0]
    order = [why.feature_names.index(name) for name in cells.x]
    expected = 2 * np.abs(why.interactions).mean(axis=0)[np.ix_(order, order)]
    np.fill_diagonal(expected, np.nan)
    assert cells.z == pytest.approx(expected, nan_ok=True)


def test_partial_dependence_is_the_mean_prediction(model, homes):
    X = homes[0][:99]

    def mean(**values):
        return model.predict(X.with_columns(**{k: pl.lit(v) for k, v in values.items()})).mean()

    curve = plot.partial_dependence(model, X, "area", points=5).data[0]
    assert curve.y == pytest.approx([mean(area=x) for x in curve.x])
    dots = plot.partial_dependence(model, X, "town").data[0]
    assert dots.x == pytest.approx([mean(town=town) for town in dots.y])
    cells = plot.partial_dependence(model, X, ["area", "town"], grid={"area": [40, 90]}).data[0]
    expected = [[mean(area=float(x), town=town) for x in cells.x] for town in cells.y]
    assert cells.z == pytest.approx(np.array(expected))


def test_calibration_and_residuals(family, homes, rng):
    X, y, weight = homes[0].select(pl.col("area") // 60), homes[1], rng.uniform(1, 5, 1200)
    model = family.classifier(**{} if family.is_trees else {"interactions": 0}).fit(X, y > 11)
    curve = plot.calibration(model, X, y > 11, sample_weight=weight).data[0]
    chances = model.predict_proba(X)[:, 1]
    for x, share in zip(curve.x[:2], curve.y, strict=False):
        rows = np.isclose(chances, x)
        assert share == pytest.approx(np.average(y[rows] > 11, weights=weight[rows]))
    model = family.regressor().fit(*homes)
    dots = plot.residuals(model, *homes).data[0]
    assert np.array_equal(dots.x, model.predict(homes[0]))
    assert np.array_equal(dots.y, y - dots.x)


def test_a_shape_is_exactly_the_terms_table(glass):
    glass.term_scores_[1][-1] = 7
    scores, spread, weights = (
        glass.term_scores_[1],
        glass.standard_deviations_[1],
        glass.bin_weights_[1],
    )
    figure = plot.shape(glass, "age")
    low, high, ends, steps, density, others = figure.data
    assert steps.line.shape == "hv" and np.array_equal(steps.x[1:-1], glass.bins_[1][0])
    assert np.array_equal(steps.y[:-1], scores[1:-1])
    assert np.array_equal(
        [low.y[:-1], high.y[:-1]], [(scores - spread)[1:-1], (scores + spread)[1:-1]]
    )
    assert (figure.layout.xaxis2.ticktext, list(ends.y)) == (("missing", "unknown"), [scores[0], 7])
    assert [density.y.sum(), *others.y] == pytest.approx([weights[1:-1].sum(), weights[0], 0])


def test_categories_and_pairs_are_exactly_their_tables(glass):
    bins = glass.bins_[2][0] | {"(missing)": 0, "(unknown)": -1}
    bars, density = plot.shape(glass.explain_global(), 2).data
    assert as_dict(bars) == {name: glass.term_scores_[2][at] for name, at in bins.items()}
    assert as_dict(density) == {name: glass.bin_weights_[2][at] for name, at in bins.items()}
    assert "the 2 commonest of 4" in plot.shape(glass, 2, top=2).layout.title.subtitle.text
    cells = plot.shape(glass, "area & town").data[0]
    assert np.array_equal(cells.z.T, glass.term_scores_[glass.term_names_.index("area & town")])
    assert cells.y == ("(missing)", "Avon", "Bath", "Cork", "Derry", "(unknown)")
    assert len(set(cells.x)) == cells.z.shape[1]


@pytest.mark.parametrize("count", [3, 9])
def test_each_class_has_its_shape(homes, count):
    X, y = homes[0], homes[1].round() % count
    glass = gw.ExplainableBoostingClassifier(outer_bags=2, max_rounds=20, interactions=0).fit(X, y)
    figure = plot.shape(glass, "area")
    steps = [trace for trace in figure.data if trace.type == "scatter" and trace.line.width == 2]
    assert np.array_equal([trace.y[:-1] for trace in steps], glass.term_scores_[0][1:-1].T)
    assert np.array_equal(plot.shape(glass, "area", output=2).data[3].y, steps[2].y)
    if count == 3:
        assert len({trace.line.color for trace in steps}) == 3
    else:
        shown = np.flatnonzero(figure.layout.updatemenus[0].buttons[5].args[0]["visible"])
        assert figure.data[shown[-1]] is steps[5] and len(shown) == 4


def test_dates_are_dates_and_long_tails_are_out_of_the_first_view(rng):
    days = pl.date_range(dt.date(2020, 1, 1), dt.date(2021, 12, 31), eager=True)
    X = pl.DataFrame({"day": days, "size": [1e9, *rng.random(len(days) - 1)]})
    glass = gw.ExplainableBoostingRegressor(max_rounds=9).fit(X, rng.random(len(X)))
    assert np.array_equal(plot.dependence(glass.explain(X), "day").data[0].x, days.to_numpy())
    assert plot.shape(glass, "day").data[3].x[0] == np.datetime64("2020-01-01")
    for figure in (plot.shape(glass, "size"), plot.dependence(glass.explain(X), "size")):
        assert figure.layout.xaxis.range[1] < 2 and "zoom out" in figure.layout.title.subtitle.text


@pytest.mark.parametrize(
    "column",
    [
        [None] * 4,
        [5.0] * 4,
        [-np.inf, 0, np.inf, None],
        [True, False, None, True],
        [dt.time(1), dt.time(5), None, dt.time(9)],
        [dt.timedelta(days) for days in (1, 2, 3, 900)],
        pl.Series(["1.5", "2", None, "3"]).cast(pl.Decimal(5, 1)),
        ["x" * 50 + "a" + "x" * 50, "x" * 50 + "b" + "x" * 50, "", None],
    ],
    ids=lambda column: str(column[0])[:9],
)
def test_awkward_columns_are_drawn_with_all_their_rows(family, column):
    X, y = pl.DataFrame({"x": column, "z": range(4)})[[0, 1, 2, 3] * 20], np.arange(80) % 4
    model = family.regressor().fit(X, y)
    why = model.explain(X)
    dots = plot.dependence(why, "x", color="x").data
    assert sorted(np.concatenate([trace.y for trace in dots])) == sorted(why.values[:, 0])
    figures = [plot.effects(why, "x"), plot.beeswarm(why), plot.waterfall(why[2])]
    if family.is_trees:
        figures += [plot.fit_by_round(model, X, y, "x"), plot.tree(model)]
    else:
        figures += [plot.shape(model, term) for term in model.term_names_]
    assert all(figure.to_json() for figure in figures)


def test_a_marker_is_drawn_as_missing(matrix):
    X, y = matrix
    marked = np.nan_to_num(X, nan=-999)
    why = gw.BoostedTreesRegressor(missing=-999, n_estimators=5).fit(marked, y).explain(marked)
    present, missing = plot.dependence(why, 0).data
    assert present.x.min() == 0 and np.array_equal(missing.y, why.values[np.isnan(X[:, 0]), 0])
    assert "f0 = missing" in plot.waterfall(why, np.isnan(X[:, 0]).argmax()).data[0].y


def test_close_values_far_from_zero_get_different_labels(rng):
    X = rng.normal(size=(200, 2)) * [100, 0.01] + [1.7e9, 100]
    trees = gw.BoostedTreesRegressor(n_estimators=1).fit(X, X[:, 0])
    cells = plot.partial_dependence(trees, X, [0, 1], points=9).data[0]
    assert all(np.diff([float(label) for label in axis]).min() > 0 for axis in (cells.x, cells.y))
    root = trees.trees_to_polars()["threshold_text"][0]
    assert root in plot.tree(trees).layout.annotations[-1].text


def test_mistakes_are_named(trees, glass, homes):
    why = trees.explain(homes[0])
    for call, message in [
        (lambda: plot.learning_curves(trees), "fit with eval_set"),
        (lambda: plot.tree(glass), "of boosted trees"),
        (lambda: plot.tree(trees, 40), "only 40 trees"),
        (lambda: plot.shape(trees, 0), "an EBM's terms"),
        (lambda: plot.shape(glass, "aera"), "aera"),
        (lambda: plot.split_gain(trees, *homes, "town"), "has no thresholds"),
        (lambda: plot.importance(trees, "shap"), "needs X"),
        (lambda: plot.importance(glass, "gain"), "an EBM has no 'gain'"),
        (lambda: plot.waterfall(why), "one row"),
        (lambda: plot.beeswarm(trees), "model.explain"),
        (lambda: plot.beeswarm(why[:0]), "no rows"),
        (lambda: plot.beeswarm(why, output=1), "drop output"),
        (lambda: plot.interactions(why), "interactions=True"),
    ]:
        with pytest.raises(gw.GlasswoodError, match=message):
            call()


def test_without_plotly_the_error_says_what_to_install():
    script = """
import sys; sys.modules["plotly"] = None
import glasswood as gw
gw.plot.importance(gw.train({}, gw.Dataset([[0], [1]], [0, 1])))
"""
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "ImportError: plots need Plotly: run `pip install plotly`" in errors
