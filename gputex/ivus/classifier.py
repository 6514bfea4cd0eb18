"""`PlaqueClassifier`: IVUS frames and their plaque in, tissue maps out."""

import math
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from gputex.backends.choosing import home_of, resolve
from gputex.backends.memory import finishing_with, to_host
from gputex.classify.models.base import check_count, check_positive
from gputex.classify.models.batches import move
from gputex.classify.models.checks import ClassWeight, Seed, check_fitted
from gputex.classify.models.model_file import Saveable
from gputex.classify.models.trees import BoostedTrees
from gputex.classify.pixels import MAX_SAMPLES, PixelClassifier
from gputex.core.errors import InputError, option
from gputex.core.types import Array, ImageLike, ValueRange
from gputex.ivus.borders import BorderFinder
from gputex.ivus.catheter import CatheterLike
from gputex.ivus.echo import echo_features, fit_echo, levelled
from gputex.ivus.look import BRIGHTNESS, check_looks, difference, look_of
from gputex.ivus.plaque import Plaque, PlaqueLike, Section, check_media, read_plaque
from gputex.ivus.polar import PolarGrid, grid_of
from gputex.ivus.pullback import Pullback, Pullbacks, each_pullback, is_list, patients_of
from gputex.ivus.recipes import Lesson, fit_texture, lessons_in, recipe_named, texture_scores
from gputex.ivus.tissues import FIBROUS, MEDIA, rule_out_by_grey, tissue_names
from gputex.ivus.walls import fit_band, media_of

_PIXEL_SIZE_TOLERANCE = 0.1

Labeller = Callable[[Array, list[Section]], Array]


