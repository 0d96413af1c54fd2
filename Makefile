# Each target makes the virtual environment itself; only python3 and make are needed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
PACKAGES := dialects targets passes compiler tools

# Without cached bytecode, each process of the tests would compile xDSL and xtac again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint stacks conformance conformance-quick fuzz bench docs

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

demo: $(READY)
	mkdir -p build/demo
	$(BIN)/python examples/make_model.py build/demo/shuffle_net.tflite
	$(BIN)/xtac check build/demo/shuffle_net.tflite -t litert-gpu
	$(BIN)/xtac compile build/demo/shuffle_net.tflite -t litert-gpu -o build/demo/out.tflite

# mypy cannot follow the mapping of folders to packages in pyproject.toml, so it gets links.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typecheck/xtac
	for name in $(PACKAGES); do ln -sfn ../../../$$name build/typecheck/xtac/$$name; done
	$(BIN)/mypy -p xtac
	$(BIN)/mypy --exclude lit.cfg.py scripts benchmarks examples
	$(BIN)/python scripts/check_imports.py

test: lint
	$(BIN)/lit --succinct --verbose tests/lit examples
	$(BIN)/pytest --quiet --numprocesses=auto

# These need ../shared, and install the real stacks on first use.
conformance: $(READY)
	$(BIN)/pytest --quiet -m conformance tests/conformance

# The stacks are installed first, so that no two workers install the same one.
stacks:
	bash ../shared/tools/run judge --help > /dev/null
	bash ../shared/tools/run half-driver > /dev/null

conformance-quick: $(READY) stacks
	$(BIN)/pytest --quiet --numprocesses=auto --dist=loadfile --no-loadscope-reorder \
		-m 'conformance and not slow' tests/conformance

fuzz: $(READY)
	PYTHONPATH=tests $(BIN)/python tests/fuzz/planted.py
	PYTHONPATH=tests $(BIN)/python tests/fuzz/graphs.py 20000
	PYTHONPATH=tests $(BIN)/python tests/fuzz/programs.py 2000
	PYTHONPATH=tests $(BIN)/python tests/fuzz/damage.py 100000

bench: $(READY)
	$(BIN)/python benchmarks/compile_speed.py; speed=$$?; echo; \
		$(BIN)/python benchmarks/growth.py && exit $$speed

docs: $(READY)
	$(BIN)/python scripts/reference.py
