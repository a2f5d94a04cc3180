PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
BIN := $(VENV)/bin
# Where torch comes without its GPU libraries. With TORCH_INDEX= it comes with them.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
PROCESSES ?= 2
MARKS ?= not slow
PYTEST := $(BIN)/python -m pytest -n $(PROCESSES) --dist loadfile --no-loadscope-reorder

.PHONY: run test slow-test cluster-test slurm-test lowest-test lint tables docs benchmark install wheel pins

run: install  ## the quickstart study and its report
	$(BIN)/hybrid-mil run quickstart --out runs/quickstart
	$(BIN)/hybrid-mil report runs/quickstart

test: install  ## with MARKS= it runs the slow tests too
	$(PYTEST) -m '$(MARKS)'
ifeq ($(MARKS),not slow)
	@echo 'Deselected: the clusters, Slurm, faults, walk-throughs and long runs. `make slow-test` has them.'
endif

slow-test: install  ## all the other tests: faults, long runs, and the next two targets
	$(PYTEST) -m slow

cluster-test: install  ## ray up and ray submit, on three nodes made of namespaces
	$(BIN)/python -m pytest tests/cluster/test_cluster.py -v

slurm-test: install  ## cluster/slurm.sh under a real Slurm, on two such nodes
	$(BIN)/python -m pytest tests/cluster/test_slurm.py -v

lowest-test:  ## the quick tests, with the lowest version that pyproject.toml allows of each package
	mkdir -p build
	sed 's/\[[a-z]*\]>=/>=/' pyproject.toml | grep -oE '"[a-z0-9-]+>=[0-9.]+' | sed 's/"//; s/>=/==/' > build/lowest.txt
	$(MAKE) test VENV=.venv-lowest CONSTRAINTS=build/lowest.txt

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tables: install  ## the reference's tables of commands and keys, from the code
	$(BIN)/python docs/tables.py

docs: install
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/site
	@echo Open build/site/docs/index.html

benchmark: install
	$(BIN)/python -m benchmarks.trainer

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
ifneq ($(TORCH_INDEX),)
	-$(BIN)/python -m pip install --quiet --retries 1 --no-deps torch --index-url $(TORCH_INDEX) --constraint $(CONSTRAINTS)
endif
	$(BIN)/python -m pip install --quiet --editable '.[dev]' --constraint $(CONSTRAINTS)
	touch $@

wheel: install  ## what the cluster configurations ship to the nodes
	rm -rf dist
	$(BIN)/python -m build --wheel --no-isolation
	cp constraints.txt dist/

pins:  ## pin what is installed now, after the tests have passed with it
	echo '# The tested versions, on Python 3.11. Written by `make pins`.' > constraints.txt
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' >> constraints.txt
