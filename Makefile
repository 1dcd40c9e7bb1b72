PYTHON ?= python3
VENV ?= .venv

# Or each test worker and subprocess compiles the sources again.
unexport PYTHONDONTWRITEBYTECODE

PYTEST = $(VENV)/bin/python -m pytest -n auto --dist worksteal
# The walk over a jaxpr, the compiler's rules, gradients, hosts and records use parts of JAX that change.
JAX_TESTS = tests/kernels/fused tests/gradients tests/engine/test_hosts.py tests/engine/test_record.py

.PHONY: demo install-dev test test-slow test-jax lint benchmark docs

demo: $(VENV)/.installed
	$(VENV)/bin/jaxbandits run --demo --progress --out demo-output

install-dev: $(VENV)/.installed-dev

test: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow"

# Where XLA_FLAGS is set, even to nothing, tests/conftest.py leaves it alone.
test-slow: $(VENV)/.installed-dev $(VENV)/.cuda-plugin
	$(PYTEST) -m "slow and not default_xla"
	XLA_FLAGS="$$XLA_FLAGS" $(PYTEST) -m default_xla

test-jax: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow" $(JAX_TESTS)
	$(PYTEST) tests/learners/test_contract.py::test_bare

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
