PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint soak bench clean

# Each set of extras is installed once, into one environment, and again when the dependencies change.
$(VENV)/with-%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[$*]"
	touch $@

demo: $(VENV)/with-demo
	$(BIN)/faultwatch demo

# The kernels are compiled first, so that no test's deadline includes that.
test: $(VENV)/with-test
	$(BIN)/python -m tests.support.compile
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(VENV)/with-test $(VENV)/with-lint $(VENV)/with-train
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(VENV)/with-test
	FAULTWATCH_SOAK=full $(BIN)/pytest -s tests/agent/service/test_soak.py

bench: $(VENV)/with-test
	$(BIN)/faultwatch bench

clean:
	rm -rf $(VENV) dist
