# Each target sets up all it needs in .venv, with the versions in constraints.txt.
# The tested torch is built for Python 3.11 to 3.14, so one of those is preferred to a newer python3.
IS_TESTED := import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))
PYTHONS := python3 python py python3.14 python3.13 python3.12 python3.11
PYTHON ?= $(shell for test in '$(IS_TESTED)' 'import venv'; do for python in $(PYTHONS); do \
	$$python -c "$$test" >/dev/null 2>&1 && echo $$python && exit; done; done; echo python3)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt $(PIP_FLAGS)
LOWEST_TESTS := app cli hub limits promises reading terminal training
QUICK_TESTS := $(addprefix tests/core/,model data training evaluation tasks/tables analysis/test_walk.py) \
	tests/tinysql_tui/panes/test_views.py
CPU_TORCH ?= https://download.pytorch.org/whl/cpu

# $(call small_torch,PYTHON,CONSTRAINTS). On Linux, PyPI's torch brings gigabytes of CUDA with it.
small_torch = if [ -n "$(CPU_TORCH)" ] && [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1; then \
	$(1) -m pip install --quiet --no-deps --retries 1 --timeout 15 $(PIP_FLAGS) --constraint $(2) --index-url $(CPU_TORCH) torch 2>/dev/null \
	|| echo "The CPU build of torch is not to be had from $(CPU_TORCH), so it will be PyPI's: about 3 GB."; fi

.PHONY: run install models plots test quick lessons monkey lint wheel lowest benchmarks lens trl screenshot

run: install
	@$(BIN)/tinysql-tui $(ARGS)

install: .venv/has-app

models: .venv/has-models

plots: .venv/has-plots

test: .venv/has-test
	$(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

quick: .venv/has-test
	$(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal $(QUICK_TESTS) $(ARGS)

# Every claim of every shipped lesson, on runs trained afresh. ioi needs ARGS=--download, and `make models`.
lessons: .venv/has-app
	rm -rf build/lessons && mkdir -p build/lessons
	cd build/lessons && for name in $$(../../$(BIN)/tinysql-tui lessons | cut -d' ' -f1 $(if $(findstring --download,$(ARGS)),,| grep -vx ioi)); do \
		../../$(BIN)/tinysql-tui lessons --check $$name $(ARGS) || exit 1; done

monkey: .venv/has-test
	TINYSQL_MONKEY=5000 $(BIN)/python -m pytest --quiet tests/tinysql_tui/test_monkey.py tests/test_damaged_files.py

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
	@$(call small_torch,build/lowest/bin/python,build/lowest.txt)
	build/lowest/bin/python -m pip install --quiet --constraint build/lowest.txt $(PIP_FLAGS) \
		"$$(echo dist/*.whl)[models]" hypothesis pyte pytest pytest-asyncio pytest-xdist
	cp -r tests data pyproject.toml build/lowest
	cd build/lowest && bin/python -m pytest --quiet --numprocesses 2 $$(find tests -false $(LOWEST_TESTS:%=-o -name test_%.py))

benchmarks: .venv/has-test
	$(BIN)/python -m benchmarks $(ARGS)

# TransformerLens is only a baseline. It needs an older transformers, so it lives apart.
lens: | .venv/pyvenv.cfg
	$(PYTHON) -m venv .venv/lens
	@$(call small_torch,.venv/lens/bin/python,constraints.txt)
	.venv/lens/bin/python -m pip install --quiet $(PIP_FLAGS) transformer-lens==4.5.0

# So is TRL.
trl: | .venv/pyvenv.cfg
	$(PYTHON) -m venv .venv/trl
	@$(call small_torch,.venv/trl/bin/python,constraints.txt)
	.venv/trl/bin/python -m pip install --quiet $(PIP_FLAGS) trl==1.20.0

screenshot: .venv/has-app
	$(BIN)/python docs/screenshot.py

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 15) or print("The tested torch needs Python 3.11 to 3.14, so this one gets a newer, untested torch, if there is one yet.")'
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	@echo "Installing into .venv. The first time, torch takes a minute or more."
	@$(call small_torch,$(BIN)/python,constraints.txt)
	$(INSTALL) --editable ".$(if $(filter app,$*),,[$*])"
	@touch $@
