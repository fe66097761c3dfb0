# Each target sets up what it needs in .venv, with the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
LLAMA_CPP := $(or $(shell command -v llama-batched-bench),$(VENV)/llama.cpp/bin/llama-batched-bench)

.PHONY: demo test test-awq lint bench gpu-check install install-dev

demo: install
	$(BIN)/python launch.py -m +experiment=demo
	$(BIN)/python analyze.py results/demo

# One thread for each test process, as there is a process for each core.
test: install-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --dist loadfile

# Apart, as the awq extra needs a C compiler and slows every import of transformers.
test-awq: install-dev
	$(INSTALL) -e '.[awq]'
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 tests/engines/native/test_weights.py -k 'awq or adapter'

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# DATA is a folder with mmlu/test.jsonl and gsm8k/test.jsonl.
bench: $(VENV)/.bench $(LLAMA_CPP)
	$(BIN)/python -m benchmarks.speed $(if $(DATA),--data '$(DATA)') --llama-cpp '$(LLAMA_CPP)'
	$(BIN)/python -m benchmarks.sampler
	$(BIN)/python -m benchmarks.overhead

# Ends in a summary to send us. ARGS=--help lists the options.
gpu-check: install
	@$(BIN)/python -m benchmarks.gpu $(ARGS)

install: $(VENV)/.base
install-dev: $(VENV)/.dev

$(VENV)/.base: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) torch==2.13.0
	$(INSTALL) -e .
	touch $@

# A CPU build of torch comes without Triton, whose interpreter tests the GPU kernels.
# This is the version that torch 2.13.0 brings to a GPU user.
$(VENV)/.dev: $(VENV)/.base
	$(INSTALL) -e '.[dev]'
	[ "$$(uname)" != Linux ] || $(BIN)/python -c 'import triton' 2>/dev/null || $(INSTALL) --no-deps triton==3.7.1
	touch $@

$(VENV)/.bench: $(VENV)/.base
	$(INSTALL) -e '.[bench]'
	touch $@

$(VENV)/llama.cpp/bin/llama-batched-bench:
	-micromamba create -q -y -p $(abspath $(VENV))/llama.cpp -c conda-forge 'llama.cpp=*=cpu*'
