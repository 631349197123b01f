PYTHON ?= python3
DEMO := .venv-demo
DEV := .venv

.PHONY: demo test test-slow lint bench samples clean

demo: $(DEMO)/installed
	$(DEMO)/bin/gpureplay-tui digits

test: lint
	$(DEV)/bin/pytest -n auto

test-slow: lint
	$(DEV)/bin/pytest -n auto -m "slow or not slow"

lint: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

bench: $(DEV)/installed
	$(DEV)/bin/python benchmarks/run.py

samples: $(DEV)/installed
	$(DEV)/bin/python sample_recordings/make_samples.py

clean:
	rm -rf $(DEMO) $(DEV) dist .*_cache .hypothesis

$(DEMO)/installed: EXTRAS :=
$(DEV)/installed: EXTRAS := [dev]
%/installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --editable ".$(EXTRAS)"
	touch $@
