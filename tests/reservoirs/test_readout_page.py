import re
from pathlib import Path

import torch

PAGE = Path(__file__).parents[2] / "docs" / "reservoirs.md"


def test_the_pages_examples_solve_their_tasks():
    names = {}
    with torch.random.fork_rng([]):
        exec("".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)), names)
    assert names["narma_error"] < 0.35
    assert names["mackey_glass_error"] < 0.05
