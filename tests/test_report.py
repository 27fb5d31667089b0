"""The report and `show`: what they say, and how they behave in a browser."""

import json
import re
import shutil
import sys
import types
import webbrowser

import glasswood as gw
import numpy as np
import polars as pl
import pytest
import scipy.sparse
from glasswood import plot
from sklearn import metrics

MARKUP = [
    "<b>bold</b>",
    "</script><img src=x onerror=a()>",
    '<a href="x">"&amp;</a>',
    "$x^2$ %{y}",
]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A tab that may load nothing but its own file, and may log no error."""
    tab, faults = browser.new_page(offline=True), []
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    tab.on("pageerror", faults.append)
    tab.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
    yield tab
    tab.close()
    assert faults == []


@pytest.fixture
def both(loans):
    models = (
        gw.BoostedTreesClassifier(),
        gw.ExplainableBoostingClassifier(outer_bags=2, max_rounds=99),
    )
    return [model.fit(loans[:1000], "defaulted") for model in models]


def body(path):
    return path.read_text("utf-8").partition("<script>")[0]


def table(path):
    rows = re.findall("<tr><th>([^<]+)</th>(.*?)</tr>", body(path))
    return {name: [float(x) for x in re.findall("<td>(.*?)</td>", cells)] for name, cells in rows}


def test_it_says_what_the_glass_box_gives_up(both, loans, tmp_path):
    test, weight = loans[1000:], loans["age"][1000:].to_numpy()
    path = gw.report(both, test.lazy(), "defaulted", tmp_path / "a.html", sample_weight=weight)
    y, chances = test["defaulted"] == "yes", [model.predict_proba(test)[:, 1] for model in both]
    for name, judge in [("Log loss", metrics.log_loss), ("AUC", metrics.roc_auc_score)]:
        expected = [judge(y, each, sample_weight=weight) for each in chances]
        assert table(path)[name] == pytest.approx(expected, abs=1e-4)
    trees, glass = (metrics.log_loss(y, each, sample_weight=weight) for each in chances)
    verdict = f"gives up {'some' if glass > trees else 'no'} accuracy.*{abs(glass / trees - 1):.1%}"
    assert re.search(verdict, body(path)) and "sample" not in body(path)


def test_in_a_browser_it_switches_feature_and_row(both, loans, tmp_path, page):
    page.goto(gw.report(both, loans, "defaulted", path=tmp_path / "a.html").as_uri())
    assert page.locator(".js-plotly-plot").count() == page.locator(".figure").count() == 5

    def drawn(name, field):
        script = f"plot => plot._fullData.map(trace => Array.from(trace.{field} ?? []))"
        return page.locator(f"#{name} + .figure").evaluate(script)

    page.select_option("#features", label="age")
    assert page.locator("#features + .figure .gtitle").text_content() == "Effect of age"
    assert page.locator("#features + .figure .legendtext").all_text_contents() == [
        "Boosted trees",
        "EBM",
    ]
    term = page.locator("#features optgroup[label='Terms of EBM'] option[title=age]")
    page.select_option("#features", term.get_attribute("value"))
    assert drawn("features", "y")[3][:-1] == both[1].term_scores_[2][1:-1].tolist()
    for at in (1, 3):
        page.select_option("#rows", index=at)
        row = int(page.locator("#rows option").nth(at).text_content().split()[1].rstrip(":"))
        assert sorted(drawn("rows", "x")[0]) == sorted(both[0].explain(loans[row]).values[0])


def test_markup_stays_text_in_the_page_and_in_every_figure(rng, tmp_path, page, monkeypatch):
    X = pl.DataFrame({name: rng.choice(MARKUP, 400) for name in MARKUP[:3]})
    X = X.with_columns(pl.Series(MARKUP[3], rng.random(400)))
    y = np.where(X[:, 3] > 0.8, MARKUP[0], X[:, 1].to_numpy())
    trees = gw.BoostedTreesClassifier(n_estimators=3).fit(X, y)
    glass = gw.ExplainableBoostingClassifier(outer_bags=2, max_rounds=30).fit(X, y)
    why = trees.explain(X, interactions=True)

    def texts():
        assert not page.locator("img, svg a[*|href], body > b, p b, td b, th b").count()
        return "\n".join(page.locator("h1, p, option, svg text").all_text_contents())

    models = {MARKUP[1]: trees, MARKUP[2]: glass}
    page.goto(gw.report(models, X, y, tmp_path / "a.html", title=MARKUP[1]).as_uri())
    assert page.title() == MARKUP[1]
    for at in range(page.locator("#features option").count()):
        page.select_option("#features", index=at)
        name = page.locator("#features option").nth(at).text_content()
        assert name[:30] in page.locator("#features + .figure .gtitle").text_content()
    assert all(name in texts() for name in MARKUP)
    monkeypatch.setattr(webbrowser, "open", lambda url: True)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    figures = [
        plot.tree(trees, 3),
        plot.beeswarm(why),
        plot.waterfall(why[0]),
        plot.interactions(why),
        plot.dependence(why, MARKUP[0], color=MARKUP[1]),
        plot.partial_dependence(trees, X, MARKUP[:2]),
        plot.fit_by_round(trees, X, y, MARKUP[0]),
        plot.learning_curves({MARKUP[0]: {MARKUP[2]: [2, 1]}}),
    ]
    page.goto(gw.show(figures[0]).as_uri())
    for figure in figures:
        script = "figure => Plotly.newPlot(document.querySelector('.figure'), figure).then(() => 0)"
        page.evaluate(script, json.loads(figure.to_json()))
        assert MARKUP[0] in texts()


def test_a_large_report_is_small_and_says_where_it_sampled(rng, tmp_path):
    X = rng.normal(size=(300_000, 50)).astype(np.float32)
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2], np.linspace(-2, 2, 7))
    model = gw.ExplainableBoostingClassifier(outer_bags=2, max_rounds=2, interactions=0)
    path = gw.report(model.fit(X[:3000], y[:3000]), X, y, tmp_path / "a.html")
    assert path.stat().st_size < 10**7
    assert table(path)["Accuracy"] == pytest.approx([model.score(X, y)], abs=1e-4)
    for note in (
        "On all 300,000 rows",
        "a sample of 3,000 of 300,000 rows",
        "most important of 50",
    ):
        assert note in body(path)


def test_other_kinds_of_model(family, homes, tmp_path):
    X, y, path = homes[0], homes[1], tmp_path / "a.html"
    frame = X.with_columns(y=y.round(), offset=pl.col("area").log())
    model = family.regressor(objective="count:poisson").fit(frame, "y", base_margin="offset")
    expected = metrics.mean_poisson_deviance(frame["y"], model.predict(frame))
    assert table(gw.report(model, frame, "y", path))["Poisson deviance"] == pytest.approx(
        [expected], rel=1e-3
    )
    model = family.regressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]).fit(X, y)
    share = table(gw.report(model, X, y, path))["Share at or below quantile 0.9"]
    assert share == pytest.approx([(y <= model.predict(X)[:, 1]).mean()], abs=1e-4)
    losses = [
        metrics.mean_pinball_loss(y, own, alpha=alpha)
        for alpha, own in zip((0.1, 0.9), model.predict(X).T, strict=True)
    ]
    assert table(path)["Pinball loss"] == pytest.approx([np.mean(losses)], rel=1e-3)
    assert plot.calibration(model, X, y, output=1).data[1].y == (0.9, 0.9)
    model = family.regressor(objective="survival:aft").fit(X, np.column_stack([y, y]))
    order = np.sign(np.subtract.outer(model.predict(X), model.predict(X)))[y[:, None] > y]
    found = table(gw.report(model, X, np.column_stack([y, y]), path))
    assert found == {"Concordance": pytest.approx([(1 + order.mean()) / 2], abs=1e-4)}
    sparse, targets = scipy.sparse.csr_array(X[:, :1].to_numpy()), np.column_stack([y, -2 * y])
    model = family.regressor().fit(sparse, targets)
    found = table(gw.report(model, sparse, targets, path))["R², output 1"]
    assert found == pytest.approx([metrics.r2_score(-2 * y, model.predict(sparse)[:, 1])], abs=1e-4)
    with pytest.raises(gw.DataError, match="the model needs 2"):
        gw.report(model, sparse, y, path)


def test_a_ranker_and_a_booster(homes, tmp_path):
    frame, path = (
        homes[0].with_columns(y=np.digitize(homes[1], [10, 12]), q=pl.row_index() // 40),
        tmp_path / "a.html",
    )
    ranker = gw.BoostedTreesRanker(n_estimators=1, max_depth=1, eval_metric="ndcg@10").fit(
        frame, "y", qid="q"
    )
    found = table(gw.report(ranker, frame, "y", path))["NDCG@10"]
    assert found == pytest.approx([ranker.score(frame, "y")], abs=1e-4)
    data = gw.Dataset(frame, "y")
    booster = gw.train({"objective": "multi:softmax"}, data, 2)
    found = table(gw.report(booster, data, path=path))["Accuracy"]
    assert found == pytest.approx([(booster.predict(data) == data.get_label()).mean()], abs=1e-4)


def test_effects_overlay_by_position_without_names_but_never_across_scales(matrix, tmp_path):
    X, y = matrix[0][:, :2], np.exp(matrix[1])
    glass = gw.ExplainableBoostingRegressor(max_rounds=9, interactions=0).fit(X, y)
    for objective, expected in [
        ("reg:squarederror", ["f0", "f1"]),
        ("reg:gamma", [f"f{at} ({name})" for at in (0, 1) for name in ("Boosted trees", "EBM")]),
    ]:
        trees = gw.BoostedTreesRegressor(objective=objective).fit(X, y)
        text = body(gw.report([trees, glass], X, y, tmp_path / "a.html"))
        assert sorted(re.findall(r">(f\d.*?)</option>", text)) == expected


def test_a_shown_slider_moves_and_nothing_offers_an_upload(homes, tmp_path, monkeypatch, page):
    monkeypatch.setattr(webbrowser, "open", lambda url: True)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    X, y = homes[0][:99], homes[1][:99]
    trees = gw.BoostedTreesRegressor(n_estimators=5).fit(X, y)
    page.goto(gw.show(plot.fit_by_round(trees, X, y, "area")).as_uri())
    rail = page.locator(".slider-rail-touch-rect")
    rail.click(position={"x": rail.bounding_box()["width"] - 2, "y": 5})
    script = "fit => document.querySelector('.figure')._fullData[2].y[0] == fit"
    page.wait_for_function(script, arg=float(trees.predict(X)[0]), timeout=5000)
    buttons = page.locator(".modebar-btn").evaluate_all("all => all.map(one => one.dataset.title)")
    assert buttons and not any(re.search("share|cloud|studio", title, re.I) for title in buttons)


def test_a_failed_report_leaves_the_old_file(both, loans, tmp_path):
    (path := tmp_path / "a.html").write_text("precious")
    regressor = gw.BoostedTreesRegressor(n_estimators=1).fit(loans, "age")
    cox = gw.BoostedTreesRegressor(objective="survival:cox").fit(loans, "age")
    for models, X, y, message in [
        (both, loans, None, "needs labels"),
        (both, loans[:0], "defaulted", "0 rows"),
        (both, loans, ["maybe"] * len(loans), "not among the training labels"),
        (regressor, loans, "income", "is NaN or null"),
        ("model.json", loans, "defaulted", "fitted Glasswood model"),
        ([regressor, cox], loans, "age", "must predict the same thing"),
        (both * 2, loans, "defaulted", "1 to 3 models"),
    ]:
        with pytest.raises(gw.GlasswoodError, match=message):
            gw.report(models, X, y, path)
    assert path.read_text() == "precious"


def test_a_script_shows_explanations_from_a_file(both, loans, tmp_path, monkeypatch, page):
    opened, glass = [], both[1]
    monkeypatch.setattr(webbrowser, "open", lambda url: opened.append(url) or True)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert gw.show(glass.explain_global()).as_uri() == opened[0]
    page.goto(opened[0])
    assert set(page.locator("option").all_text_contents()) == {"Importance", *glass.term_names_}
    page.select_option("select", label="region")
    assert "(unknown)" in page.locator(".ytick").all_text_contents()
    page.goto(gw.show(glass.explain_local(loans, "defaulted"), 0).as_uri())
    assert f"age = {loans['age'][0]}" in page.locator(".ytick").all_text_contents()


def test_a_notebook_gets_them_inline(both, loans, monkeypatch, page):
    shown, shell = [], types.SimpleNamespace(kernel=None)
    notebook = types.SimpleNamespace(
        get_ipython=lambda: shell, display=lambda what, **_: shown.append(what)
    )
    monkeypatch.setitem(sys.modules, "IPython", notebook)
    monkeypatch.setitem(sys.modules, "IPython.display", notebook)
    assert gw.show(both[1].explain_global()) is gw.show(both[1].explain_local(loans), 0) is None
    assert sorted(shown[1].data[0].x) == sorted(both[1].eval_terms(loans)[0])
    page.set_content(shown[0]["text/html"])
    assert page.frame_locator("iframe").locator(".gtitle").text_content() == "Importance of terms"


def test_one_quantile_of_several_targets(matrix, tmp_path):
    X, Y = matrix[0], np.c_[matrix[1], -matrix[1]]
    model = gw.BoostedTreesRegressor(
        objective="reg:quantileerror", quantile_alpha=0.9, n_estimators=5
    ).fit(X, Y)
    gw.report(model, X, Y, path=tmp_path / "report.html")
    assert "quantile 0.9, output 1" in (tmp_path / "report.html").read_text()
