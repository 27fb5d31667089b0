"""Peak memory above the caller's data during a fit of 1,000,000 x 28 float32. Linux only."""

import re
import subprocess
import sys
from pathlib import Path

from contenders import CONTENDERS
from workloads import HEADLINE


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(name):
    fit = CONTENDERS[name](HEADLINE["1M x 28"](), 2)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = megabytes("VmRSS")
    fit()
    print(f"| {name} | {megabytes('VmHWM') - before:.0f} MB |")


def main():
    print("| Library | Peak above the data |\n| --- | --- |", flush=True)
    for name in CONTENDERS:
        subprocess.run([sys.executable, __file__, name], check=True)


if __name__ == "__main__":
    measure(sys.argv[1]) if len(sys.argv) > 1 else main()
