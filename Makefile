# Each target creates .venv when it is missing or the requirements have changed.
PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed
CONSTRAINTS := requirements/constraints.txt
PIP_INSTALL := -m pip install --quiet --only-binary :all:
PROJECT := --editable '.[export,field,devices,dev]'

# The path of the first interpreter of version $(1). Each candidate is run, because a version manager's shim can exist
# without its interpreter.
find_python = $(shell for name in python$(1) python3 python "$$(uv python find $(1) 2>/dev/null)"; do \
	"$$name" -c 'import sys; assert sys.version.startswith("$(1)."); print(sys.executable)' 2>/dev/null && break; done)
PYTHON ?= $(or $(call find_python,$(PYTHON_VERSION)),$(error Python $(PYTHON_VERSION) was not found. Install it \
	(uv python install $(PYTHON_VERSION), or from python.org), or pass PYTHON=/path/to/python))
# The plain install is tested on the newest Python that it supports.
WHEEL_PYTHON ?= $(or $(call find_python,3.15),$(PYTHON))

.PHONY: install upgrade demo test test-slow test-wheel lint bench

install: $(INSTALLED)

$(INSTALLED): setup.py .python-version $(wildcard requirements/*.txt)
	$(BIN)/python -c 'import sys; assert sys.version.startswith("$(PYTHON_VERSION).")' 2>/dev/null \
		|| "$(PYTHON)" -m venv --clear .venv
	$(BIN)/python $(PIP_INSTALL) --constraint $(CONSTRAINTS) $(PROJECT)
	touch $@

# Install the latest release of every library and record the versions. Run .ci/run before committing them.
upgrade:
	"$(PYTHON)" -m venv --clear .venv
	$(BIN)/python $(PIP_INSTALL) $(PROJECT)
	{ echo '# The tested versions, written by `make upgrade`.'; \
		$(BIN)/python -m pip list --format freeze --exclude-editable --exclude mmagri --exclude pip; } > .venv/constraints.txt
	mv .venv/constraints.txt $(CONSTRAINTS)
	touch $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/mmagri train esppd_s_quick --img-size 128 --tile off --epochs 8

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 10

test-slow: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 -m slow -raP $(ARGS)

test-wheel: $(INSTALLED)
	tools/test_wheel.sh $(BIN)/python "$(WHEEL_PYTHON)"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Ultralytics is AGPL, so it has an environment of its own.
.venv-peer/.installed: Makefile
	"$(PYTHON)" -m venv .venv-peer
	.venv-peer/bin/python -m pip install --quiet --constraint $(CONSTRAINTS) \
		ultralytics ncnn nncf onnx onnxruntime onnxscript onnxslim openvino pnnx sahi
	touch $@

bench: $(INSTALLED) .venv-peer/.installed
	$(BIN)/python tools/benchmarks/bench.py --peer .venv-peer/bin/python $(ARGS)
