"""Each stated limit, under a cap on memory and on time: refused past it, and workable below it."""

import multiprocessing
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")

PRELUDE = """
import json, resource, numpy as np, polars as pl, pytest, scipy.sparse, glasswood as gw
from glasswood import BoostedTreesRegressor as Trees, ExplainableBoostingRegressor as EBM
rng = np.random.default_rng(0)
X = rng.normal(size=(100, 3))
y = X[:, 0]
def zeros(*shape):
    return np.broadcast_to(np.float32(0), shape)
def varied(*shape):
    return np.lib.stride_tricks.as_strided(rng.random(sum(shape)), shape, (8, 8))
def quick(family):
    return Trees() if family is Trees else EBM(max_rounds=1, outer_bags=1, interactions=0)
def chain(depth):
    document = json.loads(gw.train({}, gw.Dataset(X, y), 1)._forest.to_json())
    left = [at + 2 if at % 2 else 0 for at in range(1, 2 * depth - 1)]
    tree = {"left": [1, *left, 0, 0]} | dict.fromkeys(["value", "cover"], [1] * (2 * depth + 1))
    for name, value in {"feature": 0, "rule": 0.5, "missing_goes_left": 1, "gain": 1}.items():
        tree[name] = [value] * depth
    document["boosted_trees"]["trees"] = [tree]
    return gw.Booster(model_file=json.dumps(document).encode())
# Threads reserve address space that they never use, so they start before the cap is set.
Trees(n_estimators=1, n_jobs=2).fit(pl.DataFrame(X).lazy(), y)
taken = 1024 * int(open("/proc/self/status").read().split("VmSize:")[1].split()[0])
resource.setrlimit(resource.RLIMIT_AS, (taken + ROOM,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
"""

REFUSED = {
    "rows": ("{}().fit(zeros(5 * 10**9, 1), zeros(5 * 10**9))", "at most 4000000000 rows"),
    "features": ("{}().fit(zeros(2, 10**9), [0, 1])", "33554432 columns"),
    "sparse features": ("{}().fit(scipy.sparse.csr_array((2, 10**9)), [0, 1])", "33554432 columns"),
    "features of an EBM": ("EBM().fit(zeros(2, 2**20 + 1), [0, 1])", "at most 1048576"),
    "bins": ("Trees(max_bin=10**9).fit(X, y)", "from 2 to 65535"),
    "bins of an EBM": ("EBM(max_bins=10**9).fit(X, y)", "from 4 to 65535"),
    "bins of a pair": ("EBM(max_interaction_bins=10**9).fit(X, y)", "from 4 to 1024"),
    "categories": (
        "Trees().fit(pl.select(id=pl.int_range(10**7 + 1).cast(pl.String)), zeros(10**7 + 1))",
        '"id" has over 10000000 categories',
    ),
    "classes": ("gw.BoostedTreesClassifier().fit(zeros(10**5, 1), np.arange(10**5))", "65536"),
    "classes of an EBM": (
        "gw.ExplainableBoostingClassifier().fit(zeros(10**5, 1), np.arange(10**5))",
        "65536",
    ),
    "depth": ("Trees(max_depth=10**9).fit(X, y)", "at most 1048576, or 0"),
    "depth in a file": ("chain(2**20 + 1)", "depth is 1048577"),
    "depth of a JSON dump": ("chain(257).get_dump(dump_format='json')", "at most 256"),
    "trees in a round": (
        "gw.train(dict(num_parallel_tree=60_000), gw.Dataset(X, np.eye(100)))",
        "at most 1048576 trees",
    ),
    "bags": ("EBM(outer_bags=10**9).fit(X, y)", "from 1 to 10000"),
    "scores of an EBM": (
        "EBM(outer_bags=10_000).fit(rng.normal(size=(100, 1000)), y)",
        "at most 536870912",
    ),
    "threads": ("{}(n_jobs=10**6).fit(X, y)", "at most 1024"),
    "memory of a fit": ("{}().fit(zeros(10**6, 10**5), zeros(10**6))", r"20\d\.\d GB"),
    "memory of many classes": (
        "gw.BoostedTreesClassifier().fit(zeros(10**5, 1), np.arange(10**5) // 2)",
        "40.0 GB",
    ),
    "memory of exact splits": (
        "Trees(tree_method='exact').fit(varied(100_000, 500), rng.random(100_000))",
        "GB, which is not available",
    ),
    "memory of an EBM's pairs": (
        "EBM(max_rounds=1, max_interaction_bins=1024).fit(varied(2000, 7), rng.random(2000))",
        "GB, which is not available",
    ),
    "memory of a file": (
        "open(FOLDER + '/huge', 'wb').truncate(10**11); gw.load(FOLDER + '/huge')",
        "200.0 GB",
    ),
    "predictions": ("{}().fit(X, y).predict(zeros(10**9, 3))", "8.0 GB"),
    "contributions": ("{}().fit(X, y).explain(zeros(10**9, 3))", "32.0 GB"),
    "leaves": ("Trees(n_estimators=100).fit(X, y).apply(zeros(10**8, 3))", "40.0 GB"),
    "interactions": (
        "quick({}).fit(zeros(2, 50_000), [0, 1]).explain(zeros(2, 50_000), interactions=True)",
        "40.0 GB; at most 10000 features",
    ),
    "partial dependence": (
        "{}().fit(X, y).partial_dependence(rng.normal(size=(200, 3)), [0, 1, 2], points=200)",
        "at most 1000000",
    ),
}

