PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
LOWEST ?= .venv-lowest
TOOLS ?= $(CURDIR)/.tools
# Idle threads sleep instead of spinning, since two test processes share the cores.
PYTEST := OPENBLAS_THREAD_TIMEOUT=4 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -n 2 --dist loadscope

.PHONY: demo test quick test-external test-lowest lint docs keys constraints clean

demo: $(VENV)/.core  ## simulate an analysis, train on it and write demo-run/report.html
	$(BIN)/mvakit demo --force

test: $(VENV)/.dev  ## run the tests, the docs' examples among them
	$(PYTEST) -m "not external" $(ARGS)

quick: $(VENV)/.dev  ## the tests that are not marked slow
	$(PYTEST) -m "not slow and not external" $(ARGS)

test-external: $(VENV)/.dev $(TOOLS)/.installed  ## the tests against ROOT, Verilator, Yosys, hls4ml, pyfact, gammapy, Keras and CatBoost
	PATH="$$PATH:$(TOOLS)/conda/bin" PYTHONPATH=$(TOOLS)/python \
		$(PYTEST) -m external $(ARGS)

test-lowest: $(LOWEST)/.installed  ## the tests, with dependencies at the lower bounds of pyproject.toml
	$(LOWEST)/bin/pytest -n 2 --dist loadscope -m "not external" $(ARGS)

lint: $(VENV)/.dev  ## style, types and the layering of the packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev  ## build the manual as a site, in site/
	$(BIN)/mkdocs build --strict

keys: $(VENV)/.dev  ## write the reference of keys from the source
	$(BIN)/python docs/write_keys.py

constraints: $(VENV)/.dev  ## pin the versions that the environment holds now
	$(BIN)/python -m pip freeze --all --exclude pip --exclude-editable | sed 's/+.*//' > constraints.txt

clean:
	rm -rf $(VENV) $(LOWEST) $(TOOLS) build dist site src/*.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing mvakit in $(VENV) ..."
	$(INSTALL) -e .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing mvakit, its extras and the test tools in $(VENV) ..."
	$(INSTALL) -e ".[dev]"
	@touch $@ $(VENV)/.core

# Without their dependencies, some of which no longer build. The tests need none of those.
$(TOOLS)/.installed: Makefile | $(BIN)/python
	micromamba create --yes --quiet --prefix $(TOOLS)/conda --channel conda-forge root_base 'verilator>=5.048' yosys
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(TOOLS)/python pyfact hls4ml 'setuptools<81' pyirf==0.13.0 gammapy==2.1 regions==0.10 \
		keras==3.16.0 absl-py namex optree catboost==1.2.10 six skl2onnx==1.20.0
	@touch $@

# Each "name>=version" becomes name==version, except for the build tool. What those packages need
# in turn is left to pip, and so is the newest version that fits.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	grep -oE '"[^" ]+>=[0-9.]+' pyproject.toml | sed -E 's/"//; s/\[.*\]//; s/>=/==/' \
		| grep -v '^setuptools' > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
		-c $(LOWEST)/bounds.txt -e ".[test]"
	@touch $@
