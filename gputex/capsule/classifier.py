"""`LesionClassifier`: colour frames in, a score for each frame out."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score, roc_auc_score

from gputex.backends.choosing import home_of, resolve
from gputex.backends.memory import finishing_with, to_host
from gputex.capsule.batches import ColourFrames
from gputex.capsule.labels import Boxes, Lesions, check_boxes, lesion_frames, sought_frames
from gputex.capsule.paper_recipe import PaperRecipe
from gputex.capsule.patch_recipe import NO_TISSUE, PatchRecipe
from gputex.capsule.patches import TEXTURE
from gputex.capsule.threshold import clear_margin, held_out_parts, threshold_for
from gputex.classify.models.base import TableClassifier, check_count, check_positive
from gputex.classify.models.checks import check_fitted
from gputex.classify.models.gmm import GMM
from gputex.classify.models.mlp import MLP
from gputex.classify.models.model_file import Saveable
from gputex.classify.models.splits import group_codes, label_array
from gputex.core.errors import InputError
from gputex.core.settings import finite_number, one_of
from gputex.core.types import Array, ImageLike

RECIPES: dict[str, PatchRecipe | PaperRecipe] = {
    "default": PatchRecipe(),
    "paper": PaperRecipe(GMM),
    "paper-mlp": PaperRecipe(partial(MLP, max_iter=3000)),
}
# Texture also tells cameras apart, so it is used only if it leaves under this share of 1 - AUC.
_WORTH_TEXTURE = 2 / 3


@dataclass(eq=False, repr=False)
class LesionClassifier(Saveable, ClassifierMixin, BaseEstimator, kind="lesion_classifier"):
    """Tells capsule endoscopy frames that show a lesion from normal ones.

    Args:
        recipe: "default" scores small patches against their frame. "paper" is 3C features with a Gaussian
            mixture for each class, and "paper-mlp" the same features with a network.
        sensitivity: The share of held-out lesion frames that the threshold must find. None means 0.99 for
            "default", and for the paper's recipes the threshold 0, at which both classes are as likely.
        lesion: The label, or the list of labels, to find. None means all but the normal one: 0, the lesser
            of two numbers, or a word such as "normal" or "non_bleeding".
        random_state: A whole number. The same one gives the same model.
        backend: Where features and scores are computed.

    Attributes:
        classes_: The normal label, then the lesion's; for several lesions, "lesion" or their least number.
        threshold_: The least score at which a frame is called a lesion.
        margin_: How far above the threshold a clear lesion frame scores.
        held_out_: The sensitivity and specificity of that threshold on the held-out frames that set it.

    Examples:
        >>> frames = np.full((5, 32, 32, 3), (180, 115, 80), np.uint8)
        >>> frames[2:, 12:20, 12:20, 1] = 40
        >>> model = gputex.capsule.LesionClassifier().fit(frames[:4], ["normal"] * 2 + ["blood"] * 2)
        >>> model.predict(frames[4:]).tolist()
        ['blood']
    """

    _saved = ("classes_", "classifier_", "threshold_", "margin_", "held_out_")

    recipe: str = "default"
    _: KW_ONLY
    sensitivity: float | None = None
    lesion: Lesions = None
    random_state: int = 0
    backend: str = "auto"

    @property
    def _recipe(self) -> PatchRecipe | PaperRecipe:
        return RECIPES[one_of(self.recipe, "recipe", tuple(RECIPES))]

    @property
    def gives_heat_maps(self) -> bool:
        return isinstance(self._recipe, PatchRecipe)

    @property
    def uses_texture(self) -> bool:
        """Whether training found that the patches' co-occurrence features help."""
        return self.gives_heat_maps and self.classifier_.n_features_in_ == TEXTURE

    def fit(
        self, frames: ImageLike, labels: ArrayLike, boxes: Boxes = None, groups: ArrayLike | None = None
    ) -> Self:
        """Learn from RGB frames: an array, a path, or a list of frames or files of any sizes.

        `boxes` holds, for each frame, a list of (centre x, centre y, width, height) as fractions of it.
        `groups` names each frame's video or patient; the threshold is set on whole groups held out.
        """
        classes, is_lesion, checked = self._checked(labels, boxes)
        codes = None if groups is None else group_codes(groups, len(is_lesion))
        parts = held_out_parts(is_lesion, codes, self.random_state)
        self._learn(self._describe(ColourFrames(frames), checked), is_lesion, parts)
        self.classes_ = classes
        return self

    def _checked(self, labels: ArrayLike, boxes: Boxes) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """The two classes, which frames show a lesion, and their boxes."""
        one_of(self.recipe, "recipe", tuple(RECIPES))
        check_count("random_state", self.random_state, 0, 2**32 - 1)
        if (share := self.sensitivity) is not None and not 0 < finite_number(share, "sensitivity") <= 1:
            raise InputError(f"sensitivity must be a share above 0 and up to 1, such as 0.95, not {share}")
        classes, is_lesion = lesion_frames(labels, self.lesion)
        return classes, is_lesion, check_boxes(boxes, is_lesion, label_array(labels, "labels") == classes[0])

    def _learn(self, examples: list, is_lesion: np.ndarray, parts: list[np.ndarray]) -> None:
        """Chooses the features and the threshold on `parts`, each held out in turn."""
        recipe, least_error = self._recipe, np.inf

        def trained(frames: np.ndarray, width: int) -> TableClassifier:
            return recipe.train([examples[at] for at in frames], is_lesion[frames], width, self.random_state)

        every = np.arange(len(examples))
        for width in recipe.tried:
            held_out = np.empty(len(examples))
            for part in parts:
                model = trained(np.setdiff1d(every, part), width)
                held_out[part] = recipe.score_examples(model, [examples[frame] for frame in part])
            if (error := 1 - roc_auc_score(is_lesion, held_out)) < _WORTH_TEXTURE * least_error:
                least_error, chosen, scores = error, width, held_out
            if least_error < 1e-9:
                break
        self.classifier_ = trained(every, chosen)
        wanted = recipe.sensitivity if self.sensitivity is None else self.sensitivity
        # No threshold finds a lesion in a frame that shows no tissue, unless it passes every frame.
        seen = (scores != NO_TISSUE) | (scores[is_lesion] == NO_TISSUE).all()
        self.threshold_ = 0.0 if wanted is None else threshold_for(wanted, scores[seen], is_lesion[seen])
        self.margin_ = clear_margin(self.threshold_, scores, is_lesion)
        right = (scores >= self.threshold_) == is_lesion
        found, passed = float(right[is_lesion].mean()), float(right[~is_lesion].mean())
        self.held_out_ = {"sensitivity": found, "specificity": passed}

    def _describe(self, frames: ColourFrames, boxes: list[np.ndarray]) -> list:
        backend = resolve(self.backend, frames.items[0])

        def describe(planes: Array, first: int) -> list:
            own = boxes[first : first + planes.shape[1]]
            if len(own) < planes.shape[1]:
                raise InputError(f"there are {len(boxes)} labels and more frames; give each frame one label")
            return self._recipe.describe(planes, own, (self.random_state, first), backend)

        with backend.near(frames.items[0]):
            examples = [example for batch in frames.map_planes(describe, backend) for example in batch]
        if len(examples) < len(boxes):
            raise InputError(f"there are {len(boxes)} labels and {len(examples)} frames; give each one label")
        return examples

    def decision_function(self, frames: ImageLike) -> Array:
        """Each frame's score, which is higher for a lesion. `predict` compares it with `threshold_`."""
        return self._apply(self._recipe.score, frames)

    def predict(self, frames: ImageLike) -> Array:
        """Each frame's label. Labels that are text come back as a NumPy array."""
        chosen = (self.decision_function(frames) >= self.threshold_).astype(np.intp)
        if self.classes_.dtype.kind == "U":
            return self.classes_[to_host(chosen)]
        with home_of(chosen).near(chosen):
            return home_of(chosen).asarray(self.classes_)[chosen]

    def score(self, frames: ImageLike, labels: ArrayLike) -> float:
        """The share of the frames that are called rightly, as a lesion of any kind or as normal."""
        check_fitted(self)
        truth = sought_frames(labels, self.classes_[0].item(), self.lesion)
        return float(accuracy_score(truth, to_host(self.decision_function(frames)) >= self.threshold_))

    def heat_maps(self, frames: ImageLike) -> Array:
        """(frames, rows, columns) scores of frames of one size, with NaN on the border, lumen and glare."""
        if not self.gives_heat_maps:
            raise InputError(f"the {self.recipe!r} recipe scores whole frames; use 'default' for heat maps")
        return self._apply(PatchRecipe().heat_maps, frames)

    def _apply(self, function: Callable, frames: ImageLike) -> Array:
        check_fitted(self)
        parts = ColourFrames(frames)
        backend, home = resolve(self.backend, parts.items[0]), home_of(parts.items[0])
        self.classifier_.backend = backend.name
        score = partial(function, self.classifier_)
        with finishing_with(frames), backend.near(parts.items[0]):
            results = parts.map_planes(lambda planes, _: home.asarray(score(planes, backend)), backend)
            if len({result.shape[1:] for result in results}) > 1:
                raise InputError("these frames differ in size; ask for the heat maps of one size at a time")
            return home.xp.concatenate(results)

    def _check_loaded(self) -> None:
        inner = self.classifier_
        if not isinstance(inner, TableClassifier) or inner.n_features_in_ not in self._recipe.widths:
            raise InputError("its classifier does not fit its recipe")
        if self.classes_.shape != (2,) or len(inner.classes_) != 2:
            raise InputError("it does not have two classes")
        check_positive("margin_", self.margin_)
        for value in (self.threshold_, self.held_out_["sensitivity"], self.held_out_["specificity"]):
            finite_number(value, "a threshold or a share")
