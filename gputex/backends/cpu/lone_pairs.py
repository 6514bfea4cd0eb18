"""The pairs of windows that lie too far apart to slide from one to the next.

A table has a row for each kind of pair, and a window adds up the rows of its pairs as vectors. A row holds
the pair's weights and, while levels are few, its ones in the histograms of sums, differences and levels.
"""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.compiling import Pointer, inlined, keep_alive, kernel, pointer, scalar
from gputex.backends.cpu.lanes import aligned_zeros, least, like, load, most, select, splat, store
from gputex.backends.cpu.pair_bins import CELL, DIFFERENCE, LOW, PEAK, REPEATS, STATISTICS, SUM
from gputex.backends.cpu.sliding import Sweep, anchor_box, cut_rows, wide_logs
from gputex.core.counting import Counting

_LANES = 16
_MOST_BIN_WORDS = 32  # in a row; with more, adding to four bins in memory is faster


class _Tables(NamedTuple):
    """By cell, of which 0 is an invalid pair and high (high − 1) / 2 + low a valid one."""

    rows: np.ndarray  # the weights' words, then the bins that fit
    bins: np.ndarray  # for histograms that the rows lack: the bin of the sum, the difference and each level
    empty: np.ndarray  # the state of a cell without pairs; each pair adds 1
    gains: np.ndarray  # by state: what a pair adds to Σ c log c and to the repeats, and the peak then
    logs: np.ndarray
    edges: np.ndarray  # of the histograms among the bins, which are numbered like STATISTICS


def _lanes(words: int) -> int:
    """LLVM keeps a vector in registers only if its length is a power of 2."""
    return max(4, 1 << (words - 1).bit_length())


