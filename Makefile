PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-cluster test-connect test-spark35 benchmark

demo: .venv/.has-spark
	$(BIN)/tripspan demo

test: .venv/.has-dev
	$(BIN)/pytest -q

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.has-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[$*]"
	$(BIN)/python -m tripspan.spark.java || $(BIN)/pip install -q -e ".[java]"
	touch $@
