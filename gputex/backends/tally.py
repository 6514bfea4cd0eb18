"""Many distributions at once, as sparse counts on either backend: the cost follows the cells that occur."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType

import numpy as np

from gputex.backends.cpu import segments as on_cpu
from gputex.backends.cuda.segments import count_keys
from gputex.backends.memory import to_host
from gputex.backends.segments import Segments, equal_neighbours, module_of
from gputex.core.boxes import batch_length
from gputex.core.caching import cached_property
from gputex.core.types import Array

_DIRECT_CELLS = 1 << 16  # up to this many, a table of all cells costs less than ranking the values


def _itself(value: Array) -> Array:
    return value


@dataclass
class Tally:
    """An owner's entries are distinct, and in an order that depends on that owner alone."""

    segments: Segments
    values: tuple[Array, ...]  # int32, one or two for each entry
    counts: Array  # float64, above 0
    summary: np.ndarray | None = None  # from `on_cpu.summarise`, if it is known

    @classmethod
    def counting(cls, segments: Segments, values: Sequence[Array], counts: Array | None = None) -> Tally:
        """Adds up the entries of each owner that have the same values, which are whole numbers from 0."""
        if segments.xp is not np:
            return cls.gathering(segments.owners, segments.count, values, counts)
        keys, span, sizes = values[0].astype(np.int32, copy=False), int(values[0].max(initial=0)) + 1, None
        cells = span
        if len(values) == 2:
            second, count = values[1].astype(np.int32, copy=False), int(values[1].max(initial=0)) + 1
            if span * count > _DIRECT_CELLS:  # however large sizes are, few of them occur
                ranks = np.zeros(count, np.int32)
                ranks[second] = 1
                sizes = np.flatnonzero(ranks).astype(np.int32)
                ranks[sizes] = np.arange(len(sizes))
                second, count = ranks[second], len(sizes)
            keys, cells = second * np.int32(span) + keys, span * count
        edges, keys, totals = on_cpu.distinct(segments.edges, keys, counts, np.zeros(cells))
        if len(values) == 1:
            return cls(Segments(edges), (keys,), totals)
        second = keys // span
        return cls(
            Segments(edges), (keys - second * span, second if sizes is None else sizes[second]), totals
        )

    @classmethod
    def gathering(
        cls, owners: Array, owner_count: int, values: Sequence[Array], counts: Array | None = None
    ) -> Tally:
        """Like `counting`, for entries in any order. Each owner's come out sorted."""
        xp, keys = module_of(owners), owners.astype(np.int64)
        spans = [int(own.max()) + 1 if own.size else 1 for own in values]
        for own, span in zip(values, spans, strict=True):
            keys = keys * span + own
        if counts is None and 0 < (bins := owner_count * math.prod(spans)) <= 4 * keys.size:
            totals = np.bincount(keys) if xp is np else count_keys(xp, keys, bins)
            keys = xp.flatnonzero(totals)
            totals = totals[keys].astype(float)
        else:
            order = xp.argsort(keys, kind="stable")
            alike = equal_neighbours(keys := keys[order])
            keys = keys[alike.edges[:-1]]
            totals = alike.lengths.astype(float) if counts is None else alike.sums(counts[order])
        found: list[Array] = []
        for span in reversed(spans):
            keys, own = divmod(keys, span)
            found.insert(0, own.astype(np.int32))
        return cls(Segments(xp.searchsorted(keys, xp.arange(owner_count + 1))), tuple(found), totals)

    @classmethod
    def side_by_side(cls, tallies: Sequence[Tally]) -> Tally:
        """The first owner of each tally, then the second of each, and so on."""
        xp, owners = tallies[0].segments.xp, tallies[0].segments.count
        order = xp.arange(len(tallies) * owners).reshape(len(tallies), owners).T.ravel()
        segments, index = Segments.of_lengths(xp.concatenate([own.segments.lengths for own in tallies])).take(
            order
        )
        values = tuple(
            xp.concatenate(axis)[index] for axis in zip(*(own.values for own in tallies), strict=True)
        )
        return cls(segments, values, xp.concatenate([own.counts for own in tallies])[index])

    def merged(self, members: int, weights: Sequence[float] | None = None) -> Tally:
        """Adds up each run of `members` owners, each times its weight, which is above 0."""
        if members == 1 and weights is None:
            return self
        xp, counts = self.segments.xp, self.counts
        if weights is not None:
            tiled = np.tile(np.array(weights, float), self.segments.count // members)
            counts = counts * self.segments.spread(xp.asarray(tiled))
        return Tally.counting(Segments(self.segments.edges[::members].copy()), self.values, counts)

    def of(self, values: Array) -> Tally:
        """The distributions of a whole number from 0 that each entry has."""
        return Tally.counting(self.segments, (values,), self.counts)

    def total(self, weights: Array) -> Array:
        """For each owner, Σ count × weight, given each entry's weight."""
        return self.segments.sums(weights, self.counts)

    def pair_total(self, term: Callable[[Array, Array], Array]) -> Array:
        """For each owner, Σ term(i, j) over the numbers i < j of its entries."""
        segments, xp = self.segments, self.segments.xp
        partners = segments.spread(segments.edges[1:]) - xp.arange(1, segments.size + 1)
        ends, totals = to_host(partners.cumsum()), xp.empty(segments.size)
        most = batch_length(512, "numpy" if xp is np else "cuda")
        cuts = np.unique(np.searchsorted(ends, np.arange(0, ends[-1:].sum() + 1, most))).tolist()
        for start, stop in zip(cuts, [*cuts[1:], segments.size], strict=True):
            pairs, firsts = Segments.of_lengths(partners[start:stop]), xp.arange(start, stop)
            totals[start:stop] = pairs.sums(term(pairs.spread(firsts), pairs.counting_from(firsts + 1)))
        return segments.sums(totals)

    @cached_property
    def _real_values(self) -> list[Array]:
        return [values.astype(float) for values in self.values]

    @cached_property
    def _compiled(self) -> np.ndarray | None:
        if self.summary is not None or self.segments.xp is not np:
            return self.summary
        return on_cpu.summarise(self.segments.edges, self.values[0], self.counts)

    @cached_property
    def count(self) -> Array:
        return self.segments.sums(self.counts) if self._compiled is None else self._compiled[0]

    @cached_property
    def _means(self) -> dict[object, Array]:
        return {}

    def mean(self, weight: Callable[..., Array] = _itself) -> Array:
        if weight is _itself and self._compiled is not None:
            return self._compiled[1]
        if not isinstance(weight, FunctionType) or weight.__closure__ or weight.__defaults__:
            return self.total(weight(*self._real_values)) / self.count
        # Formulas call each other, and bring the same lambda anew each time.
        if weight.__code__ not in self._means:
            self._means[weight.__code__] = self.total(weight(*self._real_values)) / self.count
        return self._means[weight.__code__]

    @cached_property
    def _deviations(self) -> Array:
        return self._real_values[0] - self.segments.spread(self.mean())

    def central_moment(self, order: int) -> Array:
        return self.total(math.prod([self._deviations] * (order - 1), start=self._deviations)) / self.count

    @cached_property
    def variance(self) -> Array:
        return self.central_moment(2) if self._compiled is None else self._compiled[2]

    @cached_property
    def entropy(self) -> Array:
        if self._compiled is not None:
            return self._compiled[3]
        return self.total(np.log2(self.segments.spread(self.count) / self.counts)) / self.count

    @cached_property
    def squares(self) -> Array:
        """Σ count²."""
        return self.total(self.counts) if self._compiled is None else self._compiled[4]

    @cached_property
    def energy(self) -> Array:
        return self.squares / (self.count * self.count)
