import numpy as np
import pandas as pd

from reservoir_ebm.core.running import running_median


def test_the_running_median_agrees_with_pandas():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((60, 2)) < 0.5, np.nan, rng.random((60, 2)))
    wanted = pd.DataFrame(values).rolling(7, center=True, min_periods=3).median()
    np.testing.assert_allclose(running_median(values, 3, least=3), wanted)
