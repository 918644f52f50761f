import re
from pathlib import Path

import numpy as np

PAGE = Path(__file__).parents[1] / "docs" / "energy.md"


def test_the_pages_examples_do_what_it_says():
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)), names)
    assert names["energies"].shape == (3, 1)
    assert names["energies"].argmin() == 0
    estimate = names["model"].impute(names["signal"], names["fs"]).estimate
    assert np.abs(names["line"] - estimate).max() > 0.5
    np.testing.assert_allclose(names["found"], estimate, atol=0.01)
    assert names["filled"].isfinite().all()
