"""What the table classifiers share: checks, class weights, LDA, and prediction on either backend."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import ClassVar, Self, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from gputex.backends.base import Backend
from gputex.backends.choosing import home_of, resolve
from gputex.backends.memory import finishing_with, on_gpu, settled, to_host
from gputex.classify.models.batches import move, spans
from gputex.classify.models.checks import ClassWeight, Seed, check_fitted, sklearn_checks
from gputex.classify.models.model_file import Saveable
from gputex.classify.models.splits import label_array
from gputex.classify.models.threads import map_threads, training_threads
from gputex.core.boxes import batch_length
from gputex.core.errors import InputError
from gputex.core.types import (
    Array,
    ArrayModule,
)

MAX_CLASSES = 256

# Takes rows of floats, and whether float32 precision will do; gives a float64 score for each class.
Scorer = Callable[[Array, bool], Array]

# Kept outside the models, which so hold only plain arrays and can be copied or pickled.
_scorers: WeakKeyDictionary[TableClassifier, dict] = WeakKeyDictionary()


def check_positive(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise InputError(f"{name} must be a finite number above 0, not {value!r}")


def check_count(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")


def check_arrays(arrays: dict[str, tuple[object, str]], sizes: dict[str, int]) -> None:
    """Check loaded arrays against layouts such as "f rows columns": a dtype's kind, then the axes' names.

    Axes of one name must be of one length. Those not yet in `sizes` are added to it.
    """
    for name, (array, layout) in arrays.items():
        kind, *axes = layout.split()
        if not isinstance(array, np.ndarray) or array.dtype.kind != kind or array.ndim != len(axes):
            raise InputError(f"{name} is not an array of the right type")
        if array.shape != tuple(sizes.setdefault(*axis) for axis in zip(axes, array.shape, strict=True)):
            raise InputError(f"the shape of {name} does not fit the rest")
        if array.itemsize != 8 or not np.isfinite(array).all():
            raise InputError(f"{name} must hold finite numbers of 64 bits")


def _check_finite(rows: Array, xp: ArrayModule) -> None:
    if not bool(xp.isfinite(rows).all()):
        columns = np.flatnonzero(~to_host(xp.isfinite(rows).all(axis=0)))
        raise InputError(
            f"the features hold NaN or infinity, in columns {columns[:10].tolist()}; "
            "leave those rows out, or fill them in first"
        )


def standardisation(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and the factor that gives it variance 1; that is 1 for a constant column."""
    scaler = StandardScaler().fit(table)
    return scaler.mean_, 1 / scaler.scale_


def binary_as_two(scores: np.ndarray) -> np.ndarray:
    """A last axis of length 1, which favours the second class, with a zero for the first put before it."""
    return np.concatenate([np.zeros_like(scores), scores], axis=-1) if scores.shape[-1] == 1 else scores


