"""Time from raw input to a fitted model, beside the peers.

Usage: fit.py [headline | other | NAME ...]
"""

import math
import sys
import time

from contenders import CONTENDERS, PEERS
from workloads import HEADLINE, OTHER, available

THREADS = 2
MIN_TURNS = 3
MAX_TURNS = 15
SECONDS_PER_WORKLOAD = 15


def take_turns(fits, loss):
    """Each fit's best time and its test loss. They take turns, so that drift hits all."""
    seconds, losses = dict.fromkeys(fits, math.inf), {}
    deadline = time.perf_counter() + SECONDS_PER_WORKLOAD
    for turn in range(MAX_TURNS):
        if turn >= MIN_TURNS and time.perf_counter() > deadline:
            break
        for name, fit in fits.items():
            time.sleep(0.05)  # The previous library's threads may still be spinning.
            start = time.perf_counter()
            predict = fit()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
            if turn == 0:
                losses[name] = loss(predict())
    return seconds, losses


def main(names):
    groups = {"headline": HEADLINE, "other": OTHER}
    chosen = [each for name in names for each in groups.get(name, [name])]
    print("| Workload |", " | ".join(CONTENDERS), "| Against the fastest peer | 2 threads over 1 |")
    print("| --- " * (len(CONTENDERS) + 3) + "|")
    ratios = []
    for name, work in available({name: (HEADLINE | OTHER)[name] for name in chosen}):
        fits = {name: contender(work, THREADS) for name, contender in CONTENDERS.items()}
        fits["Glasswood, 1 thread"] = CONTENDERS["Glasswood"](work, 1)
        seconds, losses = take_turns(fits, work.loss)
        ours = seconds["Glasswood"]
        ratios.append(min(seconds[peer] for peer in PEERS) / ours)
        cells = [f"{seconds[each]:.3g} s ({losses[each]:.4g})" for each in CONTENDERS]
        scaling = seconds["Glasswood, 1 thread"] / ours
        print(f"| {name} |", " | ".join(cells), f"| **{ratios[-1]:.2f}x** | {scaling:.2f}x |")
        sys.stdout.flush()
    mean = math.prod(ratios) ** (1 / len(ratios))
    print(f"\nGeometric mean {mean:.2f}x, lowest {min(ratios):.2f}x")


if __name__ == "__main__":
    main(sys.argv[1:] or ["headline"])
