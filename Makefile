# `make paper` and `make test` each build .venv first, with the Python of .python-version. It comes
# from a conda tool, else from PATH, else from uv. `make CONDA=` skips conda.
VERSION := $(shell cat .python-version)
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) >/dev/null && echo $(tool))))
PYTHON ?= python$(VERSION) python3 python
# The shell expands this, inside quotes, so the path may hold spaces and other special characters.
VENV := $$PWD/.venv
READY := .venv/.ready
IN_VENV := PATH="$(VENV)/bin:$$PATH"
PYTEST := -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

.PHONY: paper verify test test-latest lint lab environment pins

paper: $(READY) .git
	$(IN_VENV) capaudit fetch
	$(IN_VENV) dvc repro

verify: paper
	$(IN_VENV) capaudit verify --scores all

test: $(READY)
	$(IN_VENV) python $(PYTEST)

# The quick tests, without the public data sets, on the latest Python, which has no onnxruntime.
test-latest: $(READY)
	.venv/bin/uv venv --quiet --allow-existing --python 3.15 build/venv-latest
	.venv/bin/uv pip install --quiet --python build/venv-latest --requirement requirements.txt --editable .
	CAPAUDIT_MIRROR= PATH="$$PWD/build/venv-latest/bin:$$PATH" python $(PYTEST) -m "not slow"

lint: $(READY)
	$(IN_VENV) ruff check
	$(IN_VENV) ruff format --check
	$(IN_VENV) mypy
	$(IN_VENV) lint-imports

lab: $(READY)
	$(IN_VENV) jupyter lab notebooks

environment: $(READY)

# Pins the latest release of each library.
pins: $(READY)
	.venv/bin/uv pip compile --quiet pyproject.toml --extra dev --universal --upgrade \
		--python-version $(VERSION) --no-header --no-annotate --output-file requirements.txt

# DVC needs a repository, which a zip download is not.
.git:
	git init --quiet

# spaCy's English model is not on PyPI. Without it, the metrics that need it are skipped by name.
# conda-forge's package of it resolves only up to Python 3.13, so it is copied from another prefix.
$(READY): .python-version environment.yml requirements.txt pyproject.toml
	rm -rf .venv
ifneq ($(CONDA),)
	$(CONDA) env create --yes --quiet --prefix "$(VENV)" --file environment.yml
	-$(CONDA) create --yes --quiet --prefix "$(VENV)/model" --override-channels --channel conda-forge \
		--no-deps python=3.13 spacy-model-en_core_web_sm=3.8.0 \
		&& cp -R .venv/model/lib/python3.13/site-packages/en_core_web_sm* .venv/lib/python$(VERSION)/site-packages
	rm -rf .venv/model
else
	@for python in $(PYTHON); do \
		case "$$($$python --version 2>&1)" in "Python $(VERSION)."*) exec $$python -m venv .venv;; esac; \
	done; \
	command -v uv >/dev/null && exec uv venv --seed --python $(VERSION) .venv; \
	echo "Python $(VERSION) was not found, and onnxruntime has no build for a later version." >&2; \
	echo "Install uv (https://docs.astral.sh/uv/) or a conda tool, and make downloads it;" >&2; \
	echo "or install it from https://www.python.org/downloads/ and run: make PYTHON=PATH" >&2; \
	exit 1
	.venv/bin/python -m pip install --quiet --requirement requirements.txt
	-.venv/bin/python -m spacy download en_core_web_sm-3.8.0 --direct --no-deps --retries 1
endif
	.venv/bin/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
