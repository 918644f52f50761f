import re
from pathlib import Path

import numpy as np

PAGE = Path(__file__).parents[1] / "docs" / "energy.md"


def test_the_pages_examples_do_what_it_says():
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)), names)
    assert names["energies"].shape == (3, 1)
    assert names["energies"].argmin() == 0
    before, after = (np.abs(names[name] - names["truth"]).sum() for name in ("noisy", "found"))
    assert after < before / 2
    assert names["filled"].isfinite().all()
