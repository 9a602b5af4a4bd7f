# Each target makes its own environment, and remakes it when the requirements change.
# The interpreter is the version in .python-version, which every test dependency has a wheel for,
# or else python3.
PINNED_PYTHON := python$(shell cat .python-version)
PYTHON ?= $(shell $(PINNED_PYTHON) -c '' 2>/dev/null && echo $(PINNED_PYTHON) || echo python3)

# pip compiles no bytecode, since most installed modules are never imported. Python caches the rest.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest compile lint docs bench

demo: .venv/ready
	.venv/bin/twinsvm train example:breast_cancer -o demo.twinsvm --report demo.html

test: .venv-test/ready
	$(MAKE) --no-print-directory -j 2 compile lint
	$(MAKE) --no-print-directory pytest

pytest: .venv-test/ready
	.venv-test/bin/pytest -q -n auto --maxprocesses 4 --dist loadfile

# Otherwise each test worker would compile the same functions.
compile: .venv-test/ready
	.venv-test/bin/twinsvm compile

lint: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports

# The site shares the tests' environment, since it imports the package to read its docstrings.
docs: .venv-test/ready
	rm -rf build/site
	.venv-test/bin/sphinx-build --quiet --fail-on-warning --conf-dir docs/site . build/site
	@echo "Open build/site/index.html"

bench: .venv-bench/ready
	$(if $(DATA),,$(error Give the data directory: make bench DATA=directory))
	.venv-bench/bin/python benchmarks/run.py $(DATA) $(SUITES)

.venv/ready: EXTRA =
.venv-test/ready: EXTRA = [test,docs]
.venv-bench/ready: EXTRA = [bench]

%/ready: pyproject.toml .python-version
	$(PYTHON) -m venv --clear $*
	$*/bin/python -m pip install -qq --no-compile --editable ".$(EXTRA)"
	touch $@
