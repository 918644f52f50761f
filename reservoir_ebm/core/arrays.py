"""The names of array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Array32 = NDArray[np.float32]
Signal = NDArray[np.floating[Any]]  # a user's samples, in whichever precision they came
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Spans = NDArray[np.int64]  # (runs, 2): half-open `(start, stop)` pairs of samples
