"""`gputex ivus train | predict | measure | evaluate`."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gputex
from gputex.cli import common
from gputex.cli.common import File, say, shown
from gputex.core.errors import InputError

if TYPE_CHECKING:
    from gputex.ivus.survey import Model

app = typer.Typer(
    help="Intravascular ultrasound: borders, tissue maps and the measures of a pullback.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Source = Annotated[
    Path, typer.Argument(metavar="FRAMES", help="A pullback, or a CSV list of frames, labels and patient.")
]
Labels = Annotated[
    File, typer.Argument(metavar="[LABELS]", help="Its VH pictures or labels; to train, or its contours.")
]
Postprocess = Annotated[
    bool | None,
    typer.Option(
        "--postprocess/--no-postprocess",
        help="Let a pixel's grey rule tissues out.  [default: in the chapter's recipes]",
    ),
]
Folder = Annotated[Path, common.out("FOLDER", "Where results go.")]
_RECIPE_FLAGS = ("--recipe", "--recipes")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How frames are read."""

    value_range: Annotated[
        tuple[float, float] | None, shown("LOW HIGH", "Black and white, for frames that are not 8-bit.")
    ] = None
    centre: Annotated[
        tuple[float, float] | None,
        typer.Option("--centre", "--center", metavar="X Y", help="The catheter.  [default: found]"),
    ] = None
    dead_zone: Annotated[float | None, shown("PIXELS", "The dead zone's radius.  [default: found]")] = None
    overwrite: common.Overwrite = False
    quiet: common.Quiet = False

    def catheter(self, pullbacks: list, value_range: Any) -> Any:
        """None, so that each pullback's own is found, unless an option says something about it."""
        if not pullbacks or (self.centre is None and self.dead_zone is None):
            return None
        if len(pullbacks) > 1 and None in (self.centre, self.dead_zone):
            raise InputError("with several pullbacks, give both --centre and --dead-zone, or neither")
        place = self.centre and self.centre[::-1]
        return gputex.ivus.find_catheter(pullbacks[0], place, self.dead_zone, value_range=value_range)


@dataclass(frozen=True, kw_only=True)
class Learning(Reading):
    """What `train` and `evaluate` share."""

    plaque: Annotated[
        File, shown("PATH", "Contours, VH pictures or a mask.  [default: wherever there are labels]")
    ] = None
    tissues: Annotated[int, shown("3|4", "4 tells fibrous from fibro-fatty tissue.")] = 3
    postprocess: Postprocess = None
    lda: common.Lda = False
    balanced: common.Balanced = False
    samples: Annotated[int | None, shown("N", "Labelled pixels drawn for training.")] = None
    seed: common.Seed = 0
    backend: common.Backend = "auto"

    def settings(self) -> dict[str, Any]:
        """Those of a `PlaqueClassifier`."""
        names = ("tissues", "postprocess", "lda", "samples", "value_range", "backend")
        settings = {name: getattr(self, name) for name in names}
        return settings | {"class_weight": "balanced" if self.balanced else None, "random_state": self.seed}

    def examples(self, source: Path, labels: File, out: File) -> dict[str, Any]:
        """What `fit` and `compare` take, for one pullback or those of a list."""
        from gputex.io.cases import Case, groups_of, is_list, read_cases
        from gputex.io.protection import protect_inputs

        if labels is not None:
            cases, plaques = [Case(source.name, source, labels)], [self.plaque]
        elif not is_list(source):
            raise InputError(f"give the labels of {source} after it, or a CSV list of frames and labels")
        elif self.plaque is not None:
            raise InputError(f"--plaque is for one pullback; add a column called plaque to {source} instead")
        else:
            cases = read_cases(source, mask=["label", "labels", "vh"], plaque=["contours"])
            plaques = [case.row.path("plaque") for case in cases]
        label_maps = [case.mask or plaque for case, plaque in zip(cases, plaques, strict=True)]
        if None in label_maps:
            raise cases[label_maps.index(None)].row.error(
                "it names no labels. Fill them in, or delete the row"
            )
        protect_inputs([out], [*cases, *plaques])
        frames = [case.image for case in cases]
        layers = {"label_maps": label_maps, "where": plaques, "groups": groups_of(cases)}
        return {"frames": frames, "catheter": self.catheter(frames, self.value_range), **layers}


