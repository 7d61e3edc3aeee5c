PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
INSTALL ?= $(BIN)/python -m pip install --no-compile
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo quick test lint pytest format

install: $(INSTALLED)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/adaptlam demo

quick: $(INSTALLED)
	$(PYTEST) -m 'not (ray or browser or slow)'

test: lint pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(INSTALLED)
	$(PYTEST) --durations 15

format: $(INSTALLED)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
