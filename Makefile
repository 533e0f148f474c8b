PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-slow test-browser test-cluster test-install test-examples servers examples \
	lint bench docs screenshots constraints pin-release

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
ifndef TORCH_INDEX
	@echo "Installing torch. On Linux its default build brings about 3 GB of CUDA. With no GPU,"
	@echo "stop now and run: make $(MAKECMDGOALS) TORCH_INDEX=https://download.pytorch.org/whl/cpu"
endif
	$(BIN)/pip install --quiet --constraint constraints.txt $(TORCH_INDEX:%=--no-deps --index-url %) torch
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q hopline service storage workers
	touch $@

demo: $(INSTALLED)
	$(BIN)/hopline demo

# A file's tests share fixtures, so each file goes to one process. Threads that spin while they
# wait would take the other process's core.
test: $(INSTALLED)
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: $(INSTALLED)
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

# Needs Chromium and Firefox: on PATH, or named by CHROMIUM and FIREFOX.
test-browser: $(INSTALLED)
	$(BIN)/pytest -m browser

# Needs Chromium, and postgres, weed and docker-compose: in .servers, as `make servers` leaves
# them, or on PATH.
test-cluster: $(INSTALLED)
	$(BIN)/pytest -m cluster

# The wheel as users get it, on conda-forge's newest Python. Needs micromamba.
test-install:
	folder=$$(mktemp -d) && trap 'rm -rf $$folder' EXIT && tests/install/wheel.sh newest $$folder/env

test-examples: examples
	examples/.venv/bin/python -m pytest -m examples tests/examples

servers: .servers/bin/weed

.servers/bin/weed:
	micromamba create --yes --quiet --prefix $(CURDIR)/.servers --channel conda-forge \
		postgresql seaweedfs docker-compose

examples: examples/.venv/.installed

examples/.venv/.installed: examples/setup.sh examples/requirements.txt $(INSTALLED)
	examples/setup.sh $(BIN)/python
	touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p hopline
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(BENCH)

docs: $(INSTALLED)
	$(BIN)/python docs/make_options.py > docs/options.md

# Every view of the console goes to build/screenshots, and those of the docs to docs/images.
screenshots: $(INSTALLED)
	$(BIN)/pytest -m browser --screenshots=build/screenshots
	cp build/screenshots/console*.png docs/images

# Pin what is in .venv now. torch loses its build tag, so that any platform's wheel matches.
constraints:
	$(BIN)/pip freeze --exclude-editable | sed -E 's/^(torch==[^+]*)\+.*/\1/' > constraints.txt

# Keep what this version stores and answers in tests/releases, for every later one to be held to.
pin-release: $(INSTALLED)
	$(BIN)/python -m tests.releases.pin
