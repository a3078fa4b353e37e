# Every target sets up .venv first, from Python 3.11 or 3.12. Name another with `make PYTHON=python3.12`.
PYTHON ?= python3
# PyCaret and auto-sklearn each get an environment of their own, from Python 3.9.
PYTHON39 ?= python3.9
AUTOML := ga/automl/requirements
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test benchmark lint setup lock extras pycaret autosklearn

demo: $(READY)
	$(BIN)/surefoot demo $(ARGS)

test: $(READY)
	$(BIN)/pytest $(ARGS)

# Needs Java. ARGS names parts and filters; see docs/benchmarks.md.
benchmark: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(READY)

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' || { \
		echo "Surefoot needs Python 3.11 or 3.12, and $(PYTHON) is neither. Try: make PYTHON=python3.12" >&2; \
		exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --requirement requirements.lock --editable .
	@echo "Compiling the model's kernels, once."
	$(BIN)/python -c "import ensemble; ensemble.warm_up()"
	@touch $@

# The AutoML back ends; see docs/automl.md. Each lock is complete, so pip has nothing to resolve.
INSTALL := -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --requirement

extras: $(READY)
	$(BIN)/python $(INSTALL) $(AUTOML)/extras.lock

pycaret autosklearn:
	$(PYTHON39) -m venv .venv/$@
	.venv/$@/bin/python $(INSTALL) $(AUTOML)/$@.lock
	@echo "$(CURDIR)/.venv/$@/bin/python"

COMPILE := uv pip compile --no-header --no-annotate --quiet

# Regenerates the locks after a change to what they pin. It needs uv; ARGS=--upgrade moves the pins on.
lock:
	$(COMPILE) pyproject.toml --extra dev --universal --python-version 3.11 \
		--output-file requirements.lock $(ARGS)
	$(COMPILE) pyproject.toml --extra autogluon --extra flaml --extra tpot --universal --python-version 3.11 \
		--constraint requirements.lock --output-file $(AUTOML)/extras.lock $(ARGS)
	for name in pycaret autosklearn; do \
		$(COMPILE) $(AUTOML)/$$name.in --python $(PYTHON39) --output-file $(AUTOML)/$$name.lock $(ARGS) || exit; \
	done
