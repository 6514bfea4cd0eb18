"""`PixelClassifier`: frames in, a label for each pixel out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from itertools import tee
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from gputex.backends.choosing import home_of, resolve
from gputex.backends.memory import finishing_with, to_host
from gputex.classify import priors
from gputex.classify.evaluation.outcomes import Outcomes, consecutive_blocks
from gputex.classify.evaluation.scores import Evaluation, summarise
from gputex.classify.frozen import freeze
from gputex.classify.inputs import Inputs, Layer, Parts, frame_count, frame_groups
from gputex.classify.models.base import TableClassifier, check_arrays, check_count
from gputex.classify.models.batches import move, spans
from gputex.classify.models.checks import check_fitted, sklearn_checks
from gputex.classify.models.sparse_mlp import SparseMLP
from gputex.classify.models.svm import SVM
from gputex.classify.outlines import with_outlines
from gputex.classify.pixel_features import WINDOWS, brightness_features, default_features
from gputex.classify.pixel_rows import Batch, PixelRows
from gputex.classify.sampling import (
    Sample,
    contiguous_blocks,
    draw_pixels,
    labels_in,
    with_labels,
    without_labels,
    zero_may_mean,
)
from gputex.classify.texture import TextureClassifier
from gputex.core.boxes import batches, extents_of
from gputex.core.errors import InputError
from gputex.core.settings import check_windows, finite_number
from gputex.core.types import (
    Array,
    Windows,
)
from gputex.features.registry import Features
from gputex.pixels.stack import Stack

MAX_SAMPLES = 10_000_000


@dataclass(eq=False, repr=False)
class PixelClassifier(TextureClassifier, kind="pixel_classifier"):
    """Labels each pixel by the brightness, shapes and texture around it.

    Args:
        features: As in `gputex.extract`. By default, Gaussian scale space and three co-occurrence features.
        classifier: Any scikit-learn classifier, or "sparse" (the default), "svm", "gmm", "mlp" or "trees".
        window: As in `gputex.extract`. By default {7, 15, 31, 63} for the default features, and otherwise 11.
        levels, value_range, bin_width, wrap, ndim, channel_axis: As in `gputex.extract`. `fit` freezes them,
            with each channel's range.
        background: Whether label 0 is a class, or means "not labelled". By default it is a class if the
            labels hold only one other value.
        samples: About how many labelled pixels are drawn: by default 30,000, or 5,000 for an SVM or another
            library's classifier.
        balance: From 0, which leaves classes as common as they are, to 1, which makes them equal. By default
            0.5, less for a class of whole masks that is easy to see; 0 with a `class_weight`.
        outlines: Whether the default features also learn from the outlines of scribbled objects, where
            brightness alone shows them.
        class_weight: Passed to the classifier, unless it is None.
        search: Whether cross-validation chooses an SVM's C and gamma. "auto" does so for "svm", and a dict
            holds options of `search_svm`.
        lda: Whether features are first reduced by linear discriminant analysis.
        random_state: Seeds the draw, the folds and the training.
        backend: "auto", "cuda" or "numpy".

    Examples:
        >>> frame = np.hstack([np.zeros((20, 20)), np.tile([0.0, 1.0], (20, 10))])
        >>> labels = np.repeat([[1] * 20 + [2] * 20], 20, axis=0)
        >>> model = gputex.PixelClassifier(["glcm_contrast"], window=3).fit(frame, labels)
        >>> model.predict(frame)[10, [5, 35]].tolist()
        [1, 2]
    """

    _: KW_ONLY
    window: Windows | None = None
    background: bool | None = None
    samples: int | None = None
    balance: float | None = None
    outlines: bool = True

    _saved = (*TextureClassifier._saved, "fill_")

    @sklearn_checks()
    def fit(
        self,
        frames: Inputs,
        labels: Inputs,
        groups: ArrayLike | None = None,
        *,
        mask: Layer = None,
        extra: Layer = None,
    ) -> Self:
        """Learns from label maps: scribbles, in which 0 means "not labelled", or whole masks.

        `frames` is what `gputex.extract` takes, or a list of such; the other arrays are then lists too.
        `groups` names each frame's patient or video. Without two groups, folds are contiguous blocks.
        `extra` holds feature maps of the caller's own, (maps, *frames' shape), which prediction then needs.
        """
        classifier = self._begin_fit()
        samples, balance = self._sampling(classifier)
        self.features_ = freeze(self, *self._texture(), frames, mask, featureless=True)
        parts = self.features_.parts(frames, mask)
        frame_group = None if groups is None else frame_groups(groups, self.features_.frame_counts(frames))
        background = self.background
        if background is None:
            background = zero_may_mean(_labelled(parts, parts, labels)) == "background"
        sample, sizes = draw_pixels(
            _labelled(parts, parts, labels), samples, self.random_state, background, balance
        )
        if self.outlines and self.features is None and not background and self.features_.ndim == 2:
            sample, sizes = self._add_outlines(sample, sizes, _labelled(parts, parts, labels), samples // 8)
        table, costs = self._table_of(sample, parts, extra)
        known = np.isfinite(table)
        self.fill_ = np.where(known, table, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        table = np.where(known, table, self.fill_)

        if isinstance(classifier, SparseMLP) and classifier.costs is None:
            classifier.set_params(costs=costs)
        if balance and isinstance(classifier, TableClassifier) and classifier.class_weight is None:
            classifier.set_params(class_weight=priors.class_weights(sample.label, sizes, balance))
        folds_by = None if frame_group is None else frame_group[sample.frame]
        if folds_by is None or np.ptp(folds_by) == 0:
            folds_by = contiguous_blocks(sample)
        self._train(classifier, table, sample.label, folds_by, resolve(self.backend, parts.items[0]).name)
        # Scribbles do not say how common a class is.
        if background and balance and self.balance is None and isinstance(classifier, SparseMLP):
            priors.settle_priors(self.classifier_, table, sample.label, sizes)
        return self

    def _add_outlines(
        self, sample: Sample, sizes: np.ndarray, labelled: Iterable[Stack], count: int
    ) -> tuple[Sample, np.ndarray]:
        grown, plain = with_outlines(sample, labelled, count, self.random_state)
        if plain and self.window is None:
            self.features_ = replace(self.features_, families=brightness_features(), windows=())
        before, after = (np.unique(own.label, return_counts=True)[1] for own in (sample, grown))
        return grown, sizes + after - before

    def _default_classifier(self) -> str:
        return "svm" if self.search is True or isinstance(self.search, dict) else "sparse"

    def _sampling(self, classifier: BaseEstimator) -> tuple[int, float]:
        slow = isinstance(classifier, SVM) or not isinstance(classifier, TableClassifier)
        samples = (5000 if slow else 30_000) if self.samples is None else self.samples
        check_count("samples", samples, 2, MAX_SAMPLES)
        weighted = getattr(classifier, "class_weight", None) is not None
        balance = (
            (0 if weighted else priors.BALANCE)
            if self.balance is None
            else finite_number(self.balance, "balance")
        )
        if not 0 <= balance <= 1:
            raise InputError(f"balance must be from 0 to 1, not {balance}")
        if self.background not in (None, True, False):
            raise InputError(f"background must be True, False or None, not {self.background!r}")
        return samples, balance

    def _texture(self) -> tuple[Features, Windows]:
        features, window = super()._texture()
        if self.features is not None:
            return features, window
        ndim = check_windows(window, self.ndim)[1]
        return default_features(ndim), WINDOWS[ndim] if self.window is None else window

    def _table_of(self, sample: Sample, parts: Parts, extra: Layer) -> tuple[np.ndarray, np.ndarray]:
        """The features of the sampled pixels, in the sample's order, and their costs."""
        tables, places = [], np.split(sample.place, np.searchsorted(sample.part, np.arange(1, len(parts))))
        stacks = map(_wanting, self._stacks(parts), places)
        for index, rows in zip(places, self._rows(stacks, parts, extra), strict=True):
            table = np.empty((len(index), len(rows.names)))
            for batch in rows if len(index) else ():
                table[np.searchsorted(index, _flat_places(batch, rows.stack))] = to_host(batch.rows)
            tables.append(table)
        return np.concatenate(tables), rows.costs()

    def predict(self, frames: Inputs, where: Layer = None, *, mask: Layer = None, extra: Layer = None) -> Any:
        """Label maps, with 0 outside the boolean `where` and at invalid pixels. A list gives a list."""
        return self._maps("predict", frames, where, mask, extra)

    def class_scores(
        self, frames: Inputs, where: Layer = None, *, mask: Layer = None, extra: Layer = None
    ) -> Any:
        """float32 scores, with a last axis in the order of `classes_`, and NaN where there is no label."""
        return self._maps("class_scores", frames, where, mask, extra)

    @available_if(TextureClassifier._gives_probabilities)
    def predict_proba(
        self, frames: Inputs, where: Layer = None, *, mask: Layer = None, extra: Layer = None
    ) -> Any:
        """Like `class_scores`, with probabilities."""
        return self._maps("predict_proba", frames, where, mask, extra)

    def score(self, frames: Inputs, labels: Inputs, *, mask: Layer = None, extra: Layer = None) -> float:
        """The share of the valid, labelled pixels that are predicted rightly."""
        outcomes, _, _ = self._outcomes(frames, labels, None, mask, extra, Outcomes())
        return summarise(outcomes, "", 0, resamples=1).accuracy.value

    def evaluate(
        self,
        frames: Inputs,
        labels: Inputs,
        groups: ArrayLike | None = None,
        *,
        mask: Layer = None,
        extra: Layer = None,
    ) -> Evaluation:
        """Like `gputex.evaluate` of the predictions, batch by batch. 0 means what it did in `fit`.

        Without `groups`, the bootstrap resamples the items of a list, or blocks of one input.
        """
        check_fitted(self)
        return summarise(
            *self._outcomes(frames, labels, groups, mask, extra, Outcomes(self.classes_.tolist()))
        )

    def _outcomes(
        self,
        frames: Inputs,
        labels: Inputs,
        groups: ArrayLike | None,
        mask: Layer,
        extra: Layer,
        outcomes: Outcomes,
    ) -> tuple[Outcomes, str, int]:
        """The counts, what a group is, and the number of pixels."""
        parts, pixels, first_frame = self._parts(frames, mask), 0, 0
        background, unit = 0 in self.classes_, "groups" if groups is not None else "inputs"
        by_frame = None if groups is None else frame_groups(groups, self.features_.frame_counts(frames))
        # A mask is saved with 1 or with 255, as its program likes.
        binary = self.classes_.tolist() in ([0, 1], [0, 255])
        binary = binary and zero_may_mean(_labelled(parts, parts, labels)) == "background"
        labelled, same = tee(_labelled(self._stacks(parts), parts, labels))
        wanted = (
            without_labels(own if background else own.holding(own.layers | {"where": own.layers["labels"]}))
            for own in same
        )
        for part, (stack, rows) in enumerate(zip(labelled, self._rows(wanted, parts, extra), strict=True)):
            size, count = math.prod(stack.frame_shape), frame_count(stack)
            if by_frame is not None:
                codes = by_frame[first_frame : first_frame + count]
            elif len(parts) > 1:
                codes = np.array([part])
            else:
                codes, unit = _blocks(stack, background)
            for batch, scores in self._answers("class_scores", rows):
                scores, places = to_host(scores), to_host(batch.places)
                truth, own = (
                    labels_in(stack, batch.region)[places],
                    codes[_flat_places(batch, stack) // (size // len(codes))],
                )
                if binary:
                    truth = np.where((truth == 1) | (truth == 255), self.classes_[1], truth)
                for span in spans(len(truth), outcomes.length):
                    outcomes.add(
                        truth[span], self.classes_[scores[span].argmax(axis=1)], own[span], scores[span]
                    )
            pixels, first_frame = pixels + size, first_frame + count
        return outcomes, unit, pixels

    def _maps(self, method: str, frames: Inputs, where: Layer, mask: Layer, extra: Layer) -> Any:
        parts = self._parts(frames, mask)
        pairs = zip(self._stacks(parts), parts.each(where, "where"), strict=True)
        stacks = (stack.with_layers(where=own) for stack, own in pairs)
        with finishing_with(frames, where, mask, extra):
            maps = [self._paint(method, rows) for rows in self._rows(stacks, parts, extra)]
        return parts.like_input(maps)

    def _rows(self, stacks: Iterable[Stack], parts: Parts, extra: Layer) -> Iterator[PixelRows]:
        for stack, own_extra in zip(stacks, parts.each(extra, "extra", own_axes=1), strict=True):
            backend = resolve(self.backend, stack.array)
            rows = PixelRows(self.features_, stack, backend, own_extra)
            self._check_names(rows.names)
            with backend.near(stack.array):
                yield rows

    def _answers(self, method: str, rows: PixelRows) -> Iterator[tuple[Batch, Array]]:
        if isinstance(self.classifier_, TableClassifier):
            rows.limit_to(self.classifier_.used_features_)
        xp, fill = rows.backend.xp, rows.backend.asarray(self.fill_[list(rows.columns)].astype(np.float32))
        for batch in rows:
            known = xp.isfinite(batch.rows)
            table = batch.rows if bool(known.all()) else xp.where(known, batch.rows, fill)
            yield batch, self._ask(method, table, rows.columns)

    def _paint(self, method: str, rows: PixelRows) -> Array:
        """A map of the classifier's answers, where the frames live."""
        depth, dtype, blank = self.classes_.shape, np.dtype(np.float32), np.nan
        if method == "predict":
            depth, dtype, blank = (), np.min_scalar_type(self.classes_.max()), 0
        backend, home = rows.backend, home_of(rows.stack.array)
        xp = backend.xp
        result = home.allocate((*rows.stack.frame_shape, *depth), dtype.type, "pass fewer frames at a time")
        result.fill(blank)
        for (region, index, _), answer in self._answers(method, rows):
            block = xp.full((*extents_of(region), *depth), blank, dtype)
            block.reshape(-1, *depth)[index] = move(answer, backend).astype(dtype)
            result[region] = move(block, home)
        return result

    def _check_loaded(self) -> None:
        super()._check_loaded()
        arrays = {"fill_": (self.fill_, "f features"), "classes_": (self.classes_, "i classes")}
        check_arrays(arrays, {"features": len(self.feature_names_)})
        if self.classes_.min() < 0:
            raise InputError("it has a negative label")


def _labelled(stacks: Iterable[Stack], parts: Parts, labels: Inputs) -> Iterator[Stack]:
    """Files that name their segments must agree on each one's number."""
    names: dict[int, str] = {}
    for number, (stack, label_map) in enumerate(zip(stacks, parts.each(labels, "labels"), strict=True)):
        stack = with_labels(stack, label_map)
        for label, name in stack.label_names.items():
            if names.setdefault(label, name).casefold() != name.casefold():
                raise InputError(
                    f"label {label} is {name!r} for {parts.name(number)}, and {names[label]!r} before; "
                    "give each class one number and one name"
                )
        yield stack


def _wanting(stack: Stack, places: np.ndarray) -> Stack:
    flags = np.zeros(stack.frame_shape, bool)
    flags.flat[places] = True
    return stack.holding(stack.layers | {"where": flags})


def _flat_places(batch: Batch, stack: Stack) -> np.ndarray:
    """Where a batch's pixels lie in the frames' shape."""
    within = np.unravel_index(to_host(batch.places), extents_of(batch.region))
    at = tuple(place + axis.start for place, axis in zip(within, batch.region, strict=True))
    return np.ravel_multi_index(at, stack.frame_shape)


def _blocks(stack: Stack, background: bool) -> tuple[np.ndarray, str]:
    """A group for each frame, or for each row of a single one, and what the groups are."""
    rows = math.prod(stack.frame_shape[:-2]) == 1
    shape = stack.frame_shape[: -1 if rows else -2]
    occupied = np.full(shape, background)
    for region in batches(stack.frame_shape, 8):
        own = occupied[region[: len(shape)]]
        own |= labels_in(stack, region).reshape(*own.shape, -1).any(axis=-1)
    return consecutive_blocks(occupied.ravel()), f"blocks of consecutive {'rows' if rows else 'frames'}"
