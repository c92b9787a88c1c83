PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(wildcard passsearch/record/native/* cmake/* toolchain_wrappers/*)
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test test-gpu lint setup

demo: setup
	$(BIN)/passsearch demo

test: setup .venv/compilers .venv/mlir
	$(BIN)/pytest -n auto --maxprocesses 8 --dist loadgroup

test-gpu: setup .venv/mlir
	$(BIN)/python -c 'import sys, passsearch.replay.probe as p; sys.exit(0 if p.has_gpu() else "no NVIDIA GPU was found")'
	$(BIN)/pytest -m gpu -n 4 --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

setup: .venv/installed
	$(BIN)/passsearch doctor --install

.venv/installed: pyproject.toml setup.py $(NATIVE)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The tests also compile with clang 22 and CUDA 12.
.venv/compilers: | .venv/installed
	command -v clang++-22 || $(BIN)/python -m tests.install_compilers clang
	$(BIN)/python -m tests.install_compilers cuda12
	touch $@

.venv/mlir: pyproject.toml | .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev,mlir]'
	touch $@
