# PYTHON only installs uv. uv then finds or downloads the version that .python-version names.
PYTHON ?= python3
BIN = .venv/bin
UV = .tools/bin/uv

.PHONY: demo test lint docs pins

demo: .venv/installed
	$(BIN)/shapeseek demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python -m tools.generate_reference

# Upgrade the pinned versions, also after changing pyproject.toml.
COMPILE = $(UV) pip compile --quiet --universal --upgrade --no-header --no-annotate pyproject.toml
pins: $(UV)
	$(COMPILE) -o requirements.txt
	$(COMPILE) --extra cluster -c requirements.txt -o requirements-cluster.txt
	$(COMPILE) --extra cluster --extra dev -c requirements-cluster.txt -o requirements-dev.txt

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --seed --clear .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml requirements.txt
	$(UV) pip install --quiet --python .venv --compile-bytecode -r requirements.txt -e .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(UV) pip install --quiet --python .venv --compile-bytecode -r requirements-dev.txt
	touch $@
