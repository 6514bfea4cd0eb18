"""Slides the histograms of pairs down the columns, for many neighbouring windows at once.

A pair that enters or leaves changes a bin in all the windows that hold the pair with one instruction, and the
counts that it met are noted. Looking up what those changes do to Σ c log c then needs no stores.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gputex.backends.compiling import Pointer, inlined, kernel, pointer
from gputex.backends.cpu import pair_bins as bins
from gputex.backends.cpu.lanes import (
    Vector,
    aligned_zeros,
    as_words,
    like,
    load,
    prefetch,
    select,
    store,
    widen,
)
from gputex.backends.cpu.pair_bins import CELL, DIFFERENCE, FIELDS, HIGH, LANES, LOW, SUM, WEIGHT, State
from gputex.backends.cpu.sliding import Sweep, find_tracks, wide_logs
from gputex.core.counting import Counting

ROWS_AHEAD = 2
CACHE_LINE, FIELD_BYTES, WORD_BYTES = 64, 2, 8


@inlined
def _exchange(
    counts: Pointer, old: Pointer, new: Pointer, field: int, leaving: Vector, entering: Vector, note: Pointer,
    joint: bool,
) -> tuple[Vector, Vector]:  # fmt: skip
    """Takes one pair out of a histogram and puts one in. Returns the lower count of each bin."""
    left = load(counts, old[field] * LANES, LANES) - leaving
    store(counts, old[field] * LANES, left)
    met = load(counts, new[field] * LANES, LANES)
    store(counts, new[field] * LANES, met + entering)
    left = left * leaving
    if joint:
        store(note, field * LANES, met * like(met, bins.JOINT) + left)
    else:
        store(note, field * LANES, met)
        store(note, (5 + field) * LANES, left)
    return met, left


@inlined
def _replace(
    counts: Pointer, old: Pointer, new: Pointer, field: int, leaving: Vector, entering: Vector
) -> None:
    """`_exchange`, with nothing noted."""
    store(counts, old[field] * LANES, load(counts, old[field] * LANES, LANES) - leaving)
    store(counts, new[field] * LANES, load(counts, new[field] * LANES, LANES) + entering)


@inlined
def _differ(old: Pointer, new: Pointer, count: int) -> bool:
    at = 0
    while at < count * FIELDS and old[at + CELL] == new[at + CELL]:
        at += FIELDS
    return at < count * FIELDS


@inlined
def _exchange_row(
    state: State, old: Pointer, new: Pointer, leaves: bool, columns: int, width: int, repeats: Vector,
    needs: tuple, joint: bool, anew_from: int,
) -> Vector:  # fmt: skip
    """Changes the histograms by a row of pairs, and returns the new Σ n (n − 1) / 2 of the cells."""
    counts, up_to = pointer(state.bins, 0), pointer(state.ramp, len(state.ramp) // 2)
    follows, recounts = bins.followed_and_recounted(needs, anew_from)
    change = like(load(up_to, 0, LANES), 0)
    for at in range(columns + width - 1):
        entering = load(up_to, -at, LANES) - load(up_to, width - at, LANES)
        leaving = entering & like(entering, leaves)
        note = pointer(state.notes, at * bins.NOTE)
        if needs[CELL] or needs[bins.REPEATS] or needs[bins.PEAK]:
            met, left = _exchange(counts, old, new, CELL, leaving, entering, note, joint)
            if needs[bins.REPEATS] and joint:
                change = change + met * entering * like(met, new[WEIGHT]) - left * like(met, old[WEIGHT])
            elif needs[bins.REPEATS]:
                gain, loss = widen(met * entering), widen(left)
                repeats = repeats + gain * like(gain, new[WEIGHT]) - loss * like(loss, old[WEIGHT])
        if follows[SUM]:
            _exchange(counts, old, new, SUM, leaving, entering, note, joint)
        if follows[DIFFERENCE]:
            _exchange(counts, old, new, DIFFERENCE, leaving, entering, note, joint)
        if follows[LOW]:
            _exchange(counts, old, new, LOW, leaving, entering, note, joint)
            _exchange(counts, old, new, HIGH, leaving, entering, note, joint)
        if recounts[SUM]:
            _replace(counts, old, new, SUM, leaving, entering)
        if recounts[DIFFERENCE]:
            _replace(counts, old, new, DIFFERENCE, leaving, entering)
        if recounts[LOW]:
            # In one bin, each change would wait for the one before.
            _replace(counts, old, new, LOW, leaving, entering)
            _replace(pointer(counts, bins.APART), old, new, HIGH, leaving, entering)
        old, new = pointer(old, FIELDS), pointer(new, FIELDS)
    # `change` wraps in 16 bits, and the true sum, below JOINT², fits in them.
    return (repeats + widen(change)) & like(repeats, 2**16 - 1) if joint else repeats


@inlined
def _exchange_joint_row(
    state: State, old: Pointer, new: Pointer, leaves: bool, columns: int, width: int, repeats: Vector,
    needs: tuple, anew_from: int,
) -> Vector:  # fmt: skip
    """A copy of `_exchange_row` for each case, since tests inside its loop are slow."""
    # The arguments are spelt out: a tuple that held `state` would count references to its arrays.
    if anew_from == SUM:
        return _exchange_row(state, old, new, leaves, columns, width, repeats, needs, True, SUM)
    if anew_from == DIFFERENCE:
        return _exchange_row(state, old, new, leaves, columns, width, repeats, needs, True, DIFFERENCE)
    if anew_from == LOW:
        return _exchange_row(state, old, new, leaves, columns, width, repeats, needs, True, LOW)
    return _exchange_row(state, old, new, leaves, columns, width, repeats, needs, True, HIGH)


@inlined
def _ask_ahead(row: Pointer, stride: int, length: int, line: int) -> None:
    """Processors do not foresee a walk down the columns. `line` is the items in a cache line."""
    for at in range(0, length + line - 1, line):
        prefetch(row, ROWS_AHEAD * stride + at)


@inlined
def _write(state: State, lanes: Vector, columns: int, word: Pointer) -> None:
    if columns == LANES:
        store(word, 0, as_words(lanes))
        return
    store(pointer(state.spill, 0), 0, lanes)
    for lane in range(columns):
        word[lane] = pointer(state.spill, 0)[lane]


@inlined
def _peaks(
    state: State, centre: Pointer, sheets: np.ndarray, row_stride: int, columns: int, peaks: Vector
) -> Any:
    """The greatest weighted count among the cells of the pairs that the windows hold."""
    for sheet in range(len(sheets)):
        for row in range(sheets[sheet, 1]):
            for at in range(columns + sheets[sheet, 2] - 1):
                pair = pointer(centre, (sheets[sheet, 0] + at) * FIELDS + row * row_stride)
                heights = widen(load(pointer(state.bins, 0), pair[CELL] * LANES, LANES)) * like(
                    peaks, pair[WEIGHT]
                )
                peaks = select(heights > peaks, heights, peaks)
    return peaks


@inlined
def _clear(
    state: State, centre: Pointer, sheets: np.ndarray, row_stride: int, columns: int, zero: Vector
) -> None:
    """Empties the bins that the windows hold, which are far fewer than all."""
    for sheet in range(len(sheets)):
        for row in range(sheets[sheet, 1]):
            for at in range(columns + sheets[sheet, 2] - 1):
                pair = pointer(centre, (sheets[sheet, 0] + at) * FIELDS + row * row_stride)
                for field in range(WEIGHT):
                    store(pointer(state.bins, 0), pair[field] * LANES, zero)
                store(pointer(state.bins, bins.APART), pair[HIGH] * LANES, zero)
    state.log_sums[:] = 0


@inlined
def _recount(state: State, field: int, bin_count: int, columns: int, joint: bool) -> None:
    """Two copies, so that `joint` is not tested inside the loops."""
    if joint:
        bins.recount(state, field, bin_count, columns, True)
    else:
        bins.recount(state, field, bin_count, columns, False)


@cache
def _kernel(needs: tuple[bool, ...]) -> Any:
    """Writes the STATISTICS that are needed. All that follows the window or the levels is an argument."""

    @kernel
    def slide_histograms(
        pairs: np.ndarray, sheets: np.ndarray, tracks: np.ndarray, strides: tuple, levels: int, state: State,
        anew_from: int, joint: bool, out: np.ndarray,
    ) -> None:  # fmt: skip
        """`joint` says that each histogram holds fewer than JOINT entries."""
        follows, recounts = bins.followed_and_recounted(needs, anew_from)
        row_stride, out_stride, pitch = strides[0] * FIELDS, strides[1], out.shape[1]
        entries, tallest = 0, 1
        for sheet in range(len(sheets)):
            entries, tallest = entries + sheets[sheet, 1] * sheets[sheet, 2], max(tallest, sheets[sheet, 1])
        zero = like(load(pointer(state.ramp, 0), 0, LANES), 0)

        for track in range(len(tracks)):
            columns, repeats = tracks[track, 2], widen(zero)
            for y in range(1 - tallest, tracks[track, 3]):
                centre = pointer(pairs, tracks[track, 0] * FIELDS + y * row_stride)
                changed = y == 0
                for sheet in range(len(sheets)):
                    height, width = sheets[sheet, 1], sheets[sheet, 2]
                    new = pointer(centre, sheets[sheet, 0] * FIELDS + (height - 1) * row_stride)
                    old = pointer(new, -height * row_stride if y > 0 else 0)
                    _ask_ahead(new, row_stride, (columns + width - 1) * FIELDS, CACHE_LINE // FIELD_BYTES)
                    if _differ(old, new, columns + width - 1) if y > 0 else y + height > 0:
                        if joint:
                            repeats = _exchange_joint_row(
                                state, old, new, y > 0, columns, width, repeats, needs, anew_from
                            )
                            bins.add_log_changes(state, columns, width, follows, True)
                        else:
                            repeats = _exchange_row(
                                state, old, new, y > 0, columns, width, repeats, needs, False, anew_from
                            )
                            bins.add_log_changes(state, columns, width, follows, False)
                        changed = True
                if y < 0:
                    continue
                if changed and recounts[SUM]:
                    _recount(state, SUM, 2 * levels + 1, columns, joint)
                if changed and recounts[DIFFERENCE]:
                    _recount(state, DIFFERENCE, levels + 1, columns, joint)
                if changed and recounts[LOW]:
                    _recount(state, LOW, levels + 1, columns, joint)

                word = pointer(out, tracks[track, 1] + y * out_stride)
                for plane in range(len(out)):
                    _ask_ahead(pointer(word, plane * pitch), out_stride, LANES, CACHE_LINE // WORD_BYTES)
                for field in range(HIGH):
                    if needs[field]:
                        bins.write_entropy(
                            state, field, 2 * entries if field == LOW else entries, columns, word
                        )
                        word = pointer(word, pitch)
                if needs[bins.REPEATS]:
                    _write(state, repeats, columns, word)
                    word = pointer(word, pitch)
                if needs[bins.PEAK]:
                    _write(
                        state, _peaks(state, centre, sheets, row_stride, columns, widen(zero)), columns, word
                    )
            last = pointer(pairs, tracks[track, 0] * FIELDS + (tracks[track, 3] - 1) * row_stride)
            _clear(state, last, sheets, row_stride, columns, zero)

    return slide_histograms


def histogram_slider(
    counting: Counting, sweep: Sweep
) -> Callable[[np.ndarray, np.ndarray, np.ndarray], None]:
    """A function of one group's described pairs and their sheets, which writes the histograms' words."""
    capacity = max(histogram.capacity for histogram in counting.histograms.values())
    narrow, wide = (np.uint16, np.uint32) if capacity < 2**16 else (np.uint32, np.uint64)
    joint = capacity < bins.JOINT
    needs = tuple(name in counting.words for name in bins.STATISTICS)
    slide, ways = _kernel(needs), (bins.first_recounted(counting), joint)
    logs, steps = wide_logs(counting)
    reach = LANES + counting.window[2]
    state = State(
        logs,
        *(bins.joint_tables(counting) if joint else (steps, logs)),
        aligned_zeros((bins.bin_count(counting.levels), LANES), narrow),
        (np.arange(-2 * reach, 2 * reach) <= 0).astype(narrow),
        aligned_zeros((max(reach * bins.NOTE, bins.FIRST_BIN[DIFFERENCE] * LANES),), narrow),  # or all sums
        np.zeros(4 * LANES, np.int64),
        np.empty(LANES, wide),
    )
    strides = (sweep.strides[1], sweep.wanted.shape[-1])
    tracks = find_tracks(sweep.wanted, sweep.padded_shape, counting.window[1] // 2, LANES)
    return lambda pairs, sheets, out: slide(
        pairs, sheets, tracks, strides, counting.levels, state, *ways, out
    )
