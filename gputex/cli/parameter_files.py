"""`--pyradiomics FILE`: the settings of `measure` and `extract` from PyRadiomics' parameter file."""

from __future__ import annotations

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

import gputex
from gputex.cli.texture import Study
from gputex.core.errors import InputError, option
from gputex.io import Case
from gputex.io.tables import is_missing, plain
from gputex.maps.result import Maps

if TYPE_CHECKING:
    from distributed import Client

    from gputex.cli.rows import Rows

_STILL_APPLY = {"pyradiomics", "label", "labels", "segments", "mask", "grey", "spacing"}
_STILL_APPLY |= {"backend", "scheduler", "overwrite", "quiet"}


class ParameterFile:
    def __init__(self, study: Study, **others: object) -> None:
        """`others` are the command's own options, which must not have been given either."""
        given = [own.name for own in fields(study) if getattr(study, own.name) != own.default]
        given += [name for name, value in others.items() if value]
        if ignored := [name for name in given if name not in _STILL_APPLY]:
            raise InputError(
                f"{option(ignored[0])} cannot go with --pyradiomics, whose file has the settings"
            )
        self._study, self._parameters = study, gputex.pyradiomics.Parameters.read(study.pyradiomics)

    def settings(self, case: Case) -> object:
        cells = [text for name, text in case.columns.items() if plain(name) in ("label", "labelchannel")]
        return self._parameters.record(), self._study.spacing, self._study.label, cells

    def rows(self, case: Case, *_: object, scheduler: Client | None = None, **__: object) -> Rows:
        from gputex.cli.rows import Rows  # maps do without pandas

        if scheduler:
            return scheduler.submit(self.rows, case, pure=False).result()
        return Rows.of(gputex.pyradiomics.measure(**self._arguments(case)))

    def maps(
        self, case: Case, client: Client | None, out: Path | None = None, overwrite: bool = False
    ) -> Maps:
        if client:
            return client.submit(
                self.maps, case, None, out and out.absolute(), overwrite, pure=False
            ).result()
        return gputex.pyradiomics.extract(**self._arguments(case), out=out, overwrite=overwrite)

    def _arguments(self, case: Case) -> dict:
        study = self._study
        label = _number(case, "label")
        return {
            "image": study.read(case),
            "labels": study.mask_of(case),
            "parameters": self._parameters,
            "label": study.label if label is None else label,
            "label_channel": _number(case, "labelchannel"),
            "spacing": study.steps().get("spacing"),
            "backend": study.backend,
        }


def _number(case: Case, heading: str) -> int | None:
    """A cell of the list's Label or Label_channel column."""
    name = next((name for name in case.columns if plain(name) == heading), None)
    if name is None or is_missing(case.row[name]):
        return None
    if not (value := case.row.number(name)).is_integer():
        raise InputError(f"its {name} must be a whole number, not {case.row[name]}")
    return int(value)
