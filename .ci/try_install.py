"""Installs each given wheel, source package or git URL, and runs the README's example on it.

Each gets a new environment outside the checkout.
"""

import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

MAX_WHEEL_BYTES = 10_000_000
README = Path(__file__).parents[1] / "README.md"


def try_install(source):
    if source.endswith(".whl") and (size := Path(source).stat().st_size) > MAX_WHEEL_BYTES:
        sys.exit(f"{source} has {size:,} bytes; the limit is {MAX_WHEEL_BYTES:,}")
    example = re.search(r"```python\n(.*?)```", README.read_text("utf-8"), re.DOTALL)[1]
    with tempfile.TemporaryDirectory() as folder:
        builder = venv.EnvBuilder(with_pip=True)
        builder.create(folder)
        python = builder.ensure_directories(folder).env_exe
        subprocess.run([python, "-m", "pip", "install", "--quiet", source], check=True)
        subprocess.run([python, "-X", "utf8", "-c", example], cwd=folder, check=True)
    print(f"{source} works", flush=True)


if __name__ == "__main__":
    for source in sys.argv[1:]:
        try_install(source)
