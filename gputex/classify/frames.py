"""`FrameClassifier`: frames in, a label for each frame out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from gputex.backends.choosing import resolve
from gputex.backends.memory import finishing_with, on_gpu, to_host
from gputex.classify.evaluation.scores import evaluate
from gputex.classify.frozen import freeze
from gputex.classify.inputs import (
    Inputs,
    Layer,
    Parts,
    for_each_frame,
    frame_count,
    frame_groups,
    joined,
)
from gputex.classify.models.batches import move
from gputex.classify.models.checks import sklearn_checks
from gputex.classify.models.trees import BoostedTrees
from gputex.classify.texture import TextureClassifier
from gputex.core.errors import InputError
from gputex.core.types import (
    Array,
)
from gputex.engine.measurement import measure_stack
from gputex.features.registry import Features


@dataclass(eq=False, repr=False)
class FrameClassifier(TextureClassifier, kind="frame_classifier"):
    """Labels each frame, or each volume, by its texture as a whole.

    The parameters are those of `gputex.PixelClassifier`, less `background`, `samples` and `balance`. The
    classifier is an SVM by default, and the features are the columns of `gputex.measure`. By default they
    are histograms of local binary patterns at five radii, Haralick's
    features and first-order statistics.

    Examples:
        >>> noise = np.random.default_rng(0).random((12, 16, 16))
        >>> frames = np.concatenate([noise[:6], np.sort(noise[6:], axis=2)])
        >>> model = gputex.FrameClassifier("glcm").fit(frames[1:-1], ["rough"] * 5 + ["smooth"] * 5)
        >>> model.predict(frames[[0, -1]]).tolist()
        ['rough', 'smooth']
    """

    features: Features = ("lbp", "glcm", "stats")

    @sklearn_checks()
    def fit(
        self, frames: Inputs, labels: ArrayLike, groups: ArrayLike | None = None, *, mask: Layer = None
    ) -> Self:
        """Learn from a label, a number or text, for each frame.

        `frames` is what `gputex.measure` takes, or a list of such, of any sizes. With a list, `labels` and
        `groups` (the patient or video, kept whole in the folds) may also have an entry for each item.
        """
        classifier = self._begin_fit()
        self.features_ = freeze(self, *self._texture(), frames, mask)
        parts = self.features_.parts(frames, mask)
        counts = self.features_.frame_counts(frames)
        labels, groups = for_each_frame(labels, counts, "labels"), frame_groups(groups, counts)
        if groups is None and parts.listed and max(counts) > 1:
            groups = _whole_clips(labels, counts)
        if groups is None and max(counts) > 1:
            groups = _runs(labels)
        table = np.concatenate(list(self._tables(parts)))
        if isinstance(classifier, BoostedTrees) and len(table) < 2 * classifier.min_samples_leaf:
            raise InputError(
                f"{len(table)} frames are too few for trees with {classifier.min_samples_leaf} in each leaf, "
                "which would give every frame one label; use the SVM, or lower min_samples_leaf"
            )
        self._train(classifier, table, labels, groups, resolve(self.backend, parts.items[0]).name)
        return self

    def predict(self, frames: Inputs, *, mask: Layer = None) -> Array:
        """A flat array with each frame's label, in reading order."""
        return self._answer("predict", frames, mask)

    def class_scores(self, frames: Inputs, *, mask: Layer = None) -> Array:
        """(frames, classes) scores, in the order of `classes_`. The predicted class has the highest."""
        return self._answer("class_scores", frames, mask)

    def decision_function(self, frames: Inputs, *, mask: Layer = None) -> Array:
        """`class_scores`; with two classes, one score a frame, which is positive for the second."""
        scores = self.class_scores(frames, mask=mask)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @available_if(TextureClassifier._gives_probabilities)
    def predict_proba(self, frames: Inputs, *, mask: Layer = None) -> Array:
        """(frames, classes) probabilities."""
        return self._answer("predict_proba", frames, mask)

    def score(self, frames: Inputs, labels: ArrayLike, *, mask: Layer = None) -> float:
        """The share of the frames that are predicted rightly."""
        found = to_host(self.predict(frames, mask=mask))
        truth = for_each_frame(labels, self.features_.frame_counts(frames), "labels")
        return evaluate(truth, found, resamples=1).accuracy.value

    def _answer(self, method: str, frames: Inputs, mask: Layer) -> Array:
        parts = self._parts(frames, mask)
        answers = np.concatenate([self._ask(method, table) for table in self._tables(parts)])
        if not on_gpu(parts.items[0]) or answers.dtype.kind not in "biuf":
            return answers
        with finishing_with(frames, mask), resolve("cuda").near(parts.items[0]):
            return move(answers, resolve("cuda"))

    def _tables(self, parts: Parts) -> Iterator[np.ndarray]:
        """The frames' rows, a run of frames at a time."""
        done, frozen = 0, self.features_
        for stack in joined(self._stacks(parts), frozen.ndim):
            stack.wrapped = frozen.wrapped  # joined neighbours are a new stack
            table = measure_stack(frozen.call(self.backend), stack, quantiser=frozen.quantiser)
            table = table.set_index("frame").reindex(range(frame_count(stack)))
            self._check_names(table.columns.tolist())
            values = table.to_numpy(np.float64)
            if len(gaps := np.argwhere(~np.isfinite(values))):
                row, column = gaps[0]
                raise InputError(
                    f"{parts.frame_name(done + row)} has no {table.columns[column]}, as happens when too few "
                    "of its pixels are valid; leave it out, or widen its mask"
                )
            done += len(values)
            yield values


def _runs(labels: np.ndarray) -> np.ndarray | None:
    """Each class's frames in five runs, since neighbours in a stack may be alike."""
    own = pd.Series(labels).groupby(labels)
    runs = (own.cumcount() * 5 // own.transform("size")).to_numpy()
    return runs if runs.any() else None


def _whole_clips(labels: np.ndarray, frame_counts: list[int]) -> np.ndarray | None:
    """A group for each item of a list, since a clip's frames are alike; None if a class has only one."""
    clips = np.repeat(np.arange(len(frame_counts)), frame_counts)
    return clips if all(np.ptp(clips[labels == label]) for label in set(labels.tolist())) else None
