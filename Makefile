PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

PACKAGES := gcc g++ libc6-dev binutils clang-19 llvm-19 graphviz patch libsqlite3-dev \
	libunwind-dev python3-venv pkg-config cmake git sqlite3 openvswitch-source \
	libbearssl-dev libpcap-dev
LINT_PACKAGES := clang-tidy clang-format
FUZZ_PACKAGES := clang libclang-rt-dev
FUZZ_SECONDS ?= 60
FUZZ_PROGRAMS ?= 200
# A file's tests share builds and recordings, so they stay with one worker.
export WORKERS ?= --numprocesses auto --maxprocesses 4 --dist loadfile
NATIVE_SOURCES := $(shell find edl store tracer hotcall toolchain -name '*.[ch]')

.PHONY: help setup packages demo test test-slow lint sanitize install-check check soak fuzz bench screenshot study suite clean

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

setup: $(VENV)/installed ## Install the Debian packages, and callfold into .venv

packages:
	@sh .ci/install-packages $(PACKAGES)

$(VENV)/installed: pyproject.toml setup.py $(NATIVE_SOURCES) | packages
	@echo "Installing callfold and the Python packages of pyproject.toml into $(VENV)"
	@test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@PYTHONWARNINGS=ignore $(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

demo: setup ## Record Open vSwitch, find its wasted transitions and measure the gain
	@$(BIN)/callfold ovs demo -o out

test: setup ## Run all tests but the slow ones (the first run builds Open vSwitch, for about four minutes)
	$(BIN)/pytest $(WORKERS) -m "not slow"

test-slow: setup ## Run the tests that take many programs, a guide or a switch through the whole flow
	$(BIN)/pytest $(WORKERS) -m slow

lint: setup ## Run ruff, mypy, the C compiler's warnings and clang-tidy
	@sh .ci/install-packages $(LINT_PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python .ci/check_types.py
	$(BIN)/python .ci/check_c.py
	$(BIN)/python -m callfold.ovs.lint $(wildcard tests/ovs/*.c)

sanitize: setup ## Run the tests of the C code under ASan and UBSan, then under TSan
	sh .ci/sanitize address,undefined
	sh .ci/sanitize thread

install-check: setup ## Run the demo from a wheel, in a clean environment outside the checkout
	$(BIN)/python .ci/check_install.py $(INSTALL_OPTIONS)

check: lint sanitize install-check test test-slow ## What CI runs

soak: setup ## Attach and detach 200 times each to the switch and to four test programs
	CALLFOLD_TEST_CYCLES=200 $(BIN)/pytest tests/ovs/test_attach.py tests/tracer/targets/test_attach.py

fuzz: setup ## Fuzz the file readers, the collector and the trusted half for FUZZ_SECONDS each; fold FUZZ_PROGRAMS programs
	@sh .ci/install-packages $(FUZZ_PACKAGES)
	sh .ci/fuzz $(FUZZ_SECONDS) $(FUZZ_PROGRAMS)

bench: setup ## Time every part against its yardstick; ONLY=runtime picks one
	@$(BIN)/python bench/run.py $(ONLY)

screenshot: setup ## Draw the manual's pictures again
	PYTHONPATH=bench $(BIN)/python docs/screenshot.py docs

study: setup ## Time every variant of Open vSwitch, for three minutes, into out/
	@$(BIN)/callfold ovs bench -o out

suite: setup ## Run Open vSwitch's own tests on three variants (several minutes each)
	for variant in slow refactor bundle; do $(BIN)/callfold ovs check --variant $$variant || exit; done

clean: ## Remove what was built here; the switch stays in its cache
	rm -rf $(VENV) build out *.egg-info */*.so */callfold-*
