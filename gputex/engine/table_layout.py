"""Which columns a call's table has, and putting its parts together as a DataFrame."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gputex.core.caching import cached_property
from gputex.core.settings import Settings
from gputex.engine.call import Call
from gputex.engine.region_job import Part, row_order
from gputex.engine.tabulating import COUNTS, Tabulator, Titles, names_of
from gputex.features.windowed import at_windows
from gputex.pixels.regions import Columns
from gputex.pixels.stack import Stack

if TYPE_CHECKING:
    import pandas as pd

_KEYS = ("frame", "label", "label_name")


@dataclass(frozen=True)
class TableLayout:
    tabulator: Tabulator
    columns: Titles
    weight: int  # of a pixel, for `RegionJob.run`

    @cached_property
    def _titles(self) -> list[pd.Index]:
        """With one, two and three keys."""
        import pandas as pd

        return [pd.Index([*_KEYS[:count], *self.columns]) for count in (1, 2, 3)]

    @cached_property
    def _places(self) -> dict[type, np.ndarray]:
        """The columns of each type."""
        whole = np.array([name in COUNTS for _, name in self.columns.values()])
        places = {np.int64: np.flatnonzero(whole), np.float64: np.flatnonzero(~whole)}
        return {kind: own for kind, own in places.items() if len(own)}

    def table(self, parts: list[Part[Columns]], stack: Stack) -> pd.DataFrame:
        import pandas as pd
        from pandas.api.internals import create_dataframe_from_blocks

        frames, labels, order = row_order(parts)
        keys: list[Any] = [frames[None]]
        if "labels" in stack.layers:
            keys.append(labels[None])
            if stack.label_names:
                keys.append(pd.array([stack.label_names.get(own, "") for own in labels.tolist()], "str"))
        values, start = np.empty((len(self.columns), len(frames))), 0
        for part in parts:
            unknown = np.full(len(part.frames), np.nan)  # a part with no valid pixel has no features
            found = [part.results[channel].get(name, unknown) for channel, name in self.columns.values()]
            values[:, start : start + len(unknown)] = found
            start += len(unknown)
        # The usual constructor and `insert` would take as long as counting a frame's pairs.
        blocks = [(column, np.array([place])) for place, column in enumerate(keys)]
        for kind, places in self._places.items():
            own = values if len(places) == len(values) else values[places]
            blocks.append((own[:, order].astype(kind, copy=False), places + len(keys)))
        rows, titles = pd.RangeIndex.from_range(range(len(frames))), self._titles[len(keys) - 1].view()
        return create_dataframe_from_blocks(blocks, rows, titles)


@lru_cache(maxsize=32)
def table_layout(call: Call, diagnostics: bool, settings: Settings, channels: int) -> TableLayout:
    """`channels` is 0 without a channel axis."""
    families = at_windows(call.families, call.windows, tables=True)
    tabulator = Tabulator(replace(call, families=families), diagnostics)
    weight = 1 + sum(len(names_of(family, settings)) for family in families) // 16
    return TableLayout(tabulator, tabulator.columns(settings, channels), weight)
