PYTHON ?= python3
BIN := .venv/bin
BUILT_FROM := pyproject.toml setup.py $(wildcard src/leastwise/kernels/*.[ch])

.PHONY: demo test docs grid lint lint-page sanitize oldest bench clean

demo: .venv/.package
	$(BIN)/leastwise ols "testscr ~ str" example:caschool --vcov HC1

# The second run repeats the statistics on BLAS alone, as an install with no compiler has them.
test: lint
	$(BIN)/pytest -q
	LEASTWISE_KERNEL=blas $(BIN)/pytest -q $(addprefix tests/,kernels design absorb variance estimators model inference diagnostics)

# The docs as a site with search, in build/docs. A broken link is an error. `make test` runs their examples.
docs: .venv/.docs
	$(BIN)/sphinx-build -q --fail-on-warning --fresh-env docs build/docs
	@echo "Open build/docs/index.html"

# A long run of the property-based grid. A failure prints the SEED and CASE that run it alone.
SEED ?= 1
COUNT ?= 1000
grid: .venv/.test
	GRID_SEED=$(SEED) GRID_COUNT=$(COUNT) GRID_CASE=$(CASE) $(BIN)/pytest -q tests/grid/test_grid.py

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The page's JavaScript and CSS. Needs Node.js, which nothing else here does.
PAGE := src/leastwise/app/static
lint-page: node_modules/.installed
	npx eslint $(PAGE)
	npx tsc --project jsconfig.json
	npx prettier --check "$(PAGE)/*.{js,css}"

node_modules/.installed: package.json
	npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@

# The kernel's tests, on a copy of the package built with the address and undefined-behaviour sanitizers. Needs GCC.
sanitize: .venv/.test
	rm -rf build/sanitize && mkdir -p build/sanitize && cp -R src/leastwise build/sanitize/
	for name in fused effects; do gcc -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -Wall -Wno-psabi -Werror -shared -fPIC \
		-I"$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
		src/leastwise/kernels/$$name.c -o build/sanitize/leastwise/kernels/_$$name.abi3.so || exit; done
	export PYTHONPATH=build/sanitize ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" && \
		$(BIN)/python -c 'from leastwise.kernels import _effects; assert "sanitize" in _effects.__file__' && \
		$(BIN)/python -m pytest -q --capture=sys tests/kernels

# The main job, with each dependency at the lower bound in pyproject.toml. For every test, give OLDEST=tests.
OLDEST ?= tests/project/test_texts.py tests/cli/test_predicting.py tests/absorb/test_effects.py tests/estimators/test_accuracy.py \
	tests/variance/test_against_r.py $(addprefix tests/sources/test_,formats.py arrow_types.py r_and_gretl.py) \
	tests/app/test_safety.py \
	$(addprefix tests/output/test_,commands.py tables.py)
oldest: build/oldest/bounds.txt
	build/oldest/bin/pytest -q --disable-warnings $(OLDEST)

build/oldest/bounds.txt: $(BUILT_FROM)
	$(PYTHON) -m venv --clear $(@D)
	sed -nE '/^dependencies/,$$ s/.*"([a-z0-9-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml > $@.new
	$(@D)/bin/pip install -q --no-compile -c $@.new -e ".[test]"
	mv $@.new $@

bench: .venv/.bench
	$(BIN)/python benchmarks/run.py $(ONLY)

clean:
	rm -rf .venv build node_modules src/*.egg-info src/leastwise/kernels/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.package: $(BUILT_FROM) | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.test .venv/.lint .venv/.docs .venv/.bench: .venv/.%: $(BUILT_FROM) | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@ .venv/.package
