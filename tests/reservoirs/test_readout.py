import numpy as np
import pytest
import torch
from reservoirpy.datasets import santafe_laser
from reservoirpy.nodes import Ridge

from reservoir_ebm.errors import InputError
from reservoir_ebm.reservoirs import DelayLine, EchoStateNetwork, Reservoir, RidgeReadout

RNG = np.random.default_rng(0)
STATES = RNG.normal(1000, 1, (3, 900, 6))
TARGETS = STATES @ RNG.normal(size=(6, 2)) + RNG.normal(size=(3, 900, 2))


def test_a_given_ridge_gives_reservoirpys_fit():
    peer = Ridge(50.0, solver="svd").fit(list(STATES), list(TARGETS), warmup=30)
    targets = np.where(np.arange(900)[:, None] < 30, np.nan, TARGETS)
    ours = RidgeReadout(50.0).fit(STATES, targets, washout=30)
    np.testing.assert_allclose(ours(STATES)[0], peer.run(STATES[0]), rtol=1e-10)


@pytest.mark.parametrize(("noise", "scale"), [(0.01, 1), (3, 1), (3, 1e-4)])
def test_the_chosen_ridge_predicts_new_data_nearly_as_well_as_the_best(noise, scale):
    rng = np.random.default_rng(1)
    states = rng.normal(size=(2, 400, 150)) * np.geomspace(1, 0.01, 150)
    targets = states @ rng.normal(size=150) + rng.normal(0, noise, (2, 400))
    states *= scale

    def error(ridge):
        readout = RidgeReadout(ridge).fit(states[:1], targets[:1])
        return np.square(readout(states[1:]) - targets[1:]).mean()

    assert error(None) < 1.15 * min(map(error, scale**2 * np.logspace(-6, 3, 19)))


def test_tensors_give_tensors_of_the_targets_shape_and_a_readout_can_be_stored():
    states = torch.tensor(STATES - 1000).float().view(3, 900, 2, 3)
    for targets in (states[..., 0, 0], 2 * states + 1):
        loaded = RidgeReadout()
        loaded.load_state_dict(RidgeReadout().fit(states, targets).state_dict())
        torch.testing.assert_close(loaded(states), targets, atol=1e-4, rtol=0)


@pytest.mark.parametrize("ridge", [None, 0])
def test_constant_states_predict_the_mean(ridge):
    predicted = RidgeReadout(ridge).fit(np.ones((3, 900, 4)), TARGETS)(np.ones((1, 1, 4)))
    np.testing.assert_allclose(predicted[0, 0], TARGETS.mean((0, 1)))


@pytest.mark.parametrize(
    "reservoir", [EchoStateNetwork(inputs=2, units=40, leak=0.5), DelayLine(inputs=2, units=4)]
)
def test_the_closed_loop_goes_on_round_a_circle(reservoir):
    angles = torch.arange(500)[None, :, None] / 5 + torch.arange(17)[:, None, None]
    circle = 0.2 + torch.cat([angles.sin(), angles.cos()], 2) / 2
    readout = RidgeReadout().fit(reservoir(circle[:, :399]), circle[:, 1:400], washout=100)
    series = readout.generate(reservoir, circle[:, :400].numpy(), 100)
    np.testing.assert_allclose(series, circle[:, 400:], atol=5e-3)


def test_one_state_and_one_label_for_each_sequence_tell_slow_waves_from_quick_ones():
    rng = np.random.default_rng(0)
    quick = np.arange(200) >= 100
    waves = np.sin(np.arange(60) * (0.3 + 0.3 * quick[:, None]) + rng.uniform(0, 7, (200, 1)))
    states = EchoStateNetwork(units=30, leak=0.5, bias=1)(waves[..., None])[:, -1].numpy()
    scores = RidgeReadout().fit(states[::2], np.eye(2)[quick[::2].astype(int)])(states[1::2])
    np.testing.assert_array_equal(scores.argmax(1), quick[1::2])
    np.testing.assert_array_equal(RidgeReadout().fit(states, quick)(states) > 0.5, quick)


def test_on_the_laser_the_loop_starts_well_and_where_it_runs_away_holds_the_mean_and_says_so():
    laser = santafe_laser().astype(np.float32)
    laser = (laser - laser.mean()) / laser.std()
    esn = EchoStateNetwork(units=300, spectral_radius=1.1, leak=0.3, bias=0.5, input_scale=0.5)
    readout = RidgeReadout().fit(esn(laser[None, :2999]), laser[None, 1:3000], washout=200)
    past, future = np.split(laser[np.arange(3000, 9600, 150)[:, None] + np.arange(400)], [300], 1)
    with pytest.warns(RuntimeWarning, match="left the range"):
        series = readout.generate(esn, past, 100)
    squares = np.square(series - future)[..., 0]
    assert np.sqrt(squares.mean(1)).max() < 2
    assert np.median(np.sqrt(squares[:, :15].mean(1))) < 0.2
    assert np.isclose(series[:, -1], laser[201:3000].mean(), atol=1e-5).any()


@pytest.mark.parametrize("steps", [1, 2, 3, 20])
def test_the_kernels_closed_loop_is_the_plain_one(steps):
    esn, generator = EchoStateNetwork(inputs=5, units=30, bias=1), torch.Generator().manual_seed(0)
    shapes = [(18, 1, 5), (18, 30), (30, 5), (5,)]
    loop = [torch.randn(shape, generator=generator) / 3 for shape in shapes]
    torch.testing.assert_close(esn.feed_back(*loop, steps), Reservoir.feed_back(esn, *loop, steps))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda r: r(STATES), "not fitted"),
        (lambda r: r.fit(STATES[0], TARGETS[0], washout=9), r"\[None\]"),
        (lambda r: r.fit(STATES, TARGETS[:, 0, 0]), r"states\[:, -1\]"),
        (lambda r: r.fit(STATES[0], np.full(900, "N")), "one-hot"),
        (lambda r: r.fit(np.ma.masked_greater(STATES, 1002), TARGETS), "NaN"),
        (lambda r: r.fit(STATES, TARGETS[:, 1:]), r"\(3, 899, 2\)"),
        (lambda r: r.fit(STATES, TARGETS, washout=900), "washout is 900"),
        (lambda r: r.fit(STATES, TARGETS * np.inf), "NaN or infinite"),
        (lambda r: r.fit(STATES[:, :1], TARGETS[:, :1]), "too few"),
        (lambda r: r.fit(STATES, TARGETS)(STATES[..., :5]), r"\(batch, time, 6\)"),
        (
            lambda r: r.fit(STATES, TARGETS).generate(DelayLine(units=6), TARGETS[..., :1], 5),
            "6 to 1",
        ),
    ],
)
def test_bad_input_is_refused_with_the_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call(RidgeReadout())
