PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(wildcard passsearch/record/native/* passsearch/guard/attributes.hpp cmake/* toolchain_wrappers/*)
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test quick test-gpu lint setup wheels

demo: setup
	$(BIN)/passsearch demo

# The tests start thousands of processes. Under PYTHONDONTWRITEBYTECODE, each would compile the package again.
test: setup .venv/compilers .venv/mlir
	$(BIN)/python -m compileall -q passsearch
	$(BIN)/pytest -n auto --maxprocesses 8 --dist loadgroup

quick: setup
	$(BIN)/pytest -n auto --maxprocesses 8 --quick

test-gpu: setup .venv/mlir
	$(BIN)/python -c 'import sys, passsearch.replay.probe as p; sys.exit(0 if p.has_gpu() else "no NVIDIA GPU was found")'
	$(BIN)/pytest -m gpu -n 4 --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

wheels: .venv/installed
	$(BIN)/python -m tools.wheels

setup: .venv/installed
	$(BIN)/passsearch doctor --install

.venv/installed: pyproject.toml setup.py $(NATIVE)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The tests also compile with clang 22, CUDA 12 and PyTorch.
.venv/compilers: tests/install_compilers.py | .venv/installed
	command -v clang++-22 || $(BIN)/python -m tests.install_compilers clang
	$(BIN)/python -m tests.install_compilers cuda12
	$(BIN)/python -m tests.install_compilers pytorch
	touch $@

# Only the extra's own packages, so that the recorder is not built again.
.venv/mlir: pyproject.toml | .venv/installed
	$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("$<", "rb"))["project"]["optional-dependencies"]["mlir"])' \
	  | xargs $(BIN)/pip install --quiet
	touch $@