ALLOWED = {
    "features": "Trees(n_estimators=1, max_depth=3).fit(varied(260, 100_000), rng.random(260))",
    "features of an EBM": "EBM(max_rounds=2, interactions=0).fit(varied(4, 20_000), y[:4])",
    "bins": "Trees(max_bin=65_535, n_estimators=2).fit(rng.random((10**5, 3)), rng.random(10**5))",
    "categories": "Trees(n_estimators=2).fit(pl.select(id=pl.int_range(10**6).cast(pl.String)), "
    "rng.random(10**6))",
    "classes": "gw.train(dict(objective='multi:softprob', num_class=65_536), "
    "gw.Dataset(X, y > 0), 1)",
    "depth": "model = chain(2**18); model.predict(X); model.get_dump(); model.explain(X[:2])",
}


def for_both_families(cases):
    for name, case in cases.items():
        script, *rest = (case,) if isinstance(case, str) else case
        for family in ("Trees", "EBM") if "{}" in script else ("",):
            yield pytest.param(script.format(family), *rest, id=f"{name} {family}".strip())


def run_capped(script, folder, room=1 << 30):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["glasswood.ebm", "glasswood.estimators", "pytest"])
    child = processes.Process(
        target=exec, args=(PRELUDE + script, {"ROOM": room, "FOLDER": str(folder)})
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize(("script", "message"), list(for_both_families(REFUSED)))
def test_what_is_past_a_limit_is_refused(script, message, tmp_path):
    run_capped(f"with pytest.raises(gw.GlasswoodError, match={message!r}): {script}", tmp_path)


@pytest.mark.parametrize("script", list(for_both_families(ALLOWED)))
def test_what_is_large_but_within_the_limits_works(script, tmp_path):
    run_capped(script, tmp_path)


def test_a_model_that_outgrows_memory_ends_in_an_error(tmp_path):
    script = """
data = gw.Dataset(rng.random((20_000, 1)), rng.random(20_000))
params = {"tree_method": "exact", "max_depth": 0, "lambda": 0, "eta": 1e-6, "nthread": 2}
with pytest.raises(gw.TooLargeError, match="growing the model further"):
    gw.train(params, data, 10**9)
"""
    run_capped(script, tmp_path, room=400 << 20)
