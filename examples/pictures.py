"""Draws the pictures of docs/how-it-works.md from real fits, and photographs them into a folder."""

import shutil
import sys
import tempfile
from pathlib import Path

import glasswood as gw
import numpy as np
import polars as pl
from glasswood.plot._style import BLUE, DOTTED, GREY, INK, MUTED, RED, dots, figure, line
from playwright.sync_api import sync_playwright

GRID = np.linspace(0, 10, 1000)


def wave(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, rows)
    return x, np.sin(x) + x / 4 + rng.normal(0, 0.4, rows)


def fit(x, y, rounds, **params):
    return gw.train(params, gw.Dataset(x[:, None], y), rounds)


def rmse(model, x, y):
    return np.sqrt(np.mean((model.predict(x[:, None]) - y) ** 2))


def panels(title, note, rows, columns, height, **options):
    picture = figure([], title, [note], height=height, margin={"t": 110})
    return picture.set_subplots(rows, columns, **options).update_annotations(font_size=13)


def label(picture, x, y, text, colour, **options):
    picture.add_annotation(x=x, y=y, text=text, font_color=colour, showarrow=False, **options)


def depth():
    (x, y), unseen = wave(150, seed=0), wave(5000, seed=1)
    trees = {d: fit(x, y, 1, max_depth=d, eta=1, reg_lambda=0) for d in range(1, 13)}
    tested = {d: rmse(tree, *unseen) for d, tree in trees.items()}
    shown = (1, min(tested, key=tested.get), 12)
    picture = panels(
        "Depth against overfitting",
        f"one tree on {len(x)} noisy rows",
        rows=2,
        columns=3,
        height=540,
        specs=[[{}, {}, {}], [{"colspan": 3}, None, None]],
        subplot_titles=[f"depth {d}" for d in shown],
        shared_yaxes=True,
        horizontal_spacing=0.03,
        vertical_spacing=0.13,
    )
    for column, d in enumerate(shown, 1):
        curve = line(GRID, trees[d].predict(GRID[:, None]), BLUE)
        picture.add_traces([dots(x, y, GREY, marker={"opacity": 1}), curve], 1, column)
    trained = [rmse(tree, x, y) for tree in trees.values()]
    for name, errors, colour in [("training", trained, BLUE), ("new", [*tested.values()], RED)]:
        picture.add_trace(line(list(trees), errors, colour, mode="lines+markers"), 2, 1)
        label(picture, 11, errors[10], f"{name} rows", colour, yshift=16, row=2, col=1)
    picture.update_xaxes(title="max_depth", dtick=1, row=2)
    return picture.update_yaxes(title="RMSE", rangemode="tozero", row=2)


def residuals():
    x, y = wave(300, seed=0)
    booster = fit(x, y, 40, max_depth=2, eta=0.3)
    stages = {"1 round": booster[:1], "5 rounds": booster[:5], "40 rounds": booster}
    picture = panels(
        "Each tree fits what the others leave",
        "trees of depth 2, at a learning rate of 0.3 · the noise has a deviation of 0.4",
        rows=2,
        columns=3,
        height=480,
        subplot_titles=[*stages, *(f"RMSE {rmse(model, x, y):.2f}" for model in stages.values())],
        shared_xaxes=True,
        shared_yaxes=True,
        horizontal_spacing=0.03,
        vertical_spacing=0.12,
    )
    for column, model in enumerate(stages.values(), 1):
        curve = line(GRID, model.predict(GRID[:, None]), BLUE)
        picture.add_traces([dots(x, y, GREY, 4, marker={"opacity": 1}), curve], 1, column)
        picture.add_trace(dots(x, y - model.predict(x[:, None]), RED, 4), 2, column)
    picture.update_yaxes(title="label and fit", row=1, col=1)
    return picture.update_yaxes(title="residual", row=2, col=1)


def step():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 200)
    y = rng.random(len(x)) < np.where(x < 5, 0.15, 0.85)
    stump = fit(x, y, 1, objective="binary:logistic", base_score=0.5, max_depth=1, eta=1)
    margins = stump.predict(x[:, None], output_margin=True)
    weight, labels = margins.max(), y[margins == margins.max()]
    G, H = np.sum(0.5 - labels), len(labels) / 4

    def loss(w):
        return len(labels) * np.logaddexp(0, w) - labels.sum() * w + w**2 / 2

    def parabola(w):
        return loss(0) + G * w + (H + 1) * w**2 / 2

    w = np.linspace(-0.4, 3.2, 200)
    traces = [
        line(w, loss(w), BLUE, name="log loss and penalty"),
        line(w, parabola(w), RED, name="parabola from G and H", line={"dash": "dash"}),
        dots([0, weight], [loss(0), parabola(weight)], INK, 9, marker={"opacity": 1}),
    ]
    traces[-1]["showlegend"] = False
    picture = figure(
        traces,
        "The second-order step",
        [f"one leaf of {len(labels)} rows: G = {G:g}, H = {H:g}, λ = 1"],
        xaxis={"title": {"text": "leaf weight"}},
        yaxis={"title": {"text": "loss of the leaf's rows"}},
        height=400,
        showlegend=True,
    )
    label(picture, 0, loss(0), "before the tree", INK, xanchor="left", xshift=10)
    label(picture, weight, parabola(weight), f"the fitted weight, {weight:.2f}", INK, yshift=18)
    return picture


