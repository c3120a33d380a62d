PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint docs

demo: build/demo-venv/installed
	rm -rf build/demo
	build/demo-venv/bin/papabot demo build/demo

test: .venv/installed
	$(BIN)/pytest -q -n 3

test-slow: .venv/installed
	$(BIN)/pytest -q -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python docs/commands.py > docs/commands.md

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]'
	touch $@

build/demo-venv/installed: pyproject.toml
	$(PYTHON) -m venv build/demo-venv
	build/demo-venv/bin/pip install --quiet --disable-pip-version-check -e .
	touch $@