@dataclass(frozen=True, kw_only=True)
class Scale(Reading):
    """What `predict` and `measure` share."""

    pixel_size: Annotated[float | None, shown("MM", "[default: from the files]")] = None
    frame_gap: Annotated[float | None, shown("MM", "Between frames.  [default: from the files]")] = None
    speed: Annotated[float | None, shown("MM/S", "Of the pullback, instead of --frame-gap.")] = None
    frame_rate: Annotated[
        float | None,
        typer.Option("--frame-rate", "--fps", metavar="N", help="For --speed.  [default: from the file]"),
    ] = None
    mask_holds: Annotated[
        str | None, shown("wall|plaque", "Whether a mask includes the media.  [default: by its shape]")
    ] = None

    def analyse(self, model: "Model", model_file: File, frames: File, plaque: File, folder: Path) -> None:
        from gputex.io.protection import protect_inputs
        from gputex.ivus.analysis import OUTPUTS, REPORT
        from gputex.ivus.page import headlines

        protect_inputs([folder, *(folder / name for name in OUTPUTS)], [model_file, frames, plaque])
        pullback = gputex.read(frames, grey=True) if frames else None
        gap, speed = self._gap_or_speed(pullback is not None and pullback.times is not None)
        value_range = self.value_range or (model.value_range if model else None)
        digest = hashlib.sha256(model_file.expanduser().read_bytes()).hexdigest()[:12] if model_file else ""
        outline: Any = plaque
        if plaque and self.mask_holds:
            under = gputex.read(plaque, grey=True) if pullback is None else pullback
            outline = gputex.ivus.read_plaque(plaque, under, mask_holds=self.mask_holds.lower())
        with common.progress_bar("Analysing", self.quiet) as progress:
            table = gputex.ivus.analyse(
                model,
                pullback,
                outline,
                folder,
                spacing=(gap, self.pixel_size, self.pixel_size),
                speed=speed,
                catheter=self.catheter([pullback] if frames else [], value_range),
                value_range=value_range,
                title=f"IVUS pullback: {(frames or plaque or folder).absolute().name}",
                model_name=f"{model_file.name} (SHA-256 {digest}…)" if model_file else None,
                overwrite=self.overwrite,
                progress=progress,
            )
        unit = "mm²" if table.attrs["unit"] == "mm2" else "pixels (give --pixel-size for mm²)"
        say(f"Measured {table['outlined'].sum()} of {len(table)} frames. Areas are in {unit}.")
        for name, value in headlines(table.attrs).items():
            say(f"  {name}: {value}")
        if table.attrs["summary"].get("references_in_lesion"):
            say("No frame nearby has a burden under 40%, so the references lie in the lesion.")
        if "doubt" in table and (doubted := table["doubt"].notna().sum()):
            say(
                f"Frames whose borders are in doubt: {doubted}. To mend them, edit contours.csv for --plaque."
            )
        say(f"Wrote {folder}; open {folder / REPORT}")

    def _gap_or_speed(self, timed: bool) -> tuple[float | None, float | None]:
        from gputex.classify.models.base import check_positive

        if self.speed is None and self.frame_rate is None:
            return self.frame_gap, None
        if self.speed is None or self.frame_gap is not None:
            raise InputError("give either --frame-gap, or --speed with any --frame-rate")
        check_positive("--speed", self.speed)
        if self.frame_rate is None:
            if not timed:
                raise InputError("the frames do not state their rate; give --frame-rate with --speed")
            return None, self.speed
        check_positive("--frame-rate", self.frame_rate)
        return self.speed / self.frame_rate, None


