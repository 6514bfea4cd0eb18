"""`gputex capsule`: train a lesion classifier, screen an exam with it, and evaluate the recipes."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gputex.cli.common import Backend, Overwrite, Quiet, Seed, names_in, note, out, progress_bar, say, shown

app = typer.Typer(help="Find lesions in capsule endoscopy.", no_args_is_help=True, rich_markup_mode=None)

Labels = Annotated[
    list[Path],
    typer.Argument(
        metavar="LABELS.csv...",
        help="Labels or exported verdicts: file (or video, frame), label; perhaps group, fold, boxes.",
    ),
]
Sensitivity = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="Of lesion frames to find.  [default: 0.99; for the paper, untuned]"),
]
Lesion = Annotated[
    list[str] | None,
    shown("LABEL", "A label to find; repeat it for more.  [default: all but the normal one]"),
]

_TITLES = {"paper": "3C + GMM", "paper-mlp": "3C + MLP", "default": "Default"}


def _settings(sensitivity: float | None, lesion: list[str] | None, seed: int, backend: str) -> dict[str, Any]:
    picked = [label.casefold() for label in lesion] if lesion else None  # as the table's labels are
    return {"sensitivity": sensitivity, "lesion": picked, "random_state": seed, "backend": backend}


@app.command()
def train(
    labels: Labels,
    out: Annotated[Path, out("FILE", "The model.")],
    recipe: Annotated[
        str, typer.Option("--recipe", "--recipes", metavar="NAME", help="default, paper or paper-mlp.")
    ] = "default",
    sensitivity: Sensitivity = None,
    lesion: Lesion = None,
    seed: Seed = 0,
    backend: Backend = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Train a model on labelled frames."""
    from gputex.capsule import LesionClassifier, read_labels
    from gputex.capsule.labels import lesion_frames
    from gputex.capsule.tables import list_entries
    from gputex.io.atomic import check_writable
    from gputex.io.protection import protect_inputs

    protect_inputs([out], [*labels, *{entry.source for path in labels for entry in list_entries(path)}])
    check_writable(out, overwrite)
    table = read_labels(*labels)
    if table.groups is None:
        note("There is no group column, so the threshold is set on blocks of frames, not on other videos.")
    model = LesionClassifier(recipe, **_settings(sensitivity, lesion, seed, backend))
    model.fit(table.files, table.labels, table.boxes, table.groups).save(out, overwrite=overwrite)
    is_lesion = lesion_frames(table.labels, model.lesion)[1]
    found, normal = (", ".join(sorted(set(table.labels[is_lesion == kind]))) for kind in (True, False))
    boxes = "with" if any(map(len, table.boxes or ())) and model.gives_heat_maps else "without"
    say(f"Trained:    {found} against {normal}, on {len(table.files):,} frames, {boxes} boxes")
    if model.gives_heat_maps:
        say(f"Features:   colour{' and texture' if model.uses_texture else '; texture did not help'}")
    say(f"Threshold:  {model.threshold_:.3g}")
    say("Held out:   sensitivity {sensitivity:.1%}, specificity {specificity:.1%}".format(**model.held_out_))
    say(f"Model:      {out}")


