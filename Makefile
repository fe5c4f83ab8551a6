SUPPORTED := import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))
PYTHON ?= $(shell for name in python3 python3.12 python3.11; do \
	$$name -c '$(SUPPORTED)' 2>/dev/null && echo $$name && exit; done; echo python3)
BIN := .venv/bin
PACKAGES := pkg-config g++ libopencv-dev libturbojpeg0-dev dataset-fashion-mnist

.PHONY: quickstart test lint setup system

quickstart: setup
	$(BIN)/tradeoff run quickstart

test: setup
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

system:
	@bash .ci/system-packages $(PYTHON) $(PACKAGES)

.venv/installed: pyproject.toml | system
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e ".[dev]"
	touch $@
