PYTHON ?= python3
BIN := .venv/bin
RECENT_DRIVER := .drivers/lavapipe
S3_SERVER := .drivers/seaweedfs
ON_RECENT_DRIVER = VK_DRIVER_FILES=$$(ls $(CURDIR)/$(RECENT_DRIVER)/share/vulkan/icd.d/lvp_icd.*.json)

.PHONY: run test test-recent lint bench driver test-tools

run: driver
	$(BIN)/webnn-server serve

test: .venv/installed-test driver test-tools
	$(BIN)/pytest -n 2 --dist worksteal

# The tests whose results depend on the driver, on conda-forge's recent Mesa.
test-recent: .venv/installed-test $(RECENT_DRIVER)
	$(ON_RECENT_DRIVER) $(BIN)/pytest -n 2 --dist worksteal tests/device

lint: .venv/installed-lint .venv/installed-test node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm run --silent lint

bench: .venv/installed-bench $(RECENT_DRIVER)
	$(ON_RECENT_DRIVER) $(BIN)/python -m benchmarks

driver: .venv/installed
	@scripts/ensure-driver

# Tests whose tool is missing skip and say so.
test-tools:
	-@command -v chromium >/dev/null || scripts/system-packages chromium
	-@! command -v npm >/dev/null || $(MAKE) --no-print-directory node_modules
	-@! command -v micromamba >/dev/null || $(MAKE) --no-print-directory $(S3_SERVER)

node_modules: package.json
	npm install --no-audit --no-fund --loglevel error
	@touch $@

$(S3_SERVER):
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge seaweedfs=4.18

$(BIN)/pip:
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/system-packages python3-venv
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

$(RECENT_DRIVER):
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge mesa-lavapipe=26.2
