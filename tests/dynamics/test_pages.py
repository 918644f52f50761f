"""The examples in the docs, as they are printed."""

import re
from pathlib import Path

import pytest

from reservoir_ebm import dynamics as dyn

DOCS = Path(__file__).parents[2] / "docs"


def run_page(name):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (DOCS / name).read_text("utf-8"), re.DOTALL):
        exec(example, names)
    return names


def test_the_guides_examples_give_what_they_say(tmp_path, monkeypatch, lorenz_eigenvalues):
    monkeypatch.chdir(tmp_path)
    names = run_page("dynamics.md")
    truth = names["series"][3000:3200]
    assert (names["future"][:200] - truth).abs().max() < 0.01 * truth.std()
    assert dyn.eigenvalue_errors(names["points"][0].eigenvalues, lorenz_eigenvalues).max() < 0.05
    for model, error in (("exact", 1e-3), ("refined", 0.02)):
        (point,) = names[model].fixed_points()
        assert point.eigenvalues[0].item() == pytest.approx(0.5 + 0.866j, abs=error)


def test_a_forecaster_can_be_set_by_hand():
    series = (2 * dyn.time_grid(40, 0.05)).sin().exp()
    reservoir = dyn.resonant_reservoir(units=8, slowest=0.4, fastest=8)
    features = dyn.RandomFeatures.draw(units=8, count=100, activation="cos")
    model = dyn.fit_sampled_loop(series[:700], 0.05, reservoir, features, block=5, ridge=1e-6)
    assert (model.forecast(series[:700], 0.05, duration=5) - series[700:800]).abs().max() < 0.01
