"""The recipes by name, and how the chapter's are run: a `PixelClassifier` on polar frames."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.memory import to_host
from gputex.classify.models.svm import SVM
from gputex.classify.models.trees import BoostedTrees
from gputex.classify.pixels import PixelClassifier
from gputex.core.errors import InputError
from gputex.core.types import Array, ImageLike, ValueRange
from gputex.features.glrlm.family import GLRLM
from gputex.ivus.catheter import CatheterLike, find_catheter
from gputex.ivus.plaque import Plaque, PlaqueLike, read_labels, read_plaque
from gputex.ivus.polar import PolarGrid
from gputex.ivus.pullback import Pullback, Pullbacks, each_pullback
from gputex.ivus.tissues import MEDIA


class Recipe(NamedTuple):
    features: tuple[Any, ...] | None  # of the engine, or () for the grey alone; the default has its own
    samples: int = 5000
    postprocess: bool = True


RECIPES = {
    "intensity": Recipe((), samples=50_000, postprocess=False),
    "lbp": Recipe(("lbp",)),
    "glcm": Recipe(("glcm", "glcm_mcc")),
    "glrlm": Recipe((GLRLM(offsets=[(0, 1), (-1, 0)], aggregate="none"),)),
    "mrl": Recipe(("mrl",)),
    "rwpt": Recipe(("rwpt",)),
    "default": Recipe(None, samples=200_000, postprocess=False),
}


class Lesson(NamedTuple):
    """A pullback to learn from. `plaque` is None if it is wherever there are labels."""

    pullback: Pullback
    catheter: CatheterLike
    labels: np.ndarray
    plaque: Plaque | None


def lessons_in(
    frames: Pullbacks,
    label_maps: ImageLike,
    where: PlaqueLike | list | None,
    catheter: CatheterLike | None,
    value_range: ValueRange | None,
    tissues: int,
) -> list[Lesson]:
    lessons = []
    for pullback, maps, outline in each_pullback(frames, value_range, label_maps=label_maps, where=where):
        centre = find_catheter(pullback) if catheter is None else catheter
        labels = read_labels(maps, pullback, media=True, tissues=tissues)
        plaque = None if outline is None else _plaque_under(labels, outline, pullback)
        lessons.append(Lesson(pullback, centre, labels, plaque))
    return lessons


def _plaque_under(labels: np.ndarray, outline: PlaqueLike, pullback: Pullback) -> Plaque:
    """Labels of the media show whether a mask includes it, whatever the mask's shape."""
    plaque = read_plaque(outline, pullback)
    if not plaque.is_guessed or not len(frames := np.flatnonzero((labels == MEDIA).any(axis=(1, 2)))):
        return plaque
    covered = [to_host(plaque.section(at).plaque)[labels[at] == MEDIA].mean() for at in frames.tolist()]
    return read_plaque(outline, pullback, mask_holds="wall" if np.mean(covered) > 0.5 else "plaque")


def recipe_named(name: object) -> Recipe:
    if not isinstance(name, str) or name not in RECIPES:
        raise InputError(f"there is no recipe {name!r}; choose from {', '.join(RECIPES)}")
    return RECIPES[name]


def fit_texture(
    recipe: Recipe, lessons: Sequence[Lesson], groups: np.ndarray | None, **settings: Any
) -> PixelClassifier:
    """`groups` has an entry for each frame of all lessons."""
    labelled = [lesson.labels.any(axis=(1, 2)) for lesson in lessons]
    frames, labels = [], []
    for lesson, own in zip(lessons, labelled, strict=True):
        if chosen := np.flatnonzero(own).tolist():  # in the host's memory, which has room for more frames
            grid = PolarGrid(lesson.pullback.shape, lesson.catheter, "numpy")
            greys = (lesson.pullback.grey(slice(at, at + 1), grid.backend) for at in chosen)
            frames.append(np.concatenate([_polar_greys(grid, grey) for grey in greys]))
            labels.append(grid.to_polar(lesson.labels[chosen] * grid.alive, nearest=True))
    # On one feature the SVM takes minutes to converge, and small trees find the same few thresholds.
    classifier = SVM(probability=False) if recipe.features else BoostedTrees(30, max_leaf_nodes=4)
    model = PixelClassifier(
        recipe.features,
        classifier.set_params(random_state=settings["random_state"]),
        window=11,
        levels=256,
        wrap=(-2,),  # the angle
        channel_axis=None,
        background=False,
        balance=0,
        search=bool(recipe.features),
        **settings,
    )
    groups = None if groups is None else groups[np.concatenate(labelled)]
    return model.fit(frames, labels, groups, extra=None if recipe.features else [own[None] for own in frames])


def texture_scores(model: PixelClassifier, grid: PolarGrid, grey: Array, pixels: tuple) -> Array:
    """(pixels, classes) scores. Each pixel takes those of its nearest polar cell, so none goes without."""
    polar, cells = _polar_greys(grid, grey), grid.cells(grid.places(*pixels))
    wanted = grid.xp.zeros(polar.size, bool)
    wanted[cells] = True
    extra = None if model.features else polar[None]
    scores = model.class_scores(polar, wanted.reshape(polar.shape), extra=extra)
    return scores.reshape(polar.size, -1).take(cells, axis=0)


def _polar_greys(grid: PolarGrid, grey: Array) -> Array:
    return grid.xp.rint(grid.to_polar(grey)).astype(np.uint8)
