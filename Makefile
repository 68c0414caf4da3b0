PYTHON ?= python3
BIN := .venv/bin
RECENT_DRIVER := .drivers/lavapipe
ON_RECENT_DRIVER = VK_DRIVER_FILES=$$(ls $(CURDIR)/$(RECENT_DRIVER)/share/vulkan/icd.d/lvp_icd.*.json)

.PHONY: run test test-recent lint bench driver

run: driver
	$(BIN)/webnn-server serve

test: .venv/installed-test driver
	$(BIN)/pytest -n 2 --dist worksteal

# The tests whose results depend on the driver, on conda-forge's recent Mesa.
test-recent: .venv/installed-test $(RECENT_DRIVER)
	$(ON_RECENT_DRIVER) $(BIN)/pytest -n 2 --dist worksteal tests/device

lint: .venv/installed-lint .venv/installed-test .venv/installed-bench
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-bench $(RECENT_DRIVER)
	$(ON_RECENT_DRIVER) $(BIN)/python -m benchmarks

driver: .venv/installed
	@scripts/ensure-driver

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
