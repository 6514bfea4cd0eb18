"""The work of `gputex measure`: every case, side by side and resumably, into one table."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import typer

from gputex.backends.choosing import resolve
from gputex.cli.batch import Batch
from gputex.cli.common import Progress, note, numbers_in, say
from gputex.cli.inputs import find_cases
from gputex.cli.journal import Journal, path_for
from gputex.cli.parameter_files import ParameterFile
from gputex.cli.ranges import with_pooled_range
from gputex.cli.rows import Rows, joined
from gputex.cli.texture import Study
from gputex.cli.workers import side_by_side
from gputex.core.errors import InputError
from gputex.core.version import __version__
from gputex.engine.call import Call
from gputex.engine.cluster import Scheduler, connect
from gputex.engine.measurement import measure_stack
from gputex.engine.tabulating import is_diagnostic
from gputex.io import Case
from gputex.io.atomic import PICTURES, check_writable, write
from gputex.io.protection import protect_inputs
from gputex.io.table_writer import check_table_path, csv_text, write_table

_BY_SLICE = (
    "Each slice of a region has its own row. For one row a region, pass --ndim 3 for 3D texture, "
    "or --slices merge or --slices mean for 2D texture."
)


def tabulate(
    inputs: list[str],
    study: Study,
    slices: str | None,
    out: Path | None,
    plot: Path | None,
) -> None:
    call = study.call(["glcm"], slices or "each")
    recipe = ParameterFile(study, slices=slices) if study.pyradiomics else None
    cases = find_cases(inputs, study.region)
    protect_inputs([out, plot, out and path_for(out)], [*cases, study.pyradiomics])
    _check_outputs(out, plot, study.overwrite or bool(out and path_for(out).exists()))

    with connect(study.scheduler) as client:
        batch = Batch(cases, study.quiet, partial(side_by_side, call.backend, client))
        call = with_pooled_range(call, study, batch, "mask" if study.mask else "labels")
        journal = None
        if out and (len(cases) > 1 or path_for(out).exists()):
            shared = (__version__, call, study.reading, client is None and resolve(call.backend).name)
            outputs = [out, *filter(None, [plot])]
            journal = Journal(outputs, cases, lambda case: (shared, recipe and recipe.settings(case)))
        overwrite = study.overwrite or (journal is not None and journal.completes)
        _check_outputs(out, plot, overwrite)
        if measured := {} if journal is None else journal:
            note(f"{len(measured)} of {len(cases)} inputs were measured by an earlier run.")
        for attempt in batch.attempts(call):
            work = recipe.rows if recipe else partial(_rows_of, attempt, study, slices is None)
            batch.run("Measuring", work, measured)

    if measured:
        for remark in dict.fromkeys(rows.remark for rows in measured.values() if rows.remark):
            note(remark)
        if len({tuple(rows.floats) for rows in measured.values()}) > 1:
            advice = "" if recipe else " If in colour, pass --grey."
            note(f"The inputs differ in their columns, so some cells are empty.{advice}")
        table = joined({case: measured[case] for case in cases if case in measured})
        table.attrs |= study.record()
        failed = [case for case in cases if case in batch.failures]
        table.attrs["failed"] = [{"case": c.name, "line": c.line, "cause": batch.failures[c]} for c in failed]
        _deliver(table, out, plot, overwrite)
        if journal is not None:
            journal.close()
    batch.finish()


def _check_outputs(out: Path | None, plot: Path | None, overwrite: bool) -> None:
    if out:
        check_table_path(out, overwrite)
    if plot:
        check_writable(plot, overwrite, PICTURES)


def _rows_of(
    call: Call,
    study: Study,
    advise: bool,
    case: Case,
    progress: Progress | None = None,
    scheduler: Scheduler = None,
    threads: int | None = None,
) -> Rows:
    frames, layer = study.read(case), "mask" if study.mask else "labels"
    stack = call.stack(frames, **{layer: study.mask_of(case)})
    table = measure_stack(replace(call, threads=threads), stack, progress, scheduler, diagnostics=True)
    if table.empty:
        raise InputError(f"the mask {case.mask} is 0 everywhere, so there is no region to measure")
    by_frame = call.slices == "each" and call.ndim == 2
    if by_frame and frames.names and len(numbers_in(study.resample, "--resample", float)) < 3:
        table.insert(0, "file", [frames.names[frame] for frame in table["frame"]])
    sliced = by_frame and case.mask and len(stack.layers[layer].shape) > 2 and not frames.frame_rate
    return Rows.of(table, _BY_SLICE if sliced and advise and not study.ndim else "")


def _deliver(table: pd.DataFrame, out: Path | None, plot: Path | None, overwrite: bool) -> None:
    if out:
        write_table(table, out, overwrite)
        say(f"{out}: {len(table)} row{'s' * (len(table) != 1)}, {table.shape[1]} columns")
    elif sys.stdout.isatty():
        say(csv_text(table).removesuffix("\n"))
    else:  # UTF-8, whatever the locale
        typer.echo(csv_text(table).encode(), nl=False)
    if plot:
        from gputex.report.table_figure import draw_table

        features = table.drop(columns=list(filter(is_diagnostic, table)))
        write(plot, overwrite, draw_table(features.assign(frame=table.get("frame", 0))).savefig)
        (say if out else note)(f"{plot}: the table's picture")
