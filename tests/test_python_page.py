import re
from pathlib import Path

import numpy as np

PAGE = Path(__file__).parents[1] / "docs" / "python.md"


def test_the_pages_examples_run():
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)), names)
    assert names["filled"].shape == names["signal"].shape
    assert np.isfinite(names["filled"]).all()
    assert np.isfinite(names["rmssd_ms"]).all()
