"""The tone-difference counter. `gputex/features/ngtdm.py` says what its texels and words mean."""

from __future__ import annotations

import numpy as np

from gputex.backends.compiling import Pointer, inlined, kernel, pointer
from gputex.backends.cpu import many_tones
from gputex.backends.cpu.binning import LANES, Bins, empty_bins, fill, take, write
from gputex.backends.cpu.lanes import (
    absolute,
    aligned_zeros,
    as_reals,
    least,
    like,
    load,
    multiply_add,
    select,
    store,
)
from gputex.backends.cpu.networks import PART
from gputex.backends.cpu.sliding import Sweep
from gputex.core.counting import COUNT_BITS, LEVEL_BITS, Counting

# Kept for each level i: i itself, n or else infinity, n s, and i n.
LEVEL, SIZE, WEIGHTED, LEAN, KEPT = range(0, 5 * LANES, LANES)
SWING, MIXED, WORDS = 5, 6, 8
MOST_PAIRED = 64  # levels. The tile has no say, since the two ways round differently


@inlined
def _add_up(bins: Bins, found: int, kept: Pointer, many: many_tones.Levels | None, words: Pointer) -> None:
    """Each level that any window has meets the lower ones, unless there are `many`."""
    zero, keys = like(load(words, 0, LANES), 0), pointer(bins.keys, 0)
    present = count = tones = weighted = contrast = swing = mixed = spread = zero
    # Σ (j − i) and Σ (j − i)² over the lower levels, plain and times n(i). These are exact.
    gaps = squares = counted_gaps = counted_squares = zero
    for upper in range(found):
        packed, j = take(bins, keys[upper]), keys[upper]
        counts, fixed = packed & like(packed, (1 << COUNT_BITS) - 1), packed >> like(packed, COUNT_BITS)
        n, s = as_reals(counts, zero), as_reals(fixed, zero)
        has, own = least(n, like(n, 1)), n * s
        if many is None:
            level = like(n, j)
            size, lean = select(n > zero, n, like(n, np.inf)), n * level
            row_swing, row_mixed = (present - like(n, upper)) * lean, zero  # less what absent levels will add
            for lower in range(upper):
                other = pointer(kept, lower * KEPT)
                mean = (own + load(other, WEIGHTED, LANES)) / (size + load(other, SIZE, LANES))
                row_mixed = multiply_add(mean, level - load(other, LEVEL, LANES), row_mixed)
                row_swing = row_swing + absolute(lean - load(other, LEAN, LANES))
            for number, lanes in enumerate((level, size, own, lean)):
                store(kept, upper * KEPT + number * LANES, lanes)
            swing, mixed = swing + has * row_swing, mixed + row_mixed
        else:
            many_tones.keep(many, upper, j, counts, fixed)

        step = like(n, j - keys[max(upper - 1, 0)])
        squares = squares + step * (gaps + gaps + step * present)
        counted_squares = counted_squares + step * (counted_gaps + counted_gaps + step * count)
        gaps, counted_gaps = gaps + step * present, counted_gaps + step * count
        contrast, spread = contrast + n * counted_squares, spread + (has * counted_squares + n * squares)
        present, count, tones, weighted = present + has, count + n, tones + s, weighted + own
    for word, lanes in enumerate((present, count, tones, weighted, contrast, swing, mixed, spread)):
        store(words, word * LANES, lanes)


@kernel
def _count_tones(bins: Bins, room: np.ndarray, many: many_tones.Levels | None, out: np.ndarray) -> None:
    words, kept = pointer(room, 0), pointer(room, WORDS * LANES)
    first = 0
    while first < len(bins.places):
        windows, found = fill(bins, first, LEVEL_BITS)
        _add_up(bins, found, kept, many, words)
        if many is not None:
            for lane in range(0, windows, PART):
                real = load(words, lane, PART)
                store(words, SWING * LANES + lane, as_reals(many_tones.swing(many, found, lane), real))
                store(words, MIXED * LANES + lane, as_reals(many_tones.mixed(many, found, lane), real))
        write(words, pointer(bins.places, first), windows, out)
        first += windows


def count(counting: Counting, sweep: Sweep, words: np.ndarray) -> None:
    many = many_tones.empty_levels(counting.levels) if counting.levels > MOST_PAIRED else None
    room = aligned_zeros((WORDS * LANES + (0 if many else counting.levels * KEPT),), counting.word_type)
    _count_tones(empty_bins(counting, sweep, counting.levels + 1, np.int64), room, many, words[0])
