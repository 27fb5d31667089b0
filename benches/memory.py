"""Peak memory above the caller's data during a fit. Linux only."""

import re
import subprocess
import sys
from pathlib import Path

import tasks
from contenders import CONTENDERS
from workloads import HEADLINE


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def reset_peak():
    Path("/proc/self/clear_refs").write_text("5")


def measure(case, name):
    if case in HEADLINE:
        fit = CONTENDERS[name](HEADLINE[case](), 2)
    else:
        fit = tasks.CONTENDERS[name](tasks.SPEED[case]())
    reset_peak()
    before = megabytes("VmRSS")
    fit()
    print(f"| {case} | {name} | {megabytes('VmHWM') - before:.0f} MB |")


def main(cases):
    print("| Data | Library | Peak above the data |\n| --- | --- | --- |", flush=True)
    for case in cases:
        for name in CONTENDERS if case in HEADLINE else ("Glasswood", "XGBoost", "hessboost"):
            subprocess.run([sys.executable, __file__, "--one", case, name], check=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        measure(*sys.argv[2:])
    else:
        main(sys.argv[1:] or ["1M x 28", "200k x 100k, values", "200k x 100k, ones"])