@app.command()
def screen(
    source: Annotated[Path, typer.Argument(metavar="VIDEO_OR_FOLDER", help="One exam.")],
    model: Annotated[Path, typer.Option("--model", "-m", metavar="FILE", help="From 'capsule train'.")],
    out: Annotated[Path | None, out("FOLDER", "For the results.  [default: NAME-review]")] = None,
    threshold: Annotated[
        float | None, shown("SCORE", "The least that is a finding.  [default: the model's]")
    ] = None,
    frame_rate: Annotated[
        float | None,
        typer.Option(
            "--frame-rate", "--fps", metavar="RATE", help="Frames a second as recorded.  [default: a video's]"
        ),
    ] = None,
    backend: Backend = "auto",
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Score every frame of an exam, and write a review page. Run it again to resume.

    With --overwrite and another --threshold, the page is made again from the saved scores.
    """
    import gputex
    from gputex.capsule import screening
    from gputex.io.protection import protect_inputs

    classifier = gputex.load(model)
    classifier.backend = backend
    exam = source.resolve()
    out = out or Path(f"{exam.name if exam.is_dir() else exam.stem}-review")  # a folder may be exam.2
    protect_inputs([out / name for name in screening.OUTPUTS], [model])
    with progress_bar(source.name, quiet) as progress:
        result = screening.screen(
            source,
            classifier,
            out,
            threshold=threshold,
            frame_rate=frame_rate,
            overwrite=overwrite,
            progress=progress,
        )
    problems = [problem for problem in result.frames["problem"] if problem]
    resumed = f" ({result.resumed:,} from an earlier run)" if result.resumed else ""
    say(f"Scored:    {len(result.frames) - len(problems):,} of {len(result.frames):,} frames{resumed}")
    say(f"Findings:  {len(result.findings):,}, covering {(result.frames['finding'] > 0).sum():,} frames")
    say(f"Review:    {out / screening.PAGE}")
    if result.blank:
        note(f"No tissue, only black, grey or glare: {result.blank:,} of the frames")
    if problems:
        note(f"Not read: {len(problems):,}, listed in {out / screening.SCORES}. The first: {problems[0]}")


@app.command()
def evaluate(
    labels: Labels,
    recipe: Annotated[
        list[str] | None,
        typer.Option(
            "--recipe", "--recipes", metavar="NAMES", help="Of paper, paper-mlp, default.  [default: all]"
        ),
    ] = None,
    repeats: Annotated[int, shown("N", "Random splits by group, for the AUC's mean and range.")] = 5,
    sensitivity: Sensitivity = None,
    lesion: Lesion = None,
    seed: Seed = 0,
    backend: Backend = "auto",
    quiet: Quiet = False,
) -> None:
    """Cross-validate the recipes, by group and by random halves."""
    import pandas as pd

    from gputex.capsule import compare, read_labels
    from gputex.capsule.comparison import BY_GROUP, HALVES

    table = read_labels(*labels)
    if table.groups is None and table.folds is None:
        note("There is no group or fold column, so nothing here shows how a model does on other videos.")
    settings = _settings(sensitivity, lesion, seed, backend)
    with progress_bar("Training", quiet, "models") as progress:
        results = compare(
            *table, recipes=names_in(recipe or [*_TITLES]), repeats=repeats, progress=progress, **settings
        )
    headings = {
        BY_GROUP: "By group: each frame is scored by a model that never saw its group",
        HALVES: "Random halves, as in the paper: flattering, since each video lies on both sides",
    }
    for name, rows in results.groupby("split", sort=False):
        say(headings[name])
        columns = {  # the paper's layout
            _TITLES[row.recipe] + ", boxes" * row.boxes: {
                "Specificity (%)": f"{100 * row.specificity:.1f}",
                "Sensitivity (%)": f"{100 * row.sensitivity:.1f}",
                "AUC": f"{row.auc:.3f}",
                "  95% interval": f"{row.auc_low:.2f}-{row.auc_high:.2f}",
                "Sensitivity at 95% specificity": f"{100 * row.sensitivity_at_95:.1f}",
            }
            | _further_rows(row._asdict(), repeats)
            for row in rows.itertuples()
        }
        say(pd.DataFrame(columns).to_string(col_space=11, na_rep="") + "\n")
    resampled = "blocks of frames" if table.groups is None else "groups"
    say(f"{len(table.files):,} frames. The interval resamples {resampled}.")


def _further_rows(row: dict[str, float], repeats: int) -> dict[str, str]:
    """Those that apply to this split and recipe. The others are NaN or missing."""
    rows = {}
    if row.get("auc_mean", -1) >= 0:
        rows[f"Mean AUC of {repeats} random split{'s' * (repeats > 1)}"] = f"{row['auc_mean']:.3f}"
        rows["  their range"] = f"{row['auc_least']:.3f}-{row['auc_most']:.3f}"
    if row.get("in_box", -1) >= 0:
        rows["Hottest patch in the box (%)"] = f"{100 * row['in_box']:.0f}"
        rows["  by chance"] = f"{100 * row['box_share']:.0f}"
    return rows
