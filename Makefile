PYTHON ?= python3
BIN := .venv/bin
RECENT_DRIVER := .drivers/lavapipe
S3_SERVER := .drivers/seaweedfs
ON_RECENT_DRIVER = VK_DRIVER_FILES=$$(ls $(CURDIR)/$(RECENT_DRIVER)/share/vulkan/icd.d/lvp_icd.*.json)
# The variables also reach the build's own requirements; which of them does depends on pip's version.
PINNED := PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt PIP_DISABLE_PIP_VERSION_CHECK=1
UV := build/uv/bin/uv
VULKAN_PACKAGES := mesa-vulkan-drivers libvulkan1 vulkan-validationlayers
TEST_RUNNER := hypothesis pytest safetensors
OLDEST_TOOLS := $(TEST_RUNNER) pytest-xdist onnxruntime huggingface-hub tokenizers trustme tritonclient geventhttpclient

.PHONY: run run-recent test test-recent test-drivers test-models test-clients test-library test-ray test-oldest
.PHONY: bench bench-kernels lint lint-python lint-javascript constraints driver test-tools all-tools conda-tools debian-tools

run: .venv/installed-onnx driver
	$(BIN)/webnn-server serve

# Without a GPU: serve on conda-forge's recent Mesa, which is quicker than Debian 12's.
run-recent: .venv/installed-onnx driver $(RECENT_DRIVER)
	$(ON_RECENT_DRIVER) $(BIN)/webnn-server serve

test: .venv/installed-test driver test-tools
	$(BIN)/pytest -n 2 --dist worksteal

# The tests whose results depend on the driver, on conda-forge's recent Mesa.
test-recent: .venv/installed-test $(RECENT_DRIVER)
	$(ON_RECENT_DRIVER) $(BIN)/pytest -n 2 --dist worksteal tests/device

# A slice on SwiftShader and degraded, under Vulkan's validation, and through Tint and naga.
test-drivers: .venv/installed-test test-tools
	-@scripts/system-packages $(VULKAN_PACKAGES)
	$(BIN)/pytest -n 2 --dist loadgroup tests/drivers/check_drivers.py

# Large models against ONNX Runtime: all of them, or those that MODELS names. It fetches and exports
# them into the user's cache folder. Without MODELS, it then runs the guide for PyTorch.
test-models: .venv/installed-test $(RECENT_DRIVER)
	$(ON_RECENT_DRIVER) $(BIN)/python -m tests.importer.real_models $(MODELS)
	$(if $(MODELS),,$(ON_RECENT_DRIVER) $(BIN)/pytest tests/guides/check_pytorch.py)

# Browser clients in Chromium on SmolLM2 and Whisper, which it exports into the user's cache folder.
test-clients: .venv/installed-test test-tools $(RECENT_DRIVER)
	$(ON_RECENT_DRIVER) $(BIN)/pytest -s tests/polyfill/check_*.py

# Every built-in case through the Python library, in process and on a server; then its chat example;
# then programs that were written for ONNX Runtime, which have a venv of their own.
test-library: .venv/installed-test build/programs/installed $(RECENT_DRIVER)
	$(ON_RECENT_DRIVER) $(BIN)/python -m tests.library.suites
	$(ON_RECENT_DRIVER) $(BIN)/pytest -s tests/library/check_chat.py
	$(ON_RECENT_DRIVER) build/programs/bin/pytest -s tests/library/check_programs.py

build/programs/installed: pyproject.toml
	$(PYTHON) -m venv build/programs
	$(PINNED) build/programs/bin/pip install --quiet --editable '.[onnx]' $(TEST_RUNNER) \
		rapidocr==3.10.0 piper-tts==1.8.0 fastembed==0.10.1
	@touch $@

# PyTorch and Optimum each need a venv. It is made when a model first has to be exported.
build/export/installed build/optimum/installed: build/%/installed: pyproject.toml
	$(PYTHON) -m venv build/$*
	build/$*/bin/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

# Two Ray Serve replicas. Ray is large, so it has a venv of its own.
test-ray: driver test-tools
	$(PYTHON) -m venv build/ray
	$(PINNED) build/ray/bin/pip install --quiet --editable '.[ray,browser]' $(TEST_RUNNER)
	build/ray/bin/pytest tests/deploy/check_ray.py

# The tests of the service, the importer and the store on the oldest versions that pyproject.toml allows.
test-oldest: driver test-tools $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python build/oldest
	$(UV) pip install --python build/oldest --resolution lowest-direct --editable '.[examples,s3,browser]'
	$(UV) pip install --python build/oldest $$(grep $(OLDEST_TOOLS:%=-e ^%==) constraints.txt)
	build/oldest/bin/pytest -n 2 --dist worksteal tests/service tests/api tests/polyfill/test_protocol.py \
		tests/importer tests/deploy/test_store.py tests/deploy/test_names.py tests/deploy/test_format_1.py

constraints: $(UV)
	$(UV) pip compile --quiet pyproject.toml --extra test --extra lint --extra ray --python-version 3.11 \
		--no-annotate --custom-compile-command 'make constraints' --output-file constraints.txt

lint: lint-python lint-javascript

lint-python: .venv/installed-lint .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lint-javascript: node_modules
	npm run --silent lint

bench: .venv/installed-bench $(RECENT_DRIVER)
	$(ON_RECENT_DRIVER) $(BIN)/python -m benchmarks

# The part that needs no download and no peer, on this machine's own driver.
bench-kernels: .venv/installed-onnx driver
	$(BIN)/python -m benchmarks.kernels

driver: .venv/installed
	@scripts/ensure-driver

# Tests whose tool is missing skip and say so.
test-tools:
	-@command -v chromium >/dev/null || scripts/system-packages chromium
	-@! command -v npm >/dev/null || $(MAKE) --no-print-directory node_modules
	-@! command -v micromamba >/dev/null || $(MAKE) --no-print-directory $(S3_SERVER)

# For `make -j`: all that CI needs, with one job for each package manager.
all-tools: .venv/installed-test,lint node_modules conda-tools debian-tools
	@touch .venv/installed .venv/installed-test .venv/installed-lint

conda-tools:
	@$(MAKE) --no-print-directory $(S3_SERVER)
	@$(MAKE) --no-print-directory $(RECENT_DRIVER)

debian-tools: | $(BIN)/pip
	-@scripts/system-packages chromium $(VULKAN_PACKAGES)

node_modules: package.json
	npm install --no-audit --no-fund --loglevel error
	@touch $@

$(S3_SERVER):
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge seaweedfs=4.18

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12 ..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/system-packages python3-venv
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PINNED) $(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(PINNED) $(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@

$(UV): | $(BIN)/pip
	$(PYTHON) -m venv build/uv
	$(PINNED) build/uv/bin/pip install --quiet 'uv>=0.13,<0.14'

$(RECENT_DRIVER):
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge mesa-lavapipe=26.2
