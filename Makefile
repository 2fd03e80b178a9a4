PYTHON ?= python3
BIN := .venv/bin
# The whole job, prediction on Spark, and the Estimator with its ranks and neighbours.
PLATFORM_TESTS := -q -m spark tests/pipeline/test_run.py tests/pipeline/test_predict.py tests/spark \
	-k "not (failed_rerun or without_distance or labels_change or any_trip or recalibration)"

.PHONY: demo test lint test-slow test-cluster test-connect test-spark35
.PRECIOUS: .venv/.has-%

demo: .venv/.has-spark
	$(BIN)/tripspan demo

test: .venv/.has-dev
	$(BIN)/pytest -q -m "not slow"

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-slow: .venv/.has-dev
	$(BIN)/pytest -q -m slow

test-cluster: .venv/.has-dev
	TRIPSPAN_TEST_MASTER="local-cluster[2,1,1024]" $(BIN)/pytest $(PLATFORM_TESTS)

test-connect: .venv/.has-dev
	TRIPSPAN_TEST_MASTER=connect $(BIN)/pytest $(PLATFORM_TESTS)

# Needs Python 3.11 and Java 17.
test-spark35: .venv-spark35/.ready
	.venv-spark35/bin/pytest $(PLATFORM_TESTS)

.venv/.has-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[$*]"
	$(BIN)/python -m tripspan.spark.java || $(BIN)/pip install -q -e ".[java]"
	touch $@

.venv-spark35/.ready: pyproject.toml .ci/databricks-16.4.txt
	$(PYTHON) -m venv .venv-spark35
	.venv-spark35/bin/pip install -q -c .ci/databricks-16.4.txt -e ".[spark]" hypothesis pytest
	touch $@
