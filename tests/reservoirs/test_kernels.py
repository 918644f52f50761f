"""The kernels as part of a program: threads, processes, memory and the disk cache."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from reservoir_ebm.reservoirs import EchoStateNetwork, LiquidStateMachine
from reservoir_ebm.reservoirs.kernels.arrays import for_result

RESERVOIRS = [EchoStateNetwork(units=32, leak=0.3), LiquidStateMachine(units=32)]
each = pytest.mark.parametrize("reservoir", RESERVOIRS, ids=["esn", "lsm"])


@each
@pytest.mark.parametrize("shape", [(40, 100), (2, 12_000)])
def test_the_thread_count_changes_no_bit(ecg_drive, monkeypatch, reservoir, shape):
    states = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        states.append(reservoir(ecg_drive(*shape)))
    assert torch.equal(*states)


@each
def test_threads_may_share_a_reservoir(ecg_drive, reservoir):
    drives = ecg_drive(12, 2000).split(1)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(reservoir, drives))
    assert torch.equal(torch.cat(together), torch.cat([reservoir(drive) for drive in drives]))


@each
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_forked_worker_can_use_threads_too(ecg_drive, monkeypatch, reservoir):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    drive = ecg_drive(40, 20)
    expected = reservoir(drive).numpy()
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(reservoir(drive), expected), daemon=True
    )
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0


def test_a_new_process_gets_the_same_states_without_the_slow_imports(ecg_drive):
    drive = ecg_drive(2, 100)
    script = """
import pickle, sys, torch
from reservoir_ebm.reservoirs import blank_weights
for reservoir, drive, expected in pickle.load(sys.stdin.buffer):
    with blank_weights():
        loaded = type(reservoir)(units=32)
    loaded.load_state_dict(reservoir.state_dict())
    assert torch.equal(loaded(drive), expected)
slow = {"networkx", "snntorch", "scipy.linalg"} & set(sys.modules)
assert not slow, slow
"""
    cases = [(reservoir, drive, reservoir(drive)) for reservoir in RESERVOIRS]
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(cases), check=True)


def test_memory_is_recycled_only_once_no_view_of_it_is_left():
    shape = (33, 1 << 20)
    view = torch.from_numpy(for_result(shape, np.uint8))[:1]
    address = view.data_ptr()
    other = for_result(shape, np.uint8)
    assert not np.shares_memory(other, view.numpy())
    view[0, :3] = 7
    del view
    again = for_result(shape, np.uint8)
    assert (again.ctypes.data, again[0, 0]) == (address, 7)
