PYTHON ?= python3
BIN := .venv/bin
# Kernels check no bounds, so the tests that drive them hardest run once more with checks.
ENGINE_TESTS := $(addprefix tests/engine/test_,index.py confidence.py corrections.py honesty.py)
ENGINE_TESTS += tests/meaning/test_head.py tests/rising/test_watch.py

# More than there are cores, since many tests wait. Each worker starts a Kafka of its own.
WORKERS ?= 4

.PHONY: demo console test test-all test-bounds kernels kafka lint tools servers
.PHONY: stack faults cluster-faults sentinel-faults check-install check-teacher record-debezium bench clean

demo: .venv/installed  ## tag a sample stream, with no servers
	@$(BIN)/knnstream demo

console: .venv/installed-serve  ## open the console on the sample, until Ctrl-C
	@$(BIN)/knnstream serve --sample --open

test:  ## the linter, the type checker and all tests, side by side
	@$(MAKE) --no-print-directory --jobs lint test-all test-bounds

test-all: kernels kafka
	$(BIN)/pytest -q -ra --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

test-bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -p no:cacheprovider $(ENGINE_TESTS)

kernels: .venv/installed-dev  # compiled once, rather than by every worker
	$(BIN)/python -c 'from knnstream.model.model import warm_up; warm_up()'
	$(BIN)/python -c 'from knnstream.model.preparing import warm_up_meaning; warm_up_meaning()'

kafka: .venv/installed-dev tools  # fetched while the kernels compile; the tests report a failure
	-@$(BIN)/python -c 'from tests.servers.kafka_server import fetch_jars; fetch_jars()'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

tools:  ## install the programs that the tests run
	@sh scripts/install-tools.sh

servers:  ## install only what Kafka and Redis need
	@sh scripts/install-tools.sh servers

stack: .venv/installed servers  ## Kafka, Redis and the daemon on loopback, until Ctrl-C
	@$(BIN)/python -m tests.servers.stack

SEED ?= 1
faults: .venv/installed-dev servers  ## the long form of the fault test
	$(BIN)/pytest tests/daemon/test_faults.py --long-faults=$(SEED) -s

cluster-faults: .venv/installed-dev servers  ## the same on three brokers, with Redis failovers
	$(BIN)/pytest tests/daemon/cluster_faults.py --long-faults=$(SEED) -s

sentinel-faults: .venv/installed-dev servers  ## the same with failovers by Redis Sentinel
	$(BIN)/pytest tests/daemon/test_sentinel.py --long-faults=$(SEED) -s

check-install: .venv/installed-dev tools  ## install a wheel and a git URL elsewhere, and run them
	$(BIN)/pytest tests/deploy/check_install.py

check-teacher: .venv/installed-dev  ## from Kafka to a revision, with a real llama-server
	@sh scripts/install-tools.sh teacher
	$(BIN)/pip install --quiet --disable-pip-version-check gguf
	$(BIN)/pytest tests/teacher/llama.py

record-debezium: .venv/installed-dev servers  ## record tests/topics/debezium anew; needs PostgreSQL and MongoDB
	$(BIN)/python -m tests.topics.debezium.record $(SET_UPS)

bench: .venv/installed servers  ## the figures of docs/speed.md; DATA names the folder of corpora
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[bench]'
	for part in speed questions rivals scale formats serve corrections rebuild journal; do $(BIN)/python -m benchmarks.$$part "$(DATA)" || exit; done

clean:
	rm -rf .venv .cache .hypothesis .mypy_cache .pytest_cache .ruff_cache build dist

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("knnstream needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -e .
	@touch $@

.venv/installed-serve: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[serve]'
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]'
	@touch $@
