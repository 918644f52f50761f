PYTHON ?= python3
BIN := .venv/bin
VARIANTS := esn_tanh_raw,esn_tanh_pca,esn_softsign_raw,esn_softsign_pca,lsm_spikes,lsm_rates
STUDY := outputs/demo/study
JOBS ?= 2

.PHONY: demo study test lint install

demo: install
	$(BIN)/python scripts/demo_fill.py outputs/demo
	$(BIN)/reservoir-ebm-train -m experiment=demo model=$(VARIANTS) gap=10,20,50 \
		hydra/launcher=joblib hydra.launcher.n_jobs=$(JOBS) trainer.enable_progress_bar=false \
		hydra.sweep.dir=$(STUDY)
	$(BIN)/reservoir-ebm report $(STUDY)
	@echo "The repaired recording: outputs/demo/report.html; its HRV: outputs/demo/hrv.csv"

# make study RECORDS=FOLDER takes the paper's records from a copy; ARGS="seed=0,1,2" adds overrides.
study: install
	$(BIN)/python scripts/study.py $(if $(RECORDS),--records "$(RECORDS)") $(ARGS)

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt torch
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
