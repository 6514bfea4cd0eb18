"""The pairs of regions, as the co-occurrence formulas see them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from gputex.backends.cpu.region_pairs import marginals
from gputex.backends.memory import to_host
from gputex.backends.segments import Segments
from gputex.backends.tally import Tally
from gputex.core.boxes import batch_length
from gputex.core.caching import cached_property
from gputex.core.settings import MAX_REGION_LEVELS
from gputex.core.types import Array
from gputex.pixels.regions import Regions


class _RegionCell:
    """A pair of two levels is split evenly between two cells of the symmetric matrix."""

    def __init__(self, tally: Tally, equal: Tally):
        self._tally, self._equal = tally, equal

    @cached_property
    def entropy(self) -> Array:
        return self._tally.entropy + (1 - self._equal.count / self._tally.count)

    @cached_property
    def energy(self) -> Array:
        return (self._tally.squares + self._equal.squares) / (2 * self._tally.count**2)

    @cached_property
    def peak(self) -> Array:
        whole, split = (own.segments.extremes(own.counts)[1] for own in (self._equal, self._tally))
        return np.maximum(whole, split / 2) / self._tally.count


def _marginals(tally: Tally, top: int) -> Iterable[Tally]:
    """The distributions of the sum, of the difference, of either level, and of the level of equal pairs."""
    (low, high), segments, xp = tally.values, tally.segments, tally.segments.xp
    if xp is np:
        edges, values, counts, summaries = marginals(segments.edges, low, high, tally.counts, top)
        return [
            Tally(Segments(edges[kind]), (values[kind, :end],), counts[kind, :end], summaries[kind])
            for kind, end in enumerate(edges[:, -1].tolist())
        ]
    entries = xp.flatnonzero(low == high)
    return (
        tally.of(low + high),
        tally.of(high - low),
        Tally.side_by_side([tally.of(low), tally.of(high)]).merged(2),
        Tally(Segments(xp.searchsorted(entries, segments.edges)), (low[entries],), tally.counts[entries]),
    )


class RegionPairs:
    """The tally's values are each pair's lower and higher level. A region has `groups` owners."""

    def __init__(self, tally: Tally, regions: Regions, groups: int):
        self._tally, self._regions, self._groups, self.count = tally, regions, groups, tally.count
        self.sum, self.difference, self.level, equal = _marginals(tally, regions.most_levels)
        self.cell = _RegionCell(tally, equal)

    @cached_property
    def levels(self) -> Array:
        """The region's number of levels, for each entry of `difference`."""
        return self.difference.segments.spread(self._regions.level_counts.repeat(self._groups).astype(float))

    @cached_property
    def information(self) -> Array:
        return 2 * self.level.entropy - self.cell.entropy

    @cached_property
    def second_eigenvalue(self) -> Array:
        """Only the levels present get a row, and matrices of one size are solved together."""
        tally, level, xp = self._tally, self.level, self._tally.segments.xp
        present = level.segments.owners * (MAX_REGION_LEVELS + 1) + level.values[0]
        order = xp.argsort(present)
        owners, totals = tally.segments.owners, level.counts[order]
        low, high = (
            xp.searchsorted(present[order], owners * (MAX_REGION_LEVELS + 1) + end) for end in tally.values
        )
        entries = tally.counts * (1 + (low == high)) / xp.sqrt(totals[low] * totals[high])
        low, high = (end - level.segments.edges[owners] for end in (low, high))

        result, sizes = xp.ones(tally.segments.count), to_host(level.segments.lengths)
        for size in np.unique(sizes[sizes > 1]).tolist():
            alike, step = np.flatnonzero(sizes == size), batch_length(8 * size * size)
            for start in range(0, len(alike), step):
                chosen = xp.asarray(alike[start : start + step])
                taken, cells = tally.segments.take(chosen)
                matrices = xp.zeros((len(chosen), size, size))
                matrices[taken.owners, high[cells], low[cells]] = entries[cells]
                eigenvalues = xp.linalg.eigvalsh(matrices, "L")
                result[chosen] = xp.maximum(abs(eigenvalues[:, 0]), abs(eigenvalues[:, -2]))
        return xp.minimum(result, 1.0)
