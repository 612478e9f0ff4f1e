PYTHON ?= $(shell workflow/find_python.sh)
# TORCH=cpu takes torch's CPU build from PyTorch's own index, in place of PyPI's CUDA build.
TORCH_INDEX ?= https://download.pytorch.org/whl/$(TORCH)

BIN := .venv/bin
BENCH_BIN := .venv-bench/bin
WORKFLOW_STAMP := .venv/.workflow-installed
TEST_STAMP := .venv/.test-installed
BENCH_STAMP := .venv-bench/.installed
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4
LOCK := $(BIN)/uv pip compile pyproject.toml --universal --upgrade --quiet --no-header \
	--no-annotate --python-version $(shell cat .python-version)
BENCH_DATA := $(addprefix results/prepared/,epinions wikitext mnist cifar10)

.PHONY: install demo paper test test-workflow test-install test-pins test-gpu-host test-slurm
.PHONY: lint format bench bench-scale bench-quality check-gpu docs constraints

install: $(WORKFLOW_STAMP)

$(BIN)/pip $(BENCH_BIN)/pip:
	@"$(PYTHON)" workflow/check_platform.py
	"$(PYTHON)" -m venv $(@:/bin/pip=)

# $(1) is an environment's bin directory, $(2) its pins, and $(3) the extras.
define install-extras
	@$(1)/python workflow/check_platform.py
	$(if $(TORCH),$(1)/pip install --quiet --no-deps -c $(2) torch --index-url $(TORCH_INDEX))
	$(1)/pip install --quiet -c $(2) -e '.[$(3)]' ./workflow/hook
	touch $@
endef

$(WORKFLOW_STAMP): pyproject.toml constraints.txt $(wildcard workflow/hook/*.*) | $(BIN)/pip
	$(call install-extras,$(BIN),constraints.txt,workflow)

$(TEST_STAMP): $(WORKFLOW_STAMP)
	$(call install-extras,$(BIN),constraints.txt,test)

# The peers have an environment of their own, since numba holds NumPy back.
$(BENCH_STAMP): pyproject.toml benchmarks/constraints.txt | $(BENCH_BIN)/pip
	$(call install-extras,$(BENCH_BIN),benchmarks/constraints.txt,bench)

# OPTIONS go to Snakemake: make paper OPTIONS="--cores 4 --config skip=celeba"
demo: $(WORKFLOW_STAMP)
	$(BIN)/snakemake all $(OPTIONS) --configfile config/demo.yaml

paper: $(WORKFLOW_STAMP)
	$(BIN)/snakemake all $(OPTIONS)

test: $(TEST_STAMP)
	$(PYTEST)

test-workflow: $(TEST_STAMP)
	$(PYTEST) -m slow --dist loadfile

test-install:
	PYTHON="$(PYTHON)" tests/install.sh

test-pins: $(TEST_STAMP)
	tests/pins.sh

test-gpu-host:
	tests/gpu_host.sh

test-slurm: $(TEST_STAMP)
	tests/workflow/slurm/one-node-cluster.sh $(BIN)/pytest -m slurm

lint: $(TEST_STAMP)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow/rules
	$(BIN)/snakemake --lint

format: $(TEST_STAMP)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt Snakefile workflow/rules

bench: $(BENCH_STAMP)
	$(BENCH_BIN)/snakemake $(BENCH_DATA) --quiet all
	$(BENCH_BIN)/python benchmarks/peers.py $(OPTIONS)
	OMP_NUM_THREADS=1 $(BENCH_BIN)/python benchmarks/reading.py

bench-scale: $(WORKFLOW_STAMP)
	$(BIN)/python benchmarks/scale.py $(OPTIONS)
	$(BIN)/python benchmarks/planning.py

# PARETOVAE_DATA must name a directory with tables/, epinions/ and flowers/.
bench-quality: $(BENCH_STAMP)
	$(BENCH_BIN)/python benchmarks/estimator.py
	$(BENCH_BIN)/python benchmarks/denoiser.py $(OPTIONS)

check-gpu: $(WORKFLOW_STAMP)
	$(BIN)/python benchmarks/check_gpu.py $(OPTIONS)

docs: $(TEST_STAMP)
	$(BIN)/python docs/tools/api.py
	$(BIN)/python docs/tools/configuration.py

# Pin the latest releases, for every platform. Run `make test-pins` afterwards.
constraints: $(TEST_STAMP)
	$(LOCK) --extra test -o constraints.txt
	$(LOCK) --extra bench -o benchmarks/constraints.txt