@app.command()
@common.unfolded
def train(
    source: Source,
    labels: Labels = None,
    *,
    output: Annotated[Path, common.out("FILE", "The model file to write.")],
    recipe: Annotated[
        str,
        typer.Option(*_RECIPE_FLAGS, metavar="NAME", help="default, glcm, lbp, glrlm, mrl, rwpt, intensity"),
    ] = "default",
    borders: Annotated[bool, typer.Option(help="Learn to find borders too, if the labels show them.")] = True,
    options: Learning,
) -> None:
    """Learn tissues and borders from labelled frames, or borders alone from contours."""
    from gputex.io.atomic import check_writable

    check_writable(output, options.overwrite)
    examples = options.examples(source, labels, output)
    outlines = list(map(gputex.ivus.read_plaque, examples["label_maps"], examples["frames"]))
    bare = [own.has_borders and not own.has_labels for own in outlines]
    model: Any
    if all(bare) and borders:
        model = gputex.ivus.BorderFinder(value_range=options.value_range, random_state=options.seed)
        model.fit(examples["frames"], outlines, catheter=examples["catheter"])
        learnt = "borders alone, since the labels name no tissues"
    elif any(bare):
        raise InputError(
            f"{examples['label_maps'][bare.index(True)]} names no tissues; train on it by itself"
        )
    else:
        model = gputex.ivus.PlaqueClassifier(recipe.lower(), borders=borders, **options.settings())
        model.fit(**examples)
        learnt = f"{model.tissues} tissues, {'the' if model.media_ else 'no'} media and "
        learnt += "borders" if model.borders_ else "no borders"
    model.save(output, overwrite=options.overwrite)
    say(f"Wrote {output}. It has learnt {learnt}.")


@app.command()
@common.unfolded
def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from gputex ivus train.")],
    frames: Annotated[Path, typer.Argument(metavar="FRAMES", help="A pullback: a file or a folder.")],
    *,
    output: Folder,
    plaque: Annotated[
        File, shown("PATH", "Contours, VH pictures or a mask, of any frames.  [default: found]")
    ] = None,
    borders: Annotated[bool, typer.Option(help="Find the borders of frames that are not outlined.")] = True,
    postprocess: Postprocess = None,
    backend: common.Backend = "auto",
    options: Scale,
) -> None:
    """Write a pullback's borders, tissue maps, measures and report."""
    model = gputex.load(model_file)
    if not isinstance(model, gputex.ivus.PlaqueClassifier | gputex.ivus.BorderFinder):
        raise InputError(f"{model_file} holds a {type(model).__name__}; make one with gputex ivus train")
    model.backend = backend
    if isinstance(model, gputex.ivus.PlaqueClassifier):
        model.postprocess = model.postprocess if postprocess is None else postprocess
        model.borders_ = model.borders_ if borders else None
    elif not borders:
        raise InputError(f"{model_file} finds only borders; to do without them, use gputex ivus measure")
    options.analyse(model, model_file, frames, plaque, output)


@app.command()
@common.unfolded
def measure(
    outline: Annotated[Path, typer.Argument(metavar="OUTLINE", help="VH pictures, labels or contours.")],
    *,
    output: Folder,
    frames: Annotated[File, shown("PATH", "The pullback, for its scale, its shadow and the report.")] = None,
    options: Scale,
) -> None:
    """Write the measures and the report of VH pictures or contours, with no model."""
    options.analyse(None, None, frames, outline, output)


@app.command()
@common.unfolded
def evaluate(
    source: Source,
    labels: Labels = None,
    *,
    recipes: Annotated[
        list[str] | None, typer.Option(*_RECIPE_FLAGS, metavar="NAMES", help="[default: all]")
    ] = None,
    folds: Annotated[int, shown("N", "Of patients, or of blocks of frames.")] = 5,
    gap: Annotated[int, shown("FRAMES", "Left out on each side of a block.")] = 1,
    hold_out: Annotated[int | None, shown("FRAMES", "Score only this many last frames, in one fold.")] = None,
    output: Annotated[File, common.out("FILE", "Also save the table (.csv).")] = None,
    options: Learning,
) -> None:
    """Compare the recipes by cross-validation, split by patient or by blocks of frames."""
    from gputex.io.table_writer import check_table_path, write_table
    from gputex.ivus.recipes import RECIPES

    examples = options.examples(source, labels, output and check_table_path(output, options.overwrite))
    with common.progress_bar("Comparing", options.quiet, "folds") as progress:
        comparison = gputex.ivus.compare(
            **examples,
            recipes=[name.lower() for name in common.names_in(recipes or [])] or RECIPES,
            folds=folds,
            gap=gap,
            hold_out=hold_out,
            progress=progress,
            **options.settings(),
        )
    say(comparison)
    if output is not None:
        table = comparison.table()
        table.attrs["split"] = comparison.split
        write_table(table, output, options.overwrite)