@dataclass(eq=False, repr=False)
class PlaqueClassifier(Saveable, BaseEstimator, kind="plaque_classifier"):
    """Labels the wall: fibrous and fibro-fatty tissue (1), necrotic core (2), dense calcium (3), media (4).

    Args:
        recipe: "default"; the chapter's "glcm", "lbp", "glrlm", "mrl" or "rwpt"; or "intensity".
        tissues: With 4, fibrous tissue (5) is told from fibro-fatty (1).
        borders: Whether to fit a `BorderFinder` too, as `borders_`, if the labels or `where` show borders.
        postprocess: Whether a pixel's grey rules classes out. By default it does in the chapter's recipes.
        lda: Whether features are first reduced by linear discriminant analysis.
        class_weight: None, "balanced", or a dict by label.
        samples: How many labelled pixels are drawn for training; by default, as the recipe says.
        value_range: The values of black and white, for frames that are not uint8.
        random_state: Seeds the draw, the folds and the trees.
        backend: "auto", "cuda" or "numpy".

    Examples:
        >>> frames, labels, _, contours, _ = gputex.ivus.simulate(3, size=96, media=True)
        >>> model = PlaqueClassifier(samples=300).fit(frames[:2], labels[:2])
        >>> np.unique(model.predict(frames, where=contours)).tolist()
        [0, 1, 2, 3, 4]
    """

    recipe: str = "default"
    _: KW_ONLY
    tissues: int = 3
    borders: bool = False
    postprocess: bool | None = None
    lda: bool = False
    class_weight: ClassWeight = None
    samples: int | None = None
    value_range: ValueRange | None = None
    random_state: Seed = 0
    backend: str = "auto"

    _saved = ("model_", "pixel_size_", "media_", "looks_", "borders_")
    # Files of release 0.1.0 hold none of these.
    media_ = None  # type: Any
    looks_ = None  # type: Any
    borders_ = None  # type: Any

    @property
    def classes_(self) -> np.ndarray:
        return np.union1d(self.model_.classes_, [MEDIA] if self.media_ else []).astype(np.int64)

    def fit(
        self,
        frames: Pullbacks,
        label_maps: ImageLike,
        groups: ArrayLike | None = None,
        *,
        where: PlaqueLike | list | None = None,
        catheter: CatheterLike | None = None,
    ) -> Self:
        """Learns from a pullback and its label maps or VH pictures; or from a list of each.

        `groups` names each frame's or each pullback's patient. `where` is the whole plaque, which is needed
        only if part of it has no labels. `catheter` is (row, column, radius), if it is not to be found.
        """
        for name in self._saved:
            self.__dict__.pop(name, None)
        recipe = recipe_named(self.recipe)
        samples = recipe.samples if self.samples is None else self.samples
        check_count("samples", samples, 2, MAX_SAMPLES)
        lessons = lessons_in(frames, label_maps, where, catheter, self.value_range, self.tissues)
        pullbacks = [lesson.pullback for lesson in lessons]
        group_numbers, backend = patients_of(pullbacks, groups), resolve(self.backend, pullbacks[0].array)
        outlines = [
            own.plaque if own.plaque and own.plaque.has_borders else read_plaque(own.labels, own.pullback)
            for own in lessons
        ]
        self.media_ = fit_band(
            (borders, own.labels[frame])
            for own, outline in zip(lessons, outlines, strict=True)
            for frame in np.flatnonzero((own.labels == MEDIA).any(axis=(1, 2))).tolist()
            if (borders := outline.section(frame).borders)
        )
        lessons = [self._without_media(own) for own in lessons]
        if not any(lesson.labels.any() for lesson in lessons):
            raise InputError("the label maps are empty (0 means 'not plaque'); label some of each tissue")
        if self.tissues == 4 and not any(FIBROUS in lesson.labels for lesson in lessons):
            raise InputError(
                f"no pixel is labelled fibrous (5, or VH's dark green); pass {option('tissues', 3)}"
            )
        self.looks_ = np.array([look_of(own.pullback, own.catheter) for own in lessons])
        settings = {name: getattr(self, name) for name in ("lda", "class_weight", "random_state")}
        settings |= {"samples": samples, "backend": backend.name}
        with backend.near(pullbacks[0].array):
            if recipe.features is not None:
                self.model_ = fit_texture(recipe, lessons, group_numbers, **settings)
            else:
                self.model_ = fit_echo(lessons, list(map(self._gain, self.looks_)), **settings)
        if self.borders and any(outline.has_borders for outline in outlines):
            finder = BorderFinder(value_range=self.value_range, random_state=self.random_state)
            self.borders_ = finder.fit(pullbacks, outlines, catheter=catheter)
        sizes = [
            own.spacing[2] or outline.spacing[2] for own, outline in zip(pullbacks, outlines, strict=True)
        ]
        self.pixel_size_ = float(np.median([size for size in sizes if size])) if any(sizes) else None
        return self

    def predict(
        self, frames: Pullbacks, where: PlaqueLike | list, *, catheter: CatheterLike | None = None
    ) -> Any:
        """uint8 label maps: a label at every pixel of the outline outside the dead zone, and 0 elsewhere.

        `where` is what `read_plaque` takes or gives, such as a `BorderFinder`'s result. A list gives a list.
        """
        check_fitted(self)
        pairs = each_pullback(frames, self.value_range, where=where)
        with finishing_with(frames, where):
            results = [self._predict_pullback(pullback, plaque, catheter) for pullback, plaque in pairs]
        return results if is_list(frames) else results[0]

    def _predict_pullback(
        self, pullback: Pullback, where: PlaqueLike, catheter: CatheterLike | None
    ) -> Array:
        plaque = read_plaque(where, pullback)
        backend, home = resolve(self.backend, pullback.array), home_of(pullback.array)
        with backend.near(pullback.array):
            grid = grid_of(pullback, catheter, backend.name)
            size = pullback.spacing[2] or plaque.spacing[2]
            label, cautions = self.labeller(pullback, grid, plaque, size)
            for caution in cautions:
                warnings.warn(pullback.prefix + caution, stacklevel=4)
            labels = home.allocate(pullback.shape, np.uint8, "pass fewer frames, or use gputex.ivus.analyse")

            def work(batch: slice) -> Array:
                sections = [plaque.section(frame) for frame in range(batch.start, batch.stop)]
                return label(pullback.grey(batch, backend), sections)

            for batch, found in pullback.in_parallel(work, backend):
                labels[batch] = move(found, home)
        return labels[0] if pullback.single else labels

    def labeller(
        self,
        pullback: Pullback,
        grid: PolarGrid,
        plaque: Plaque | None,
        pixel_size: float | None,
        finds: bool = False,
    ) -> tuple[Labeller, list[str]]:
        """`predict` for a batch of this pullback's uint8 frames, in the grid's memory; and its warnings.

        `finds` says that some frames have found borders in place of `plaque`.
        """
        if self.media_ and plaque:
            check_media(plaque, pullback, max(self.media_[0], 2))
        xp, recipe, cautions = grid.xp, recipe_named(self.recipe), []
        look = None if self.looks_ is None else look_of(pullback, grid.catheter)
        if look is not None and (unlike := difference(look, self.looks_)):
            cautions.append(f"{unlike}, so the tissue labels are in doubt; train on frames of this scanner")
        if pixel_size and not math.isclose(
            pixel_size, self.pixel_size_ or pixel_size, rel_tol=_PIXEL_SIZE_TOLERANCE
        ):
            cautions.append(
                f"the model learnt from pixels of {self.pixel_size_:.3g} mm, and these are {pixel_size:.3g} "
                "mm; its features are in pixels, so train on frames of this scale"
            )
        if not self.media_ and (finds or (plaque and plaque.is_whole_wall)):
            cautions.append(
                "the outline runs from the lumen to the vessel's border, and the model never saw media, so "
                "any media is counted as plaque; train it on VH pictures, or on labels with 4 for the media"
            )
        self.model_.backend = grid.backend.name

        def label(grey: Array, sections: list[Section]) -> Array:
            labels, region = xp.zeros(grey.shape, np.uint8), xp.empty(grey.shape, bool)
            for at, section in enumerate(sections):
                region[at] = move(section.plaque, grid.backend)
                if (media := self._media_in(section)) is not None:
                    labels[at] = move(media * np.uint8(MEDIA), grid.backend) * grid.alive
                    region[at] &= move(~media, grid.backend)
            if not len((pixels := xp.nonzero(region & grid.alive))[0]):
                return labels
            if isinstance(self.model_, PixelClassifier):
                scores = texture_scores(self.model_, grid, grey, pixels)
            else:
                echo = grey if look is None else levelled(grey, self._gain(look))
                scores = self.model_.class_scores(echo_features(grid, echo, region, pixels))
            if recipe.postprocess if self.postprocess is None else self.postprocess:
                scores = rule_out_by_grey(scores, grey[pixels], self.model_.classes_, xp)
            labels[pixels] = xp.asarray(self.model_.classes_.astype(np.uint8))[scores.argmax(axis=1)]
            return labels

        return label, cautions

    def _gain(self, look: np.ndarray) -> float:
        """What makes a pullback as bright as the training frames."""
        return float(np.median(self.looks_[:, BRIGHTNESS]) / look[BRIGHTNESS])

    def _media_in(self, section: Section) -> np.ndarray | None:
        if not self.media_:
            return None
        if section.labels is not None:
            return section.labels == MEDIA
        return None if (rim := section.rim) is None else media_of(rim, self.media_) & to_host(section.plaque)

    def _without_media(self, lesson: Lesson) -> Lesson:
        """The lesson's plaque alone, as `predict` will see it."""
        outline, media = lesson.plaque, lesson.labels == MEDIA
        lesson = lesson._replace(labels=lesson.labels * ~media)
        if outline is None:
            return lesson

        def section(frame: int) -> Section:
            own = outline.section(frame)
            band = self._media_in(own)
            left_out = media[frame] if band is None else media[frame] | band
            return Section(to_host(own.plaque) & ~left_out, own.outlined)

        return lesson._replace(plaque=Plaque(outline.shape, section))

    def _check_loaded(self) -> None:
        kind = BoostedTrees if recipe_named(self.recipe).features is None else PixelClassifier
        known = tissue_names(self.tissues).keys()
        if not isinstance(self.model_, kind) or not set(self.model_.classes_.tolist()) <= known:
            raise InputError("its classifier does not match its recipe")
        if self.pixel_size_ is not None:
            check_positive("pixel_size_", self.pixel_size_)
        if self.looks_ is not None:
            check_looks(self.looks_)
        if self.media_ is not None and [type(each) for each in self.media_] != [float, float]:
            raise InputError("its band of media is not two numbers")
        if self.borders_ is not None:
            if not isinstance(self.borders_, BorderFinder):
                raise InputError("what should find its borders is something else")
            check_fitted(self.borders_)
