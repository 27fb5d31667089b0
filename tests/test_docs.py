"""The manual: its samples run, its links lead somewhere, and the README lists its pages."""

import re
import tempfile
import textwrap
import webbrowser
from pathlib import Path

import glasswood as gw
import numpy as np
import polars as pl
import pytest
import sklearn

ROOT = Path(__file__).parents[1]
README, MANUAL = ROOT / "README.md", sorted((ROOT / "docs").glob("*.md"))
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def samples(page):
    """Each Python block, compiled so that a traceback shows the page's own lines."""
    text = page.read_text()
    blocks = [block for block in FENCE.finditer(text) if block[1] == "python"]
    assert len(blocks) == len(re.findall(r"(?i)(?:```|~~~) *py", text)), f"odd fence in {page}"
    return [
        compile(
            "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2]), page, "exec"
        )
        for block in blocks
    ]


def prose(page):
    return FENCE.sub("", page.read_text())


def links(text):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", text))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def prelude(loans, rng, tmp_path, monkeypatch):
    """The names and files that samples take for granted, in a folder of their own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(webbrowser, "open", lambda address: True)
    monkeypatch.setenv("MPLBACKEND", "agg")

    loans, rows = loans[:400], np.arange(400)
    X, y = loans.select("income", "region"), (loans["defaulted"] == "yes").to_numpy().astype(int)
    days, day = rng.integers(30, 366, len(rows)), np.timedelta64(1, "D")
    start = np.datetime64("2024-01-01") + rows * day
    policies = loans.select(
        "region",
        driver_age="age",
        bonus_malus=rng.integers(50, 151, len(rows)),
        exposure=days / 365,
        log_exposure=np.log(days / 365),
        weight=rng.uniform(1, 2, len(rows)),
        claims=rng.poisson(days / 365),
    )
    dates = {"born": start - 40 * days * day, "start": start, "end": start + days * day}
    book = policies.with_columns(policy=rows, **dates)
    book.write_parquet("history.parquet")
    book.drop("claims").write_parquet("book.parquet")
    loans.write_parquet("loans.parquet")

    trees = gw.BoostedTreesClassifier(n_estimators=10, max_depth=3).fit(X, y)
    ebm = gw.ExplainableBoostingClassifier(outer_bags=2).fit(X, y)
    results = X.with_columns(relevance=y, search=rows // 10)
    names = {"__name__": "__main__", "gw": gw, "np": np, "pl": pl}
    names |= {"X": X[:300], "y": y[:300], "X_valid": X[300:], "y_valid": y[300:], "X_new": X[:5]}
    names |= {"X_train": X[:300], "y_train": y[:300], "X_held_out": X[300:], "y_held_out": y[300:]}
    names |= {"qid": rows[:300] // 10, "days": days[:300], "died": y[:300] == 1}
    names |= {"data": gw.Dataset(X[:300], y[:300]), "valid": gw.Dataset(X[300:], y[300:])}
    names |= {"params": {"objective": "binary:logistic"}, "test": X.with_columns(claimed=y)}
    names |= {"loans": loans.with_columns(id=rows, branch=rows % 7)}
    names |= {"policies": policies, "new_policies": policies.drop("claims")}
    names |= {"results": results, "new_results": X}
    names |= {"model": trees, "trees": trees, "ebm": ebm, "glass": ebm}
    with sklearn.config_context():
        yield names


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive", "ignore:Port 8787")
@pytest.mark.parametrize(
    "page", [page for page in [README, *MANUAL] if samples(page)], ids=lambda page: page.name
)
def test_the_samples_run(page, prelude):
    for sample in samples(page):
        exec(sample, prelude)
    if page.name == "scale.md":
        assert len(prelude["chances"]) == len(prelude["loans"]), "the cluster did not run"


@pytest.mark.parametrize("page", [README, *MANUAL], ids=lambda page: page.name)
def test_the_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    relative = [link for link in links(prose(page)) if not re.match("[a-z]+:", link)]
    assert [link for link in relative if not resolves(link)] == []


def test_the_readme_s_table_lists_each_page():
    listed = re.findall(r"^\| \[[^\]]+\]\((docs/[^)]+)\) \|", prose(README), re.MULTILINE)
    assert sorted(ROOT / path for path in listed) == MANUAL
