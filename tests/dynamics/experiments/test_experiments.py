"""Each experiment, made small, and the command itself."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_dir
from scipy.integrate import solve_ivp
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.dynamics import app
from reservoir_ebm.errors import InputError

COMMAND = [sys.executable, "-c", "from reservoir_ebm.dynamics.app import main; main()"]


def configure(name, settings=""):
    overrides = [f"experiment={name}", *(f"experiment.{item}" for item in settings.split())]
    with initialize_config_dir(app.CONFIG_DIR, version_base="1.3"):
        return compose("config", overrides)


def read_metrics(folder):
    return json.loads((folder / "metrics.json").read_text(), parse_constant=pytest.fail)


@pytest.fixture
def run(tmp_path):
    def run(name, settings):
        app.run(configure(name, settings), name, tmp_path)
        events = EventAccumulator(str(tmp_path)).Reload().Tags()
        assert events["scalars"] and events["images"]
        assert sorted(events["images"]) == sorted(path.stem for path in tmp_path.glob("*.png"))
        metrics = read_metrics(tmp_path)
        assert metrics["format_version"] == 1
        return metrics, dyn.load(tmp_path / "model.pt")

    return run


def test_lorenz_embedding_learns_all_three_eigenvalues(run, lorenz_eigenvalues):
    metrics, model = run("lorenz_embedding", "repeats=2 trajectory=null")
    for row in metrics["seeds"]:
        learned = torch.view_as_complex(torch.tensor(row["eigenvalues"], dtype=torch.float64))
        assert (learned - lorenz_eigenvalues).abs().max() < 1e-6
    assert (
        torch.view_as_real(model.fixed_points()[0].eigenvalues).tolist() == metrics["eigenvalues"]
    )


def test_rossler_needs_only_another_config(run):
    metrics, _ = run(
        "rossler_embedding",
        "repeats=1 trajectory.settle=null trajectory.duration=25 trajectory_recipe.degree=2",
    )
    z = (5.7 - np.sqrt(5.7**2 - 0.16)) / 0.4
    true = np.linalg.eigvals([[0, -1, -1], [1, 0.2, 0], [z, 0, 0.2 * z - 5.7]])
    learned = np.array(metrics["eigenvalues"]) @ [1, 1j]
    assert np.sort_complex(learned) == pytest.approx(np.sort_complex(true), abs=1e-6)
    assert len(metrics["one_trajectory"]["seeds"]) == 1


def test_the_papers_recipe_finds_the_spiral_but_not_the_contraction(run):
    metrics, model = run("lorenz_paper", "repeats=3 offset=0.5 duration=12")
    assert model.readout.weights.shape == (300, 1) and len(metrics["eigenvalues"]) == 7
    spiral, _, contraction = metrics["summary"]["median_errors"]
    assert spiral < 0.5 < contraction


SMALL = "runs.settle=2 runs.duration=8 scored_runs=5 history=3 free_run=6 "


def test_forecasts_beat_persistence_and_stay_on_the_attractor(run):
    metrics, _ = run(
        "lorenz_closed_loop",
        SMALL + "runs.count=120 horizon=5 recipe.washout=3 recipe.tanh_units=400 "
        "recipe.jitter=1e-4 step=0.01",
    )
    assert metrics["valid_lyapunov_times"] > 3 > 0.5 > metrics["persistence_lyapunov_times"]
    assert metrics["diverged"] == 0 and len(metrics["lyapunov_exponents"]) == 5


def test_the_map_forecasts_further(run):
    metrics, model = run(
        "lorenz_forecast", SMALL + "horizon=18 recipe.tanh_units=900 recipe.jitter_per_error=30"
    )
    assert metrics["valid_lyapunov_times"] > 12 and model.reservoir.units == 18


def test_all_three_coordinates_give_exponents_that_sum_to_the_divergence(run):
    metrics, _ = run("lorenz_spectrum", SMALL + "runs.count=20 horizon=1")
    assert sum(metrics["lyapunov_exponents"]) == pytest.approx(-41 / 3, abs=0.1)


COMPARED = "repeats=1 runs.count=14 scored_runs=10 runs.settle=3 horizon=5 trials=[[1e-8,1]] "


def test_noisy_samples_blur_the_embedding_of_a_tanh_reservoir_as_of_a_linear_one(run):
    metrics, model = run("tanh_reservoir", COMPARED + "recipe.tanh_units=100 levels=[1e-3,1]")
    assert isinstance(model.reservoir, dyn.LeakyReservoir)
    assert 6 < metrics["linear_rate"] < 8 and 1 < metrics["tanh_rate"] < 20
    for kind in ("linear", "tanh"):
        quiet, loud = metrics[f"{kind}_hidden_errors"]
        assert quiet < 0.01 < loud


def test_a_stochastic_source_ends_the_forecasts_of_its_own_equations_too(run):
    metrics, _ = run("stochastic_source", COMPARED + "levels=[1e-2,3]")
    for kind in ("equations", "linear"):
        quiet, loud = metrics[f"{kind}_valid_times"]
        assert loud < 1.5 and quiet > 2 * loud


def test_four_synchronisations_and_the_end_of_confinement(run):
    metrics, _ = run("multi_synchronisation", "duration=8 washout=1.5 largest_coupling=1.3")
    assert metrics["synchronisations"] == 4
    assert np.array(metrics["ranges"]) % 1 == pytest.approx(
        np.tile([[0.346, 0.654], [0.594, 0.702]], (4, 1, 1)), abs=1e-3
    )

    def final_y(coupling):
        def rhs(t, y):
            return np.sin(2 * np.pi * y) + coupling * np.cos(np.sin(t))

        return solve_ivp(rhs, (0, 8), [0.5], rtol=1e-8).y[0, -1]

    limit = metrics["confinement_ends_at"]
    assert final_y(limit - 1e-3) < 1 < final_y(limit + 1e-3)


def test_the_variance_falls_as_one_over_the_width(run):
    metrics, _ = run("central_limit", "widths=[2,256] trials=1500")
    assert metrics["slope"] == pytest.approx(-1, abs=0.05)
    assert metrics["variances"] == pytest.approx(metrics["predicted_variances"], rel=0.15)
    assert metrics["normality_p_value"] > 0.01


def test_noise_has_the_corrected_covariance_and_free_runs_save_the_eigenvalues(run):
    metrics, _ = run(
        "noisy_observations", "paths=3000 duration=1.6 dt=0.002 repeats=1 sample_noise=[1e-9,1e-2]"
    )
    assert metrics["covariance_error"] < 0.02 < 0.5 < metrics["paper_covariance_error"]
    quiet, loud = (row["median_errors"] for row in metrics["eigenvalue_errors_by_noise"])
    biased = metrics["least_squares_errors_by_noise"][1]["median_errors"]
    assert max(quiet) < 1e-3 and loud[0] < 0.05 < 0.5 < biased[0] and loud[2] < 1


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("lorenz_embedding", "bursts.dt=abc", "experiment.bursts: dt is 'abc'"),
        ("lorenz_embedding", "trajectory=false", "trajectory must be a Runs"),
        ("lorenz_embedding", "repeats=0", "repeats is 0"),
        ("lorenz_embedding", "source=lorenz", "source must be a Source"),
        ("lorenz_forecast", "scored_runs=70", "scored_runs must be below"),
        ("lorenz_forecast", "free_run=1", "free_run must be 2 or more"),
        ("central_limit", "widths=[4]", "two or more"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, name, settings, message):
    with pytest.raises(InputError, match=message):
        app.run(configure(name, settings), name, tmp_path)


def test_a_sweep_keeps_its_good_runs_and_reports_the_bad_one_without_a_traceback(tmp_path):
    arguments = ["-m", "experiment=central_limit", "experiment.trials=10", "seed=-1,3"]
    result = subprocess.run([*COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert "seed is -1" in result.stderr and "Traceback" not in result.stderr
    (folder,) = tmp_path.glob("outputs/dynamics/sweeps/*/1")
    assert read_metrics(folder)["seed"] == 3
