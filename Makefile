# Each target sets up what it needs. It takes Rust 1.100 and Python 3.14, or later ones.

PYTHON ?= python3
TEST_PROFILE ?= dev
# Cargo would look for a job server that it is not given.
unexport MAKEFLAGS MFLAGS

SOURCES := Cargo.toml Cargo.lock $(shell find rust -name '*.rs' -o -name Cargo.toml)

.PHONY: demo test test-rust lint lint-rust bench gallery packages

demo: .venv/built
	.venv/bin/python examples/pipeline.py
	.venv/bin/python examples/demo.py

test: test-rust .venv/built .venv/group-dev
	.venv/bin/pytest -q --numprocesses auto --dist loadfile

test-rust:
	cargo test --workspace --profile $(TEST_PROFILE)

lint: lint-rust .venv/built .venv/group-dev
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	.venv/bin/python -m mypy.stubtest glasswood._core --mypy-config-file pyproject.toml

lint-rust:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings

# Builds the wheel, the source package and the crate, and tries each way to install. It takes a while.
packages: .venv/tools
	cargo package --package glasswood
	.venv/bin/maturin build --release --sdist --out dist
	$(PYTHON) .ci/try_install.py dist/*.whl dist/*.tar.gz "git+file://$(CURDIR)"

# Needs Chromium.
gallery: .venv/built .venv/group-dev
	.venv/bin/python examples/gallery.py docs/gallery
	.venv/bin/python examples/pictures.py docs/gallery

bench: .venv-bench/built .venv-bench/group-bench
	.venv-bench/bin/python benches/fit.py headline
	.venv-bench/bin/python benches/fit.py other
	.venv-bench/bin/python benches/accuracy.py
	.venv-bench/bin/python benches/defaults.py
	.venv-bench/bin/python benches/tasks.py speed
	.venv-bench/bin/python benches/tasks.py methods
	.venv-bench/bin/python benches/tasks.py scores
	.venv-bench/bin/python benches/memory.py
	.venv-bench/bin/python benches/survey.py
	.venv-bench/bin/python benches/frames.py
	.venv-bench/bin/python benches/guest.py
	.venv-bench/bin/python benches/report.py
	.venv-bench/bin/python benches/export.py
	.venv-bench/bin/python benches/scale.py
	.venv-bench/bin/python benches/score.py
	.venv-bench/bin/python benches/ebm.py

.venv/tools .venv-bench/tools: %/tools:
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --upgrade 'pip>=25.1' 'maturin>=1.17,<2'
	touch $@

.venv/built .venv-bench/built: %/built: %/tools pyproject.toml $(SOURCES)
	env -u CONDA_PREFIX VIRTUAL_ENV="$(CURDIR)/$*" $*/bin/maturin develop --release --extras plot
	touch $@

.venv/group-dev .venv-bench/group-bench: pyproject.toml
	$(@D)/bin/python -m pip install --quiet --group $(@F:group-%=%)
	touch $@

# Two installs into one environment must not overlap.
.venv/group-dev: | .venv/built
.venv-bench/group-bench: | .venv-bench/built
