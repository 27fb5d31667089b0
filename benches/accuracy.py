"""Test loss beside XGBoost's at equal settings, averaged over several splits."""

import math
from functools import partial

import numpy as np
from contenders import CONTENDERS
from workloads import REAL_CLASSES, available, real

SPLITS = 5


def main():
    print("| Data | Glasswood | XGBoost | Ratio |\n| --- | --- | --- | --- |")
    ratios = []
    for name, _ in available({name: partial(real, name) for name in REAL_CLASSES}):
        works = [real(name, seed=seed) for seed in range(SPLITS)]
        ours, theirs = (
            np.mean([work.loss(CONTENDERS[library](work, 2)()()) for work in works])
            for library in ("Glasswood", "XGBoost")
        )
        ratios.append(ours / theirs)
        print(f"| {name} | {ours:.5g} | {theirs:.5g} | {ratios[-1]:.4f} |", flush=True)
    if ratios:
        mean = math.prod(ratios) ** (1 / len(ratios))
        print(f"\nGeometric mean {mean:.4f}, highest {max(ratios):.4f}")


if __name__ == "__main__":
    main()
