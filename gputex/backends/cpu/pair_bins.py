"""Where the histograms of pairs lie, and their Σ c log c. A bin is a vector: a count for each of 16 windows.

Σ c log c follows the counts that entering and leaving pairs met. A histogram with few bins beside the pairs
that pass is cheaper to add up anew. For small windows, one lookup serves two counts.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.compiling import Pointer, inlined, pointer, scalar
from gputex.backends.cpu.lanes import any_set, like, load, splat, store
from gputex.backends.cpu.sliding import wide_logs
from gputex.core.counting import Counting
from gputex.core.settings import MAX_LEVELS

LANES = 16
STATISTICS = "cell_entropy", "sum_entropy", "difference_entropy", "level_entropy", "cell_repeats", "cell_peak"

# A pair is described in 16-bit fields: its five bins, which share one array, and 2 if its levels are
# equal, 1 if they differ, or 0 if it is invalid. Invalid pairs are counted in each histogram's first bin.
CELL, SUM, DIFFERENCE, LOW, HIGH, WEIGHT, FIELDS = 0, 1, 2, 3, 4, 5, 8
REPEATS, PEAK = 4, 5  # among STATISTICS, whose entropies are numbered like these fields
_ROOM = MAX_LEVELS + 16  # for a bin of each level, with some to spare so that histograms start out of step
# Of each field's histogram. The cells come last, since their number follows the levels in use.
FIRST_BIN = (MAX_LEVELS + 4 * _ROOM, 0, MAX_LEVELS + _ROOM, MAX_LEVELS + 2 * _ROOM)
APART = _ROOM * LANES  # from a lower level's count to a higher one's, where they are kept apart
JOINT = 248  # two counts below this fit in 16 bits, and rows of 31 cache lines do not evict each other
NOTE = 10 * LANES  # the counts that one entering and one leaving pair meet
RECOUNTED_LEVELS = 4  # for each pair in a row of the window; with more, following the changes is faster


def bin_count(levels: int) -> int:
    return FIRST_BIN[CELL] + 1 + levels * (levels + 1) // 2


class State(NamedTuple):
    logs: np.ndarray
    steps: np.ndarray
    joint_logs: np.ndarray
    bins: np.ndarray
    ramp: np.ndarray  # read n before its middle, it gives ones in the lanes up to n
    notes: np.ndarray
    log_sums: np.ndarray  # Σ c log c of the four histograms, for each lane
    spill: np.ndarray


@inlined
def followed_and_recounted(needs: tuple, anew_from: int) -> tuple[tuple, tuple]:
    """Divides the STATISTICS that are needed, given the field that `first_recounted` chose."""
    recounts = (
        False,
        needs[SUM] & (anew_from <= SUM),
        needs[DIFFERENCE] & (anew_from <= DIFFERENCE),
        needs[LOW] & (anew_from <= LOW),
    )
    follows = (
        needs[CELL], needs[SUM] ^ recounts[SUM], needs[DIFFERENCE] ^ recounts[DIFFERENCE],
        needs[LOW] ^ recounts[LOW], needs[REPEATS], needs[PEAK],
    )  # fmt: skip
    return follows, recounts


@inlined
def _add_lookups(
    sums: Pointer, table: Pointer, notes: Pointer, across: int, down: int, count: int, sign: int
) -> None:
    """Adds to each of 8 lanes' sums `count` entries of `table`. Lanes' notes are `across` apart."""
    a = b = c = d = e = f = g = h = 0
    for number in range(count):
        note = pointer(notes, number * down)
        a, b = a + table[scalar(note[0])], b + table[scalar(note[across])]
        c, d = c + table[scalar(note[2 * across])], d + table[scalar(note[3 * across])]
        e, f = e + table[scalar(note[4 * across])], f + table[scalar(note[5 * across])]
        g, h = g + table[scalar(note[6 * across])], h + table[scalar(note[7 * across])]
    for lane, total in enumerate((a, b, c, d, e, f, g, h)):
        sums[lane] += sign * total


@inlined
def add_log_changes(state: State, columns: int, width: int, needs: tuple, joint: bool) -> None:
    steps = pointer(state.steps, 0)
    for field in range(HIGH + 1):
        for lane in range(0, columns if needs[min(field, LOW)] else 0, 8):
            sums = pointer(state.log_sums, min(field, LOW) * LANES + lane)
            notes = pointer(state.notes, lane * (NOTE + 1) + field * LANES)
            _add_lookups(sums, steps, notes, NOTE + 1, NOTE, width, 1)
            if not joint:
                _add_lookups(sums, steps, pointer(notes, 5 * LANES), NOTE + 1, NOTE, width, -1)


@inlined
def _counts(bins: Pointer, number: int, field: int) -> Any:
    counts = load(bins, number * LANES, LANES)
    return counts + load(bins, APART + number * LANES, LANES) if field == LOW else counts


@inlined
def recount(state: State, field: int, bin_count: int, columns: int, joint: bool) -> None:
    """Sets Σ c log c from the bins that any lane uses. If `joint`, one lookup serves two."""
    bins, notes, used = pointer(state.bins, FIRST_BIN[field] * LANES), pointer(state.notes, 0), 0
    for number in range(0, bin_count, 2 if joint else 1):
        counts = _counts(bins, number, field)
        if joint:
            counts = counts * like(counts, JOINT) + _counts(bins, number + 1, field)
        store(notes, used * LANES, counts)
        used += any_set(counts)
    logs, sums = pointer(state.joint_logs if joint else state.logs, 0), pointer(state.log_sums, field * LANES)
    store(sums, 0, like(load(sums, 0, LANES), 0))
    for lane in range(0, columns, 8):
        _add_lookups(pointer(sums, lane), logs, pointer(notes, lane), 1, LANES, used, 1)


@inlined
def write_entropy(state: State, field: int, entries: int, columns: int, word: Pointer) -> None:
    """Writes n log n − Σ c log c, taking out the invalid pairs in the histogram's first bin."""
    logs, sums = pointer(state.logs, 0), pointer(state.log_sums, field * LANES)
    spare = pointer(state.bins, FIRST_BIN[field] * LANES)
    if columns == LANES and not any_set(_counts(spare, 0, field)):
        store(word, 0, splat(logs[entries], LANES) - load(sums, 0, LANES))
        return
    for lane in range(columns):
        invalid = spare[lane] + (spare[APART + lane] if field == LOW else 0)
        word[lane] = logs[entries - invalid] + logs[invalid] - sums[lane]


@lru_cache(maxsize=256)
def joint_tables(counting: Counting) -> tuple[np.ndarray, np.ndarray]:
    """At JOINT × a + b: the change as one bin rises from a and one falls to b; and a log a + b log b."""
    logs, steps = (np.resize(table, JOINT) for table in wide_logs(counting))
    return (steps[:, None] - steps).ravel(), (logs[:, None] + logs).ravel()


def first_recounted(counting: Counting) -> int:
    """The entropies of this field and the later ones are added up anew; HIGH if none is."""
    depth, _, width = counting.window
    most = RECOUNTED_LEVELS * depth * width * len(counting.groups[0])
    # A pair has two levels, and sums have twice the bins. The limits must rise with the field.
    limits = {SUM: most // 2, DIFFERENCE: most, LOW: 2 * most}
    return next((field for field, limit in limits.items() if counting.levels <= limit), HIGH)
