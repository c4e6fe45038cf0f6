PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install --no-compile

# Many container images set this. Each process that a test starts would then compile PyTorch's sources anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-quick lint test-lowest

run: .venv/.installed
	$(BIN)/hcep app

# One thread each: the tests, the server and Chromium share the cores, and PyTorch crawls when it has to wait for one.
test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

# The algorithms, the readers, the released interface and the stored formats.
QUICK := linalg hierarchy datasets pursuit concepts review audit naming figures released
test-quick: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal $(addprefix tests/,$(QUICK))

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The same tests, with each dependency at the start of its range. It downloads an older PyTorch, so CI leaves it out.
test-lowest: | $(BIN)/python
	$(BIN)/pip install uv
	$(BIN)/uv venv --clear --seed --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --python .venv-lowest/bin/python --resolution lowest-direct -e '.[dev]'
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest -n 2 --dist worksteal

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/.installed