def gain():
    x, y = wave(300, seed=0)
    stump = fit(x, y, 1, max_depth=1, eta=1, gamma=40)
    gains = gw.plot.split_gain(stump, x[:, None], y, 0).data[0]
    cut, best = gains.x[np.nanargmax(gains.y)], np.nanmax(gains.y)
    picture = panels(
        "Leaf weights and gain",
        "the first split under the squared error: -G sums the residuals and H counts the rows",
        rows=2,
        columns=1,
        height=520,
        shared_xaxes=True,
        vertical_spacing=0.06,
    )
    left = y - y.mean()
    picture.add_trace(dots(x, left, GREY, 4, marker={"opacity": 1}), 1, 1)
    for ends, rows in [([0, cut], x < cut), ([cut, 10], x >= cut)]:
        weight = stump.predict(x[rows, None])[0] - y.mean()
        picture.add_trace(line(ends, [weight, weight], BLUE, line={"width": 3}), 1, 1)
        text = f"weight = {left[rows].sum():.1f} / ({rows.sum()} + 1) = {weight:.2f}"
        label(picture, np.mean(ends), 2.7, text, BLUE, row=1, col=1)
    marker = {"opacity": 1, "symbol": "diamond"}
    curves = [line(gains.x, gains.y, BLUE), line([0, 10], [40, 40], MUTED, line=DOTTED)]
    picture.add_traces([*curves, dots([cut], [best], RED, 11, marker=marker)], 2, 1)
    label(picture, cut, best, f"best gain, {best:.0f}", RED, xshift=-60, yshift=6, row=2, col=1)
    label(picture, 4.5, 40, "gamma", MUTED, yshift=-10, row=2, col=1)
    picture.add_vline(cut, line=DOTTED)
    picture.update_yaxes(title="residual", row=1).update_yaxes(title="gain", row=2)
    return picture.update_xaxes(range=[0, 10], zeroline=False).update_xaxes(
        title="threshold", row=2
    )


def terms():
    rng, rows = np.random.default_rng(0), 5000
    area, age = rng.uniform(30, 200, rows).round(), rng.uniform(0, 100, rows).round()
    town = rng.choice(["Avon", "Bath", "Cork"], rows)
    price = 25 * np.sqrt(area) + (age - 60) ** 2 / 30 + 60 * (town == "Bath")
    homes = pl.DataFrame({"area": area, "age": age, "town": town})
    ebm = gw.ExplainableBoostingRegressor(interactions=0)
    ebm.fit(homes, price + rng.normal(0, 25, rows))
    home = pl.DataFrame({"area": [160.0], "age": [55.0], "town": ["Bath"]})
    scores, shapes = ebm.eval_terms(home)[0], ebm.explain_global()
    added = " ".join(f"{'+' if score > 0 else '-'} {abs(score):.1f}" for score in scores)
    picture = panels(
        "An EBM's terms add up",
        f"the price of one home: the intercept {ebm.intercept_:.1f} {added}"
        f" = {ebm.predict(home)[0]:.1f}",
        rows=1,
        columns=3,
        height=360,
        subplot_titles=[
            f"{name} {value}: {score:+.1f}"
            for name, value, score in zip(home.columns, (160, 55, "Bath"), scores, strict=True)
        ],
        shared_yaxes=True,
        horizontal_spacing=0.05,
    )
    for column, (name, score) in enumerate(zip(home.columns, scores, strict=True), 1):
        x, y = shapes.data(name)["names"], shapes.data(name)["scores"]
        shape = {"type": "bar", "x": x, "y": y, "marker": {"color": BLUE}, "width": 0.5}
        if name != "town":
            shape = line(x, [*y, y[-1]], BLUE, line={"shape": "hv"})
        mark = dots(home[name].to_list(), [score], RED, 11, marker={"opacity": 1})
        picture.add_traces([shape, mark], 1, column)
    return picture.update_xaxes(zeroline=False).update_yaxes(title="score", col=1)


folder = Path(sys.argv[1])
with sync_playwright() as driver, tempfile.TemporaryDirectory() as scratch:
    page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    file = Path(scratch) / "page.html"
    for draw in (depth, residuals, step, gain, terms):
        draw().update_layout(width=760).write_html(file, config={"staticPlot": True})
        page.goto(file.as_uri())
        page.locator(".svg-container").screenshot(path=folder / f"how_{draw.__name__}.png")
