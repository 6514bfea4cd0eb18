"""`gputex predict`."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import gputex
from gputex.cli import common
from gputex.cli.common import USER_ERRORS, say, shown
from gputex.cli.hearing import hearing
from gputex.cli.train import ModelFile, load_model
from gputex.core.errors import InputError

if TYPE_CHECKING:
    from gputex.cli.batch import Batch
    from gputex.core.types import Array
    from gputex.io import Case

_FILES_AT_ONCE = 64  # since a call costs more than a small image


def predict(
    model_file: ModelFile,
    inputs: common.Inputs,
    out: Annotated[str, common.out("PATH", "A table; for pixels, a label image or a folder of them.")],
    mask: Annotated[common.File, shown("PATH", "Which pixels exist: a file, or a folder of them.")] = None,
    where: Annotated[
        common.File, shown("PATH", "Which pixels to label: a file, or a folder of them.")
    ] = None,
    overlay: Annotated[
        str | None, shown("PATH", "Also draw the labels over the image: a PNG or TIFF, or a folder.")
    ] = None,
    backend: common.Backend = "auto",
    overwrite: common.Overwrite = False,
    quiet: common.Quiet = False,
) -> None:
    """Label images, or their pixels, with a trained model.

    An image that fails is reported, the others are still written, and the exit code is 1.
    """
    from gputex.classify.examples import companions, images_in
    from gputex.classify.label_files import check_label_path, usual_suffix, write_labels
    from gputex.classify.overlay import check_overlay_path, write_overlay
    from gputex.cli.batch import Batch
    from gputex.cli.inputs import find_cases, make_folder, output_paths, with_masks
    from gputex.io import Case
    from gputex.io.protection import protect_inputs

    model = load_model(model_file, backend)
    by_pixel = isinstance(model, gputex.PixelClassifier)
    if where is not None and not by_pixel:
        raise InputError("--where is for models that label pixels; to judge a part of each image, use --mask")
    if overlay is not None and not by_pixel:
        raise InputError("--overlay is for models that label pixels; leave it out")
    given, cases = find_cases(inputs), []
    for case in given:
        if not case.line:
            cases += [Case(str(image), image) for image in images_in(Path(os.path.expanduser(case.name)))]
        else:  # to a model of pixels, a list's masks are the true labels, which prediction must not see
            cases.append(replace(case, mask=None) if by_pixel else case)
    images = [case.image for case in cases]
    cases = with_masks(cases, companions(images, mask)) if mask else cases
    wheres = dict(zip(cases, companions(images, where), strict=True)) if where else {}
    targets = output_paths(cases, out, usual_suffix) if by_pixel else {}
    pictures = output_paths(cases, overlay, _overlay_ending) if overlay else {}
    outputs = [*(targets.values() or [Path(out)]), *pictures.values()]
    protect_inputs(outputs, [model_file, *given, *cases, *wheres.values()])

    def label_pixels(case: Case, _: object) -> None:
        check_label_path(targets[case], overwrite, frames := model.features_.open(case.image))
        if overlay:
            check_overlay_path(pictures[case], overwrite, frames)
        labels = model.predict(frames, wheres.get(case), mask=case.mask)
        write_labels(labels, targets[case], frames, overwrite)
        if overlay:
            write_overlay(labels, model.classes_, frames, pictures[case], overwrite)

    batch = Batch(cases, quiet)
    if by_pixel:
        make_folder(out, overlay)
        batch.run("Predicting", label_pixels)
    else:
        _label_frames(model, batch, Path(out), overwrite)
    if done := len(cases) - len(batch.failures):
        say(f"Wrote {out}: {done} of {len(cases)} inputs.")
    batch.finish()


def _overlay_ending(image: Path) -> str:
    from gputex.classify.label_files import usual_suffix

    return "-overlay.png" if usual_suffix(image) == ".png" else "-overlay.tif"


def _label_frames(model: gputex.FrameClassifier, batch: Batch, out: Path, overwrite: bool) -> None:
    import numpy as np
    import pandas as pd

    from gputex.io.table_writer import check_table_path, write_table

    check_table_path(out, overwrite)
    cases, calibrated = batch.cases, hasattr(model, "predict_proba")
    numbers = {case: number for number, case in enumerate(cases)}

    def scores_of(start: int, count: int) -> list[Array]:
        images, masks = zip(*((case.image, case.mask) for case in cases[start : start + count]), strict=True)
        scores = (model.predict_proba if calibrated else model.class_scores)(list(images), mask=list(masks))
        return np.split(scores, np.cumsum(model.features_.frame_counts(list(images)))[:-1])

    @lru_cache(1)
    def together(start: int) -> list[Array]:
        """Nothing after an error or a warning: the files then go one at a time, to show whose it is."""
        try:
            with hearing() as heard:
                scores = scores_of(start, _FILES_AT_ONCE)
        except USER_ERRORS:
            return []
        return [] if heard else scores

    def score(case: Case, _: object) -> Array:
        place = (number := numbers[case]) % _FILES_AT_ONCE
        return (together(number - place)[place:] or scores_of(number, 1))[0]

    if found := batch.run("Predicting", score):
        places = [(case.image, case.mask or "", frame) for case in found for frame in range(len(found[case]))]
        table = pd.DataFrame(places, columns=["image", "mask", "frame"]).astype({"image": str, "mask": str})
        table = table if any(case.mask for case in cases) else table.drop(columns="mask")
        scores = np.concatenate(list(found.values()))
        table["label"] = model.classes_[scores.argmax(axis=1)]
        table[[f"{'probability' if calibrated else 'score'}_{label}" for label in model.classes_]] = scores
        write_table(table, out, overwrite)
