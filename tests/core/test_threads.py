import pytest
import torch

from reservoir_ebm.core.threads import on_threads


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize("count", [1, 5])
def test_each_job_has_one_thread_and_the_caller_keeps_its_own(two_threads, count):
    done = on_threads(lambda job: (job, torch.get_num_threads()), range(count))
    assert list(done) == [(job, 1) for job in range(count)]
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize("count", [1, 5])
def test_a_job_that_fails_leaves_the_threads_as_they_were(two_threads, count):
    with pytest.raises(ZeroDivisionError):
        list(on_threads(lambda job: 1 / job, range(count)))
    assert torch.get_num_threads() == 2
