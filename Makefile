SUPPORTED := import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))
PYTHON ?= $(shell for name in python3 python3.12 python3.11; do \
	$$name -c '$(SUPPORTED)' 2>/dev/null && echo $$name && exit; done; echo python3)
# `make WITH=conda` does not try the system's packages first.
WITH ?= system
BIN := .venv/bin
# pip would compile on one core, and the libraries' tests too. Some files are for other Pythons.
COMPILE := $(BIN)/python -m compileall -qq -j0 -x '/tests?/' .venv/lib || true

.PHONY: quickstart test test-fast lint setup dev

quickstart: setup
	$(BIN)/tradeoff run quickstart

# No more processes than CI has cores: on a crowded machine, Ray gives up starting after 30 seconds.
test: dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder --durations=10

test-fast: dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile -m "not slow"

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

dev: .venv/installed-dev

.venv/installed: pyproject.toml
	@install/setup $(PYTHON) $(WITH)
	@$(COMPILE)
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	@$(COMPILE)
	@touch $@
