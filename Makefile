PYTHON ?= python3
VENV ?= .venv
DATA ?= data
CK_PYTHON ?= python3.12
PYTEST_OPTIONS ?= --numprocesses 2 --dist loadfile
# The tests that reach every dependency: commands and the demo, the docs' examples, files, workers, and each backend.
LOWEST_TESTS ?= $(patsubst %,tests/test_%.py,accuracy cli consoles csv docs formats image_files network_files released_files workers)

.PHONY: demo test test-lowest lint site bench models

demo: $(VENV)/.base
	$(VENV)/bin/msrf demo -o demo-output

test: $(VENV)/.test
	$(VENV)/bin/pytest $(PYTEST_OPTIONS)

test-lowest: $(VENV)-lowest/.ready
	$(VENV)-lowest/bin/pytest $(PYTEST_OPTIONS) $(LOWEST_TESTS)

lint: $(VENV)/.test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# It runs the lessons, but for those that `make test` has run since they or the library last changed.
site: $(VENV)/.test
	$(VENV)/bin/mkdocs build --quiet --strict

# It rewrites the tables of docs/benchmarks.md. ONLY="a b" names some, and RESUME=1 skips those that this source has given.
bench: $(VENV)/.bench $(VENV)-pgmax/.ready $(VENV)-ck/.ready
	$(VENV)/bin/python benchmarks/page.py $(ONLY) --data "$(DATA)" $(if $(RESUME),--resume) \
	    --pgmax-python $(VENV)-pgmax/bin/python --ck-python $(VENV)-ck/bin/python

# The shipped contour models, from the BSDS500 training boundaries. The context network takes most of its 45 core-minutes or so.
models: $(VENV)/.base
	$(VENV)/bin/msrf learn "$(DATA)/bsds/train" --flip 0.2 --gaussian 150 100 40 --context 12000 \
	    -o plugins/msrf_patterns/models/posterior.npz
	$(VENV)/bin/msrf learn "$(DATA)/bsds/train" --steps 1000 -o plugins/msrf_patterns/models/prior.npz

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.test: EXTRAS = test
$(VENV)/.bench: EXTRAS = bench,dask
$(VENV)/.test $(VENV)/.bench: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@ $(VENV)/.base

# The lowest versions that pyproject.toml allows, with the newest of what they and the tests need in turn.
$(VENV)-lowest/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet uv
	$(@D)/bin/uv pip compile --quiet --python $(@D) --resolution lowest-direct --extra dask \
	    --output-file $(@D)/lowest.txt pyproject.toml
	$(@D)/bin/uv pip install --quiet --python $(@D) --constraints $(@D)/lowest.txt --editable ".[pytest]"
	touch $@

# PGMax needs an old JAX, and its declared dependencies include all of TensorFlow.
$(VENV)-pgmax/.ready:
	$(PYTHON) -m venv $(VENV)-pgmax
	$(VENV)-pgmax/bin/pip install --quiet jax==0.4.30 jaxlib==0.4.30 numba
	$(VENV)-pgmax/bin/pip install --quiet --no-deps pgmax==0.6.1
	touch $@

# compiled-knowledge needs Python 3.12 or later.
$(VENV)-ck/.ready:
	$(CK_PYTHON) -m venv $(VENV)-ck
	$(VENV)-ck/bin/pip install --quiet compiled-knowledge
	touch $@
