# Every target sets up .venv first, from Python 3.11 or 3.12. Name another with `make PYTHON=python3.12`.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test benchmark lint setup lock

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

# Regenerates the lock after a change to pyproject.toml. It needs uv; ARGS=--upgrade moves the pins on.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock $(ARGS)
