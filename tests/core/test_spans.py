import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from reservoir_ebm.core.spans import mask_of, overlapping, samples_in, spans_of, union, without

masks = st.lists(st.booleans(), min_size=20, max_size=20).map(np.array)


@settings(max_examples=100, derandomize=True)
@given(masks, masks)
def test_spans_combine_as_their_masks_do(one, other):
    first, second = spans_of(one), spans_of(other)
    np.testing.assert_array_equal(union(first, second), spans_of(one | other))
    np.testing.assert_array_equal(without(first, second), spans_of(one & ~other))
    touching = [span for span in first.tolist() if mask_of(span, 20)[5:12].any()]
    assert first[overlapping(first, 5, 12)].tolist() == touching


def test_samples_in_spans_are_counted_as_in_a_mask():
    rng = np.random.default_rng(0)
    mask, (starts, stops) = rng.random(50) < 0.5, np.sort(rng.integers(-5, 56, (2, 30)), 0)
    wanted = [mask[max(a, 0) : max(b, 0)].sum() for a, b in zip(starts, stops, strict=True)]
    assert samples_in(spans_of(mask), starts, stops).tolist() == wanted
