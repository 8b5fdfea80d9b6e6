# Each target sets up all it needs in .venv, with the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt $(PIP_FLAGS)
LOWEST_TESTS := app cli hub limits promises terminal

.PHONY: run install models gpt2 test monkey lint wheel lowest benchmarks screenshot

run: install
	@$(BIN)/tinysql-tui $(ARGS)

install: .venv/has-app

models gpt2: .venv/has-models

test: .venv/has-test
	$(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4 $(ARGS)

monkey: .venv/has-test
	TINYSQL_MONKEY=5000 $(BIN)/python -m pytest --quiet tests/test_monkey.py

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/has-dev
	rm -rf build dist
	$(BIN)/python -m build --quiet --wheel

# The wheel in a clean environment, with the oldest versions that pyproject.toml allows.
lowest: wheel
	$(PYTHON) -m venv build/lowest
	grep -oE '"[a-z_0-9]+>=[0-9.]+' pyproject.toml | grep -v setuptools | tr -d '"' | sed 's/>=/==/' > build/lowest.txt
	build/lowest/bin/python -m pip install --quiet --constraint build/lowest.txt $(PIP_FLAGS) \
		"$$(echo dist/*.whl)[models]" hypothesis pyte pytest pytest-asyncio pytest-xdist
	cp -r tests data pyproject.toml build/lowest
	cd build/lowest && bin/python -m pytest --quiet --numprocesses 2 $(LOWEST_TESTS:%=tests/test_%.py)

benchmarks: .venv/has-test
	$(BIN)/python -m benchmarks $(ARGS)

screenshot: .venv/has-app
	$(BIN)/python docs/screenshot.py

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	@echo "Installing into .venv. The first time, torch takes a few minutes."
	$(INSTALL) --editable ".$(if $(filter app,$*),,[$*])"
	@touch $@
