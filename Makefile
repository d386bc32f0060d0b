PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

# uv leaves compiling to the first import, which has to be allowed to keep the result.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

demo: $(VENV)/.plain
	$(BIN)/phspd demo --out demo-output

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# torch comes through pip, which honours a machine's choice of CPU or CUDA build.
$(VENV)/.base: constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt torch uv
	touch $@

$(VENV)/.plain: $(VENV)/.base pyproject.toml
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.base pyproject.toml
	$(INSTALL) --editable ".[dev]"
	@# polanalyser asks for OpenCV's desktop build, which would overwrite the headless one.
	$(INSTALL) --no-deps polanalyser
	touch $@