@dataclass(eq=False, repr=False, kw_only=True)
class TableClassifier(Saveable, ClassifierMixin, BaseEstimator):
    """A classifier that keeps plain arrays. A subclass gives `_fit`, `_scorer`, `_width` and `_layouts`."""

    class_weight: ClassWeight = None
    lda: bool = False
    random_state: Seed = 0
    backend: str = "auto"

    n_features_in_: int = field(init=False)

    _saved: ClassVar[tuple[str, ...]] = ("classes_", "n_features_in_", "projection_")
    # The fitted arrays, as `check_arrays` wants them. "inputs" counts features, after LDA if there is any.
    _layouts: ClassVar[dict[str, str]] = {}
    _least_precision: ClassVar[type] = np.float64  # of the rows that the scorer is given

    def _fit(self, table: np.ndarray, codes: np.ndarray, weights: np.ndarray, on: Backend) -> None:
        """Learn from a float64 table, each row's index into `classes_`, and each class's weight."""
        raise NotImplementedError

    def _calibrate(
        self, table: np.ndarray, codes: np.ndarray, weights: np.ndarray, groups: ArrayLike | None
    ) -> None:
        """Learn what needs held-out rows, after `_fit`. The table is as it was before any LDA."""

    def _scorer(self, backend: Backend) -> Scorer:
        """The model as a function on `backend`. It must not refer to `self`, which it would keep alive."""
        raise NotImplementedError

    def _width(self) -> int:
        """The most values that the scorer holds for each row of a batch."""
        return len(self.classes_)

    def _check_sizes(self, sizes: dict[str, int]) -> None:
        """Raise InputError for what `_layouts` cannot express."""

    def _inputs_used(self) -> np.ndarray:
        """A model that ignores some of its inputs gives the others, and also `_keep_inputs`."""
        return np.arange(self.n_features_in_)

    def _keep_inputs(self, columns: np.ndarray) -> None:
        """Replace the fitted arrays by ones for a table of only these columns, in this order."""
        raise NotImplementedError

    @property
    def used_features_(self) -> np.ndarray:
        """The numbers of the columns on which the scores depend."""
        return self._inputs_used() if self.projection_ is None else np.arange(self.n_features_in_)

    def _narrowed(self, columns: tuple[int, ...]) -> Self:
        """The same model for a table of `columns`, which hold `used_features_`."""
        prepared = _scorers.setdefault(self, {})
        if columns not in prepared:
            narrow = copy.copy(self)
            narrow.n_features_in_ = len(columns)
            narrow._keep_inputs(np.array(columns))
            prepared[columns] = narrow
        return prepared[columns]

    @sklearn_checks()
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from a table with a row for each label. `groups` stay whole in any split made inside."""
        backend = resolve(self.backend, X)
        self._forget_scorers()
        self.__dict__.pop("projection_", None)
        table, classes, codes = training_data(self, X, y)
        weights = class_weights(self.class_weight, classes, codes)
        projection = fit_lda(table, codes) if self.lda else None
        self.classes_ = classes
        with training_threads(table.size):
            self._fit(table if projection is None else table @ projection, codes, weights, backend)
        self._calibrate(table, codes, weights, groups)
        self.projection_ = projection  # set last, so that a fit that fails leaves the model unfitted
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Each row's label. Labels that are text come back as a NumPy array, since CuPy holds no text."""
        check_fitted(self)
        numeric = self.classes_.dtype.kind in "biuf"
        choices = self.classes_ if numeric else np.arange(len(self.classes_))
        chosen = self._apply(
            X, lambda scores, xp: xp.asarray(choices)[scores.argmax(axis=1)], ((), choices.dtype), rough=True
        )
        return chosen if numeric else self.classes_[to_host(chosen)]

    def class_scores(self, X: ArrayLike) -> Array:
        """A score for each row and each of `classes_`, even with two. The predicted class has the highest."""
        return self._apply(X, lambda scores, xp: scores)

    def decision_function(self, X: ArrayLike) -> Array:
        """`class_scores`; with two classes, one score a row, which is positive for the second."""
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's probability, as if the classes were as common as `class_weight` makes them."""
        return self._apply(X, softmax)

    def _apply(
        self, X: ArrayLike, finish: Callable, result: tuple | None = None, rough: bool = False
    ) -> Array:
        """`finish` of each batch's scores. `result` is a row's shape and dtype, if not the scores'."""
        check_fitted(self)
        backend, home = resolve(self.backend, X), home_of(X)
        xp = backend.xp
        with finishing_with(X), backend.near(X):
            table = self._checked_table(X)
            scorer = self._prepared_scorer(backend)
            projection = None if self.projection_ is None else backend.asarray(self.projection_)
            rough = rough or table.dtype == np.float32
            shape, dtype = result or (self.classes_.shape, np.float64)
            answers = home.xp.empty((len(table), *shape), dtype)

            def fill(batch: slice) -> None:
                rows = move(table[batch], backend)
                _check_finite(rows, xp)
                rows = rows.astype(np.result_type(rows.dtype, self._least_precision), copy=False)
                scores = scorer(rows if projection is None else rows @ projection, rough)
                answers[batch] = move(finish(scores, xp), home)

            length = batch_length(64 * max(self.n_features_in_, self._width()), backend.name)
            # CuPy's current device and stream belong to the calling thread.
            threads = backend.threads if backend.name == home.name == "numpy" else 1
            map_threads(fill, spans(len(table), length), threads)
        return answers

    def _forget_scorers(self) -> None:
        _scorers.pop(self, None)

    def _prepared_scorer(self, backend: Backend) -> Scorer:
        prepared = _scorers.setdefault(self, {})
        place = (backend.xp, backend.xp.empty(0).device.id if backend.name == "cuda" else None)
        if place not in prepared:
            prepared[place] = settled(backend.xp, self._scorer(backend))
        return prepared[place]

    @sklearn_checks()
    def _checked_table(self, X: ArrayLike) -> Array:
        if not on_gpu(X):
            return validate_data(self, X, reset=False, ensure_all_finite=False, ensure_min_samples=0)
        table = resolve("cuda").asarray(cast(Array, X))
        if table.ndim != 2 or table.shape[1] != self.n_features_in_ or table.dtype.kind not in "biuf":
            raise InputError(
                f"X must be a table of real numbers with {self.n_features_in_} features a row, as in fit, "
                f"but it is {table.dtype} of shape {table.shape}"
            )
        return table

    def _check_loaded(self) -> None:
        classes = self.classes_
        if not isinstance(classes, np.ndarray) or classes.shape != np.unique(classes).shape:
            raise InputError("classes_ is not a list of distinct labels")
        check_count("the number of classes", len(classes), 2, MAX_CLASSES)
        check_count("n_features_in_", self.n_features_in_, 1, 1 << 24)
        if np.shape(getattr(self, "feature_names_in_", ())) not in ((0,), (self.n_features_in_,)):
            raise InputError("the features' names do not match their number")
        sizes = {"classes": len(classes), "features": self.n_features_in_}
        if self.projection_ is None:
            sizes["inputs"] = self.n_features_in_
        else:
            check_arrays({"projection_": (self.projection_, "f features inputs")}, sizes)
        check_arrays({name: (getattr(self, name), layout) for name, layout in self._layouts.items()}, sizes)
        self._check_sizes(sizes)