@lru_cache(maxsize=32)
def _tables(counting: Counting) -> tuple[_Tables, type]:
    """Also the type of a bin."""
    levels, most_pairs = counting.levels, np.prod(counting.window) * len(counting.groups[0])
    high, low = (np.concatenate([[0], own + 1]) for own in np.tril_indices(levels))
    keys = {"sum": low + high, "difference": high - low + (low > 0)}
    weights = np.hstack([counting.tables[name][key] for name, key in keys.items()])
    asked = [name in counting.words for name in STATISTICS[SUM : LOW + 1]]
    edges = np.cumsum([0, 0, *np.multiply([2 * levels, levels, levels], asked)])
    bins = np.stack([low + high - 2, high - low, low - 1, high - 1], 1) + edges[[SUM, DIFFERENCE, LOW, LOW]]
    bins = np.where((low > 0)[:, None] & [*asked, asked[-1]], bins, edges[-1])  # one past the last is spare

    kind: type = np.min_scalar_type(2 * most_pairs).type
    first, words = _lanes(weights.shape[1]), _lanes(-(-int(edges[-1]) * np.dtype(kind).itemsize // 8))
    in_rows = edges[-1] and words <= _MOST_BIN_WORDS
    rows = aligned_zeros((len(low), first + (words if in_rows else 0)), np.int64)
    rows[:, : weights.shape[1]] = weights
    if in_rows:
        cells, fields = np.nonzero(bins < edges[-1])
        np.add.at(rows[:, first:].view(kind), (cells, bins[cells, fields]), 1)

    # A pair of one level counts twice in the repeats and the peak, and an invalid one not at all.
    (logs, steps), counts = wide_logs(counting), np.arange(most_pairs + 1)
    gains = np.concatenate(
        [np.stack([steps[counts] * (n > 0), counts * n, (counts + 1) * n, 0 * counts], 1) for n in range(3)]
    )
    empty = (len(counts) * (low > 0) * (1 + (low == high))).astype(np.uint32)
    bins = bins[:0] if in_rows or not edges[-1] else bins
    return _Tables(rows, bins.astype(np.uint16), empty, gains, logs, edges), kind


@lru_cache(maxsize=32)
def _shapes(counting: Counting) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each stretch's (z, y, x) from the centre and its offset; its pairs; and where each group's begin."""
    offsets = np.array(counting.groups).reshape(-1, 3)
    each = [cut_rows(anchor_box(offset, counting.window), _LANES) for offset in offsets]
    rows, counts = np.concatenate(each), [len(own) for own in each]
    edges = np.cumulative_sum(counts, include_initial=True)[:: len(counting.groups[0])]
    return np.stack([rows[:, :3], offsets.repeat(counts, 0)], 1), rows[:, 3], edges.copy()


@inlined
def _list(centre: Pointer, stretches: Pointer, count: int, cells: Pointer) -> int:
    """The cells of a window's pairs. What passes a stretch's end, the next one replaces."""
    end = 0
    for number in range(count):
        stretch = pointer(stretches, 3 * number)
        own, partner = load(centre, stretch[0], _LANES), load(centre, stretch[0] + stretch[1], _LANES)
        low, high, one = least(own, partner), most(own, partner), like(own, 1)
        cell = (high >> one) * ((high - one) | one) + low  # halved first, to stay within 16 bits
        store(cells, end, select(low < one, low, cell))
        end += stretch[2]
    return end


@inlined
def _entropy(counts: Pointer, first: int, end: int, logs: Pointer) -> int:
    """n log n − Σ c log c."""
    entries = total = 0
    for number in range(first, end):
        entries += counts[number]
        total += logs[scalar(counts[number])]
    return logs[entries] - total


@cache
def _kernel(lanes: int, row: int, needs: tuple[bool, ...]) -> Any:
    """Of a row's words, `lanes` are weights. `needs` says which STATISTICS to write after those."""
    by_cell, bin_lanes = needs[CELL] or needs[REPEATS] or needs[PEAK], row - lanes or 1

    @kernel
    def count_lone_pairs(
        levels: np.ndarray, centres: np.ndarray, stretches: np.ndarray, groups: np.ndarray, tables: _Tables,
        spill: np.ndarray, histograms: np.ndarray, out: np.ndarray,
    ) -> None:  # fmt: skip
        listed, states = np.empty(len(stretches) * _LANES + 1, np.uint16), tables.empty.copy()
        cells, state, counts = pointer(listed, 0), pointer(states, 0), pointer(histograms, 0)
        rows, gains, logs = pointer(tables.rows, 0), pointer(tables.gains, 0), pointer(tables.logs, 0)
        pitch, weights = out.shape[2], out.shape[1] - sum(needs)
        for window in range(len(centres)):
            for group in range(len(out)):
                first, totals, binned = groups[group], splat(0, lanes), splat(0, bin_lanes)
                own = pointer(stretches, 3 * first)
                pairs = _list(pointer(levels, centres[window]), own, groups[group + 1] - first, cells)
                cell_logs = repeats = peak = 0
                for pair in range(pairs):
                    cell = scalar(cells[pair])
                    totals = totals + load(rows, cell * row, lanes)
                    if row > lanes:
                        binned = binned + load(rows, cell * row + lanes, bin_lanes)
                    if by_cell:
                        gain = pointer(gains, 4 * state[cell])
                        state[cell] += 1
                        cell_logs, repeats = cell_logs + gain[0], repeats + gain[1]
                        peak = max(peak, gain[2]) if needs[PEAK] else 0
                store(pointer(spill, 0), 0, totals)
                store(pointer(spill, 0), lanes, binned)
                for pair in range(pairs if len(tables.bins) else 0):
                    for field in range(4):
                        counts[pointer(tables.bins, 4 * cells[pair])[field]] += 1
                valid = pairs - state[0]
                if len(states) < 8 * pairs * by_cell:
                    for cell in range(len(states)):
                        state[cell] = pointer(tables.empty, 0)[cell]
                elif by_cell:
                    for pair in range(pairs):
                        state[cells[pair]] = pointer(tables.empty, 0)[scalar(cells[pair])]

                word = pointer(out, group * out.shape[1] * pitch + window)
                for number in range(weights):
                    word[scalar(number * pitch)] = pointer(spill, 0)[number]
                word = pointer(word, weights * pitch)
                if needs[CELL]:
                    word[0], word = logs[valid] - cell_logs, pointer(word, pitch)
                for field in (SUM, DIFFERENCE, LOW):
                    if needs[field]:
                        word[0] = _entropy(counts, tables.edges[field], tables.edges[field + 1], logs)
                        word = pointer(word, pitch)
                if needs[REPEATS]:
                    word[0], word = repeats, pointer(word, pitch)
                if needs[PEAK]:
                    word[0] = peak
                if len(tables.bins):
                    histograms[:] = 0
        keep_alive(listed, states)

    return count_lone_pairs


@lru_cache(maxsize=256)
def lone_cost(counting: Counting) -> float:
    """Of one window and offset, roughly in cycles."""
    tables, _ = _tables(counting)
    each = 1 + tables.rows.shape[1] / 8 + 2.5 * ("cell" in counting.histograms) + 5 * (len(tables.bins) > 0)
    return 50 + each * np.prod(counting.window) + 1.5 * tables.edges[-1] / len(counting.groups[0])


def count_lone(counting: Counting, sweep: Sweep, centres: np.ndarray, words: np.ndarray) -> None:
    tables, kind = _tables(counting)
    needs = tuple(name in counting.words for name in STATISTICS)
    lanes, row = _lanes(counting.word_count - sum(needs)), tables.rows.shape[1]
    steps, pairs, groups = _shapes(counting)
    spill, stretches = np.empty(row + 1, np.int64), np.column_stack([steps @ sweep.strides, pairs])
    histograms = np.zeros(tables.edges[-1] + 1, kind) if len(tables.bins) else spill[lanes:].view(kind)
    levels = np.concatenate([sweep.levels, np.zeros(_LANES, np.uint16)])  # a last vector may pass the end
    _kernel(lanes, row, needs)(levels, centres, stretches, groups, tables, spill, histograms, words)
