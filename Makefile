PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PACKAGES := cli flows tasks models data_catalog configs

.PHONY: install demo lint system-packages test test-slow pins

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml infra/constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --constraint infra/constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/slideseek demo

# mypy finds the six top-level folders as one package through the link.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typecheck && ln -sfn ../.. build/typecheck/slideseek
	$(BIN)/mypy $(addprefix -p slideseek.,$(PACKAGES))

# The viewer's browser test and METEOR's test skip without these, so they are installed where that is possible.
system-packages:
	@if [ "$$(id -u)" = 0 ] && command -v apt-get > /dev/null && ! { command -v chromium && test -d /usr/share/wordnet; } > /dev/null; \
	then apt-get update -qq && apt-get install -y -qq chromium wordnet-base; fi

test: lint system-packages
	$(BIN)/pytest -m 'not slow'

test-slow: install
	$(BIN)/pytest -m slow

# Run this after changing the dependencies. The file holds names and versions only.
pins:
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file infra/constraints.txt
