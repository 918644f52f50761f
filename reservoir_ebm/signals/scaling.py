"""The usual size of a signal around each moment, by which every model's input is scaled."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reservoir_ebm.core.arrays import Array, Indices, Signal
from reservoir_ebm.core.running import running_median

BLOCK_S, BLOCKS_AROUND = 2.0, 15  # a block holds a beat at any usual heart rate
FEW_BLOCKS, FLOOR_SHARE = 5, 0.25
LEAST_SHARE = 0.25  # of a block that must be there, for it to count


def blocks_of(values: Signal, block: int) -> Signal:
    """(samples,) -> (blocks, block), all NaN in those that have too few samples."""
    blocks = np.full((-(-len(values) // block), block), np.nan, values.dtype)
    blocks.ravel()[: len(values)] = values
    blocks[np.isnan(blocks).sum(1) > (1 - LEAST_SHARE) * block] = np.nan
    return blocks


def ranges_of(blocks: Signal) -> Signal:
    """NaN for a block that is missing or flat."""
    ranges: Signal = np.fmax.reduce(blocks, 1) - np.fmin.reduce(blocks, 1)
    return np.where(ranges > 0, ranges, np.nan)


def usual_at(by_block: Signal, block: int, places: Indices, otherwise: float) -> Array:
    """At some samples: lines through the median of the blocks around each block."""
    medians = running_median(by_block.astype(np.float64), BLOCKS_AROUND)
    medians[np.isnan(medians)] = otherwise
    return np.interp(places, (np.arange(len(medians)) + 0.5) * block, medians)


def usual_heights(values: Signal, block: int) -> Signal:
    """The usual range around each sample, of values that have NaN where they are missing.

    Where most blocks hold no beat, as around an asystole, the few tall ones set a floor.
    """
    ranges, places = ranges_of(blocks_of(values, block)), np.arange(len(values))
    around = sliding_window_view(
        np.pad(np.nan_to_num(ranges), BLOCKS_AROUND), 2 * BLOCKS_AROUND + 1
    )
    floor = FLOOR_SHARE * np.sort(around)[:, -FEW_BLOCKS]
    heights: Array = np.maximum(usual_at(ranges, block, places, 1.0), floor[places // block])
    return heights.astype(values.dtype)
