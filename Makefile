PYTHON ?= python3
BIN := .venv/bin
BENCH := .tools/bench
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test chaos lint generate e2e bench bench-report bench-interfaces

demo: .venv/product
	$(BIN)/gisila dev examples/shop

test: lint
	$(BIN)/python -m compileall -q gisila operator  # once, and not in each process that a test starts
	$(BIN)/python -m tests.support.tools
	$(BIN)/pytest --numprocesses 4 --dist loadgroup

# ARGS=--help lists the options.
chaos: .venv/development
	$(BIN)/python -m tests.chaos $(ARGS)
	$(BIN)/pytest --numprocesses 4 -m long tests/faults

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m gisila_operator.generate --check

generate: .venv/development
	$(BIN)/python -m gisila_operator.generate

# Needs KUBECONFIG, and the images gisila:dev and shop:dev on that cluster; also chromium and promtool on PATH.
e2e: .venv/development
	$(BIN)/python -m tests.support.tools
	$(BIN)/pytest tests/e2e

# ARGS=--help lists the options.
bench: $(BENCH)/ready
	$(BENCH)/bin/python -m benchmarks $(ARGS)

bench-report: $(BENCH)/ready
	$(BENCH)/bin/python -m benchmarks.report $(ARGS)

bench-interfaces: $(BENCH)/ready
	$(BENCH)/bin/python -m benchmarks.interfaces $(ARGS)

$(BENCH)/ready: pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv $(BENCH)
	$(BENCH)/bin/pip install --quiet --constraint constraints.txt --editable .
	$(BENCH)/bin/pip install --quiet --requirement benchmarks/requirements.txt
	touch $@

.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade pip
	$(PIP) --editable .
	touch $@

.venv/development: .venv/product
	$(PIP) --editable '.[operator]' --group dev
	touch $@
