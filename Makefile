PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint generate e2e

demo: .venv/product
	$(BIN)/gisila dev examples/shop

test: lint
	$(BIN)/python -m tests.support.tools
	$(BIN)/pytest --numprocesses 4 --dist loadgroup

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m gisila_operator.generate --check

generate: .venv/development
	$(BIN)/python -m gisila_operator.generate

# Needs KUBECONFIG, and the images gisila:dev and shop:dev on that cluster.
e2e: .venv/development
	$(BIN)/python -m tests.support.tools
	$(BIN)/pytest tests/e2e

.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade pip
	$(PIP) --editable .
	touch $@

.venv/development: .venv/product
	$(PIP) --editable '.[operator]' --group dev
	touch $@
