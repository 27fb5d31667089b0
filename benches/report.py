"""The time and the size of a report on 300,000 rows."""

import tempfile
import time
from functools import partial
from pathlib import Path

import glasswood as gw
import numpy as np
from glasswood import xgb
from workloads import available, real, synthetic

ROWS = 300_000
CASES = {name: partial(real, name) for name in ("flights", "fremtpl2", "letter")}
CASES["200 features"] = partial(synthetic, ROWS, 200, 6, 100)

if __name__ == "__main__":
    print("| Data | Trees | EBM | Both |\n| --- | --- | --- | --- |")
    for name, work in available(CASES):
        kind = "Classifier" if work.classes else "Regressor"
        trees = getattr(xgb, f"XGB{kind}")(n_estimators=300, learning_rate=0.1)
        glass = getattr(gw, f"ExplainableBoosting{kind}")(max_rounds=100)
        models = [model.fit(work.X[:30_000], work.y[:30_000]) for model in (trees, glass)]
        rows, cells = np.resize(np.arange(len(work.y)), ROWS), []
        X, y = work.X[rows], work.y[rows]
        with tempfile.TemporaryDirectory() as folder:
            for shown in (*models, models):
                start = time.perf_counter()
                path = gw.report(shown, X, y, Path(folder) / "report.html")
                cells.append(
                    f"{time.perf_counter() - start:.1f} s, {path.stat().st_size / 1e6:.1f} MB"
                )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
