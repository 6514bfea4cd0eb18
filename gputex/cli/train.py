"""`gputex train`, and the arguments that `predict` and `evaluate` share with it."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gputex
from gputex.cli import common
from gputex.cli.common import note, say, shown
from gputex.cli.hearing import hearing
from gputex.cli.texture import Texture
from gputex.core.errors import InputError

if TYPE_CHECKING:
    from gputex.classify.examples import Examples

Source = Annotated[
    Path,
    typer.Argument(
        metavar="EXAMPLES",
        help="A folder with a subfolder for each class; a CSV with the columns image, label or mask, "
        "and optionally group; or images, with --labels.",
    ),
]
LabelImages = Annotated[common.File, shown("PATH", "A label image, or a folder of them.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from gputex train.")]


def load_model(path: Path, backend: str) -> Any:
    """The pixel or frame classifier in a file, set to run on `backend`."""
    from gputex.backends.choosing import resolve

    resolve(backend)
    model = gputex.load(path)
    if type(model) not in (gputex.PixelClassifier, gputex.FrameClassifier):
        raise InputError(
            f"{path} holds a {type(model).__name__}, and this command takes the models of gputex train; "
            "use gputex ivus or gputex capsule for theirs, and gputex.load in Python for any"
        )
    return model.set_params(backend=backend)


@contextmanager
def naming_files(model: Any, examples: "Examples") -> Iterator[None]:
    """Starts each warning with its files. They are measured together, so each must be tried alone for it."""
    files: dict[str, list[Path]] = {}
    try:
        with hearing() as heard:
            yield
        for number, image in enumerate(examples.images if heard and not examples.by_pixel else []):
            with hearing() as own:
                model.predict([image], mask=examples.masks and [examples.masks[number]])
            for text in own:
                files.setdefault(text, []).append(image)
    finally:
        for text in heard:
            first, *others = files.get(text, [None])
            whose = f"{first} and {len(others)} more" if others else first
            warnings.warn(f"{whose}: {text}" if whose else text, stacklevel=1)


def _ask_for_background() -> bool:
    if sys.stdin is not None and sys.stdin.isatty():
        question = (
            "Is 0 in the label images a class of its own, the background? If not, it means 'not labelled'"
        )
        return typer.confirm(question, default=None, err=True)
    raise InputError(
        "the label images hold 0 and several other values. Pass --background for whole masks, in which 0 is "
        "a class, or --no-background for scribbles, in which 0 means 'not labelled'"
    )


@common.unfolded
def train(
    source: Source,
    texture: Texture,
    out: Annotated[Path, common.out("FILE", "The model file to write.")],
    labels: LabelImages = None,
    background: Annotated[
        bool | None,
        typer.Option(
            help="Whether 0 in label images is a class, or means 'not labelled'.", show_default=False
        ),
    ] = None,
    classifier: Annotated[
        str | None, shown("NAME", "sparse (for pixels), svm (for whole images), gmm, mlp or trees.")
    ] = None,
    search: Annotated[bool, typer.Option(help="Choose the SVM's C and gamma by cross-validation.")] = True,
    lda: common.Lda = False,
    balanced: common.Balanced = False,
    samples: Annotated[
        int | None, shown("N", "Pixels drawn from label images.  [default: 30000; svm: 5000]")
    ] = None,
    seed: common.Seed = 0,
    overwrite: common.Overwrite = False,
    quiet: common.Quiet = False,
) -> None:
    """Train a classifier of whole images, or of pixels if the labels are images."""
    from gputex.classify.examples import find_examples
    from gputex.classify.texture import CLASSIFIERS
    from gputex.core.settings import one_of
    from gputex.io.atomic import check_writable
    from gputex.io.protection import protect_inputs

    name = classifier and one_of(classifier.lower(), "--classifier", tuple(CLASSIFIERS))
    check_writable(out, overwrite)
    examples = find_examples(source, labels)
    protect_inputs([out], [source, *examples.paths()])
    model: Any = (gputex.PixelClassifier if examples.by_pixel else gputex.FrameClassifier)(
        classifier=name,
        search="auto" if search else False,
        lda=lda,
        class_weight="balanced" if balanced else None,
        random_state=seed,
        **texture.settings(),
    )
    if texture.grey:
        model.set_params(channel_axis=None)
    if examples.by_pixel:
        if background is None and examples.zero_is_ambiguous():
            background = _ask_for_background()
        model.set_params(background=background, samples=samples)
        if not (texture.window or texture.windows):
            model.set_params(window=None)
    elif samples is not None or background is not None:
        raise InputError(
            "--samples and --background are for label images, and these labels are of whole images"
        )
    if texture.features:
        model.set_params(features=texture.families(()))
    elif texture.distances or texture.aggregate:
        features, window = model._texture()
        model.set_params(features=texture.families(features), window=window)
    with naming_files(model, examples), common.progress_bar("Training", quiet):
        model.fit(examples.images, examples.labels, examples.groups, mask=examples.masks)
    model.save(out, overwrite=overwrite)
    say(
        f"Wrote {out}: a {type(model).__name__} of {len(model.feature_names_)} features, "
        f"for the classes {', '.join(map(str, model.classes_))}."
    )
    if model.search_ is not None and not quiet:
        if examples.groups is not None:
            note(f"The examples are in {len(set(examples.groups))} groups.")
        elif len(examples.images) > 1:
            note("No groups were given, so images of one patient or video may have been in different folds.")
        note(
            f"The search chose C = {model.classifier_.C:g} and gamma = {model.classifier_.gamma_:.3g}. Its "
            f"accuracy, {model.search_['accuracy'].max():.3f}, is optimistic: evaluate on new data."
        )