def training_data(
    model: TableClassifier, X: ArrayLike, y: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The checked float64 table, the classes, and each row's index into them. `model` notes the features."""
    y = None if y is None else label_array(y, "the labels")
    table, labels = validate_data(model, to_host(X), y, dtype=np.float64, ensure_all_finite=False)
    _check_finite(table, np)
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) == 1:
        raise InputError(f"the labels hold only one class ({classes[0]}); give examples of at least two")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"the labels hold {len(classes)} classes; merge them into {MAX_CLASSES} or fewer")
    return table, classes, codes


def class_weights(asked: ClassWeight, classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each class's weight, from None, "balanced" or a dict by label."""
    weights = compute_class_weight(asked, classes=classes, y=classes[codes])
    for weight in weights:
        check_positive("each class_weight", float(weight))
    return weights


def fit_lda(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The matrix that takes rows to their discriminants, of which there are fewer than classes."""
    classes = np.unique(codes)
    if any(np.ptp(table[codes == code], axis=0).any() for code in classes):
        with np.errstate(invalid="ignore"):
            projection = LinearDiscriminantAnalysis().fit(table, codes).scalings_[:, : len(classes) - 1]
        if projection.size:
            return np.ascontiguousarray(projection)
    raise InputError("LDA needs features that vary both within and between the classes; pass lda=False")


def softmax(scores: Array, xp: ArrayModule) -> Array:
    shares = xp.exp(scores - scores.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)
