PYTHON ?= python3
VENV ?= .venv

# Or each test worker and subprocess compiles the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint benchmark docs

demo: $(VENV)/.installed
	$(VENV)/bin/jaxbandits run --demo --progress --out demo-output

test: $(VENV)/.installed-dev
	$(VENV)/bin/python -m pytest -n auto -m "not slow"

test-slow: $(VENV)/.installed-dev $(VENV)/.cuda-plugin
	XLA_FLAGS="$$XLA_FLAGS" $(VENV)/bin/python -m pytest -n auto -m slow

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/lint-imports
	$(VENV)/bin/mypy

benchmark: $(VENV)/.installed-benchmarks
	$(VENV)/bin/python -m benchmarks --install-peers

docs: $(VENV)/.installed
	$(VENV)/bin/python -m docs.generate

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

# The slow tests compile for a GPU with it. It is kept off the path, where JAX would look for a card on import.
$(VENV)/.cuda-plugin: $(VENV)/.installed-dev
ifeq ($(shell uname -s),Linux)
	version=$$($(VENV)/bin/python -c "import jaxlib; print(jaxlib.__version__)") && \
	$(VENV)/bin/python -m pip install --quiet --no-deps --upgrade --target $(VENV)/cuda-plugin \
		jax-cuda13-plugin==$$version jax-cuda13-pjrt==$$version
endif
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
