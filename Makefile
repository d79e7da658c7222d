PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Installs into the environment that is its argument. With UV=path/to/uv, that takes a fraction of pip's time.
install = $(if $(UV),$(UV) pip install --python $(1),$(1)/bin/pip install) --quiet
OLD_DUCKDB := $(VENV)/duckdb-1.5
BENCHMARKS ?= overhead scores report truth nightly pull reading tool_formats speed growth app

.PHONY: demo test test-slow test-long test-old-duckdb test-firefox test-transformers test-old-mlflow test-all lint wheel bench simulate generate screenshot

demo: $(VENV)/.base
	$(BIN)/evalstore demo

# Many tests start the command, which is slow unless Python keeps its bytecode. And each core has a worker, so
# OpenBLAS's idle threads would only take time from the others.
PYTEST = PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup

test: $(VENV)/.test
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.test $(VENV)/.spark $(OLD_DUCKDB) node_modules/.installed
	OTHER_DUCKDB=$(abspath $(OLD_DUCKDB)) $(PYTEST) -m "slow and not long" $(ARGS)

test-long: $(VENV)/.test $(VENV)/.spark node_modules/.installed
	$(PYTEST) -m long $(ARGS)

test-old-duckdb: $(VENV)/.test $(OLD_DUCKDB)
	PYTHONPATH=$(abspath $(OLD_DUCKDB)) $(PYTEST) -m "not slow" $(ARGS)

# Newer versions of Playwright send commands that Mozilla's own builds don't know yet.
test-firefox: $(VENV)/.test $(VENV)/playwright-1.62 node_modules/.installed
	FIREFOX=$$(command -v firefox-esr || command -v firefox) PYTHONPATH=$(abspath $(VENV)/playwright-1.62) \
		$(PYTEST) -m "browser and not chromium" $(ARGS)

# It downloads PyTorch and two pretrained models.
test-transformers: $(VENV)/.test $(VENV)/transformers
	PYTHONPATH=$(abspath $(VENV)/transformers) $(BIN)/pytest tests/integrations/test_transformers.py $(ARGS)

# The oldest client that we claim, against the current server.
test-old-mlflow: $(VENV)/.test $(VENV)/mlflow-3.1
	PYTHONPATH=$(abspath $(VENV)/mlflow-3.1) $(PYTEST) tests/integrations/test_mlflow.py $(ARGS)

test-all: test test-slow test-long test-old-duckdb test-old-mlflow test-transformers

lint: $(VENV)/.lint node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	node_modules/.bin/biome check --error-on-warnings

# The wheel must work away from the checkout. A stale build/ would leak old files into it.
wheel: $(VENV)/.lint
	rm -rf build dist
	$(BIN)/python -m build --wheel --outdir dist .
	$(PYTHON) -m venv dist/venv
	$(call install,dist/venv) dist/*.whl
	folder=$$(mktemp -d) && cd $$folder && $(CURDIR)/dist/venv/bin/evalstore demo && \
		test -s evalstore-demo/report.html && test -s evalstore-demo/site/index.html && rm -r $$folder

# The files that follow from declarations in the source.
generate: $(VENV)/.lint
	$(BIN)/python tools/make_keywords.py
	$(BIN)/ruff format evalstore/keywords.py
	$(BIN)/python tools/make_reference.py

screenshot: $(VENV)/.test
	$(BIN)/python tools/make_screenshot.py

bench: $(VENV)/.test $(VENV)/.bench
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name $(ARGS) || exit; done

simulate: $(VENV)/.test
	$(BIN)/python -m benchmarks.simulate $(ARGS)

# The pages' linter, and axe-core for their tests. Without npm, those tests are skipped.
node_modules/.installed: package.json
	if command -v npm >/dev/null; then npm install --silent --no-package-lock --no-audit --no-fund && touch $@; fi

$(OLD_DUCKDB): | $(BIN)/pip
	$(call install,$(VENV)) --target $@ 'duckdb>=1.5.6,<2'

$(VENV)/transformers: | $(BIN)/pip
	$(BIN)/pip install --quiet --target $@ 'transformers[torch]'

$(VENV)/mlflow-3.1: | $(BIN)/pip
	$(call install,$(VENV)) --target $@ mlflow-skinny==3.1.0

$(VENV)/playwright-1.62: | $(BIN)/pip
	$(call install,$(VENV)) --target $@ 'playwright==1.62.*'

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# A stamp for each extra, so that it is installed once.
$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(call install,$(VENV)) -e .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench $(VENV)/.spark: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(call install,$(VENV)) -e '.[$*]'
	touch $@
