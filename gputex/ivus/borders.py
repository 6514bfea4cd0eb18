"""`BorderFinder`: IVUS frames in, lumen and vessel contours out."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gputex.backends.choosing import home_of, resolve
from gputex.backends.memory import finishing_with, to_host
from gputex.classify.models.base import check_count, check_positive
from gputex.classify.models.batches import move
from gputex.classify.models.checks import Seed, check_fitted, sklearn_checks
from gputex.classify.models.mlp import MLP
from gputex.classify.models.model_file import Saveable
from gputex.classify.models.threads import map_threads
from gputex.core.errors import InputError
from gputex.core.types import ProgressCallback, ValueRange
from gputex.ivus import curves
from gputex.ivus.catheter import CatheterLike
from gputex.ivus.contours import LUMEN, VESSEL, Contours
from gputex.ivus.look import BRIGHTNESS, check_looks, difference, look_of
from gputex.ivus.plaque import Plaque, PlaqueLike, contour_borders, read_plaque
from gputex.ivus.polar import PolarGrid, grid_of
from gputex.ivus.pullback import Pullback, Pullbacks, each_pullback, is_list
from gputex.ivus.rays import FEATURES, RAYS, STEPS, STEPS_A_SIDE, Rays, cell_features, cell_labels, varied

_NETWORKS, _LAYERS = 4, (64, 32)
_ROWS_SEEN, _EPOCHS = 720_000, (4, 40)  # by a network in all, within these limits
_MOST_FRAMES, _MOST_SAMPLES = 400, 2_000_000
_CELLS_A_COPY, _COPIES_A_BATCH = 250, 16
_NEAR_THE_VESSEL = 14  # steps; cells beyond are drawn a quarter as often
_FAINTEST = 0.2  # of a frame's bright tissue, that a ray must reach somewhere to say anything
_MOST_ERROR = np.array([0.14, 0.115])  # expected, as shares of the lumen's area and of the vessel's
_MOST_JUMP = 1.35


@dataclass(eq=False, repr=False)
class BorderFinder(Saveable, BaseEstimator, kind="border_finder"):
    """Finds the lumen's and the vessel's border in every frame, having learnt from as few as three.

    Args:
        samples: How many polar cells each of its four networks learns from.
        value_range: The values of black and white, for frames that are not uint8.
        random_state: Seeds the varied copies of the frames, and the networks.
        backend: "auto", "cuda" or "numpy". Training always runs on the CPU.

    Examples:
        >>> phantom = gputex.ivus.simulate(3, size=96)
        >>> finder = BorderFinder(samples=1000).fit(phantom.frames, phantom.contours)
        >>> np.unique(finder.segment(phantom.frames)).tolist()
        [0, 1, 2]
    """

    _: KW_ONLY
    samples: int = 120_000
    value_range: ValueRange | None = None
    random_state: Seed = 0
    backend: str = "auto"

    _saved = ("networks_", "looks_", "step_mm_")

    def fit(
        self, frames: Pullbacks, outlines: PlaqueLike | list, *, catheter: CatheterLike | None = None
    ) -> Self:
        """Learns from a pullback, (frames, rows, columns), and its outlines; or from a list of each.

        `outlines` are contours, VH pictures, or maps of 0 outside, 1 lumen and 2 wall, for any of the frames.
        `catheter` is (row, column, radius), if it is not to be found.
        """
        self.__dict__.pop("networks_", None)
        check_count("samples", self.samples, 100, _MOST_SAMPLES)
        pairs = each_pullback(frames, self.value_range, outlines=outlines)
        examples, looks, steps = [], [], []
        for pullback, source in pairs:
            plaque, grid = read_plaque(source, pullback), grid_of(pullback, catheter, "numpy")
            rays, look = Rays(grid, min(pullback.shape[1:]) / STEPS_A_SIDE), look_of(pullback, grid.catheter)
            if own := _examples(pullback, plaque, rays, look, math.ceil(_MOST_FRAMES / len(pairs))):
                examples += own
                looks.append(look)
                steps.append(rays.step * (pullback.spacing[2] or plaque.spacing[2] or math.nan))
        if not examples:
            raise InputError(
                "the outlines show no borders; give contours, VH pictures whose wall closes around the "
                "lumen, or maps of 0 outside, 1 lumen and 2 wall"
            )
        self.looks_ = np.array(looks)
        self.step_mm_ = float(np.median(steps)) if np.isfinite(steps).all() else None
        with sklearn_checks():
            random = check_random_state(self.random_state)
        fine, reach = map(np.stack, zip(*examples, strict=True))
        # In turn, since they share `random`; and on one thread, since BLAS's own stall on a busy machine.
        self.networks_ = map_threads(
            lambda _: _network(fine, reach, grid, self.samples, random), range(_NETWORKS), threads=1
        )
        return self

    def predict(
        self,
        frames: Pullbacks,
        known: PlaqueLike | list | None = None,
        *,
        catheter: CatheterLike | None = None,
    ) -> Any:
        """The `Contours` of every frame, with `doubts` about some. A list gives a list.

        Frames that `known` outlines keep their borders, and guide their neighbours.
        """
        results = []
        for pullback, given, found in self._each(frames, known, catheter):
            every = {at: found.points.get(at) or given.section(at).contours for at in range(len(pullback))}
            results.append(found._replace(points=every))
        return results if is_list(frames) else results[0]

    def segment(
        self,
        frames: Pullbacks,
        known: PlaqueLike | list | None = None,
        *,
        catheter: CatheterLike | None = None,
    ) -> Any:
        """`predict` as uint8 maps of the frames' shape: 0 outside, 1 lumen, 2 wall."""
        results = []
        for pullback, given, contours in self._each(frames, known, catheter):
            home = home_of(pullback.array)
            with finishing_with(frames, known), home.near(pullback.array):
                advice = "pass fewer frames, or use gputex.ivus.analyse"
                maps = home.allocate(pullback.shape, np.uint8, advice)
                for frame in range(len(pullback)):
                    own = contours.points.get(frame)
                    borders = (
                        contour_borders(own, pullback.shape[1:]) if own else given.section(frame).borders
                    )
                    maps[frame] = move(borders.segmentation(), home)
            results.append(maps[0] if pullback.single else maps)
        return results if is_list(frames) else results[0]

    def _each(self, frames: Pullbacks, known: object, catheter: CatheterLike | None) -> list[tuple]:
        check_fitted(self)
        results = []
        for pullback, source in each_pullback(frames, self.value_range, known=known):
            given = None if source is None else read_plaque(source, pullback)
            backend = resolve(self.backend, pullback.array)
            with backend.near(pullback.array):
                contours, caution = self.trace(pullback, grid_of(pullback, catheter, backend.name), given)
            if caution:
                warnings.warn(pullback.prefix + caution, stacklevel=3)
            results.append((pullback, given, contours))
        return results

    def trace(
        self,
        pullback: Pullback,
        grid: PolarGrid,
        given: Plaque | None,
        progress: ProgressCallback | None = None,
    ) -> tuple[Contours, str | None]:
        """The contours of the frames that are not `given`, and what to warn of."""
        size = pullback.spacing[2] or (given.spacing[2] if given else None)
        step = self.step_mm_ / size if self.step_mm_ and size else min(pullback.shape[1:]) / STEPS_A_SIDE
        rays, look, kept = Rays(grid, step), look_of(pullback, grid.catheter), set()
        positions, weights = np.zeros((2, len(pullback), 2, RAYS), np.float32)
        for network in self.networks_:
            network.backend = grid.backend.name

        def estimate(batch: slice) -> None:
            own = {at: given.section(at) for at in range(batch.start, batch.stop)} if given else {}
            own = {at: section for at, section in own.items() if section.borders}
            if len(own) < batch.stop - batch.start:
                echo = rays.echo(pullback.grey(batch, grid.backend), look[BRIGHTNESS])
                table = cell_features(echo, grid)
                chances = sum(network.predict_proba(table) for network in self.networks_) / len(
                    self.networks_
                )
                positions[batch], sure = curves.ray_estimates(to_host(chances).reshape(-1, RAYS, STEPS, 3))
                weights[batch] = sure * np.where(to_host(echo.max(axis=-1)) > _FAINTEST, 1, 1e-3)[:, None]
            for at, section in own.items():
                positions[at], weights[at] = rays.reach(section.borders), curves.ANCHOR_WEIGHT
                kept.add(at)

        for batch, _ in pullback.in_parallel(estimate, grid.backend):
            if progress:
                progress(batch.stop, len(pullback))
        reach = curves.smooth_curves(positions, weights)
        unlike = difference(look, self.looks_) if len(kept) < len(pullback) else None
        doubts = _doubts(reach + grid.catheter.radius / step, reach - positions, weights)
        doubts = dict.fromkeys(range(len(pullback)), "unlike the training frames") if unlike else doubts
        height, width = pullback.shape[1:]
        drawn = rays.points(reach).clip(-0.5, (width - 0.5, height - 0.5)).round(2)
        points = {at: {LUMEN: own[0], VESSEL: own[1]} for at, own in enumerate(drawn) if at not in kept}
        spacing = given.spacing if given and any(given.spacing) else pullback.spacing
        doubts = {at: cause for at, cause in doubts.items() if at not in kept}
        caution = (
            unlike and f"{unlike}, so every border is in doubt; outline three of them, and train on those"
        )
        return Contours(points, spacing, (height, width), len(pullback), doubts), caution

    def _check_loaded(self) -> None:
        check_looks(self.looks_)
        check_count("the number of networks", len(self.networks_), 1, 100)
        for own in self.networks_:
            if not isinstance(own, MLP) or (own.n_features_in_, own.classes_.tolist()) != (
                FEATURES,
                [0, 1, 2],
            ):
                raise InputError("its networks are not those of a border finder")
        if self.step_mm_ is not None:
            check_positive("step_mm_", self.step_mm_)


def _examples(pullback: Pullback, plaque: Plaque, rays: Rays, look: np.ndarray, most: int) -> list[tuple]:
    """The fine echo and the borders' reach, of up to `most` outlined frames."""
    examples: list[tuple] = []
    for frame in pullback.spread() if plaque.has_borders else ():
        if len(examples) < most and (borders := plaque.section(frame).borders):
            if not borders.vessel[tuple(round(place) for place in rays.grid.catheter[:2])]:
                raise InputError(
                    f"frame {frame}'s vessel does not hold the catheter; check that the outlines belong to "
                    "these frames, and give the catheter's centre if it is off the frame's"
                )
            grey = pullback.grey(slice(frame, frame + 1), rays.grid.backend)
            examples.append((rays.echo(grey, look[BRIGHTNESS], fine=True)[0], rays.reach(borders)))
    return examples


def _network(
    fine: np.ndarray, reach: np.ndarray, grid: PolarGrid, samples: int, random: np.random.RandomState
) -> MLP:
    tables, labels, rows = [], [], min(samples, _CELLS_A_COPY * _COPIES_A_BATCH)
    for _ in range(math.ceil(samples / rows)):
        chosen = np.resize(random.permutation(len(fine)), _COPIES_A_BATCH)
        echo, moved = varied(fine[chosen], reach[chosen], random)
        odds = np.where(np.arange(STEPS) < moved[:, 1, :, None] + _NEAR_THE_VESSEL, 1, 0.25).ravel()
        cells = random.choice(odds.size, rows, p=odds / odds.sum())
        tables.append(cell_features(echo, grid)[cells])
        labels.append(cell_labels(moved).ravel()[cells])
    if len(np.unique(labels)) < 3:
        raise InputError("the outlines leave no room for lumen, wall and surroundings; check their scale")
    seed, epochs = random.randint(1 << 31), int(np.clip(_ROWS_SEEN // samples, *_EPOCHS))
    network = MLP(_LAYERS, alpha=0.1, learning_rate_init=3e-3, max_iter=epochs, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # more passes only learn these frames by heart
        return network.set_params(backend="numpy").fit(np.concatenate(tables), np.concatenate(labels))


def _doubts(radii: np.ndarray, misfits: np.ndarray, weights: np.ndarray) -> dict[int, str]:
    """Frames whose borders the echo does not bear out, or whose areas are far from both neighbours'."""
    areas = (radii**2).sum(axis=-1) + 1e-9
    errors = (2 * radii * np.sqrt(misfits**2 + 1 / weights)).sum(axis=-1) / areas / _MOST_ERROR
    doubts = {}
    for at in range(1, len(areas) - 1):
        beside = areas[[at - 1, at + 1]]
        if (
            (areas[at] > _MOST_JUMP * beside.max(axis=0)) | (areas[at] * _MOST_JUMP < beside.min(axis=0))
        ).any():
            doubts[at] = "unlike its neighbours"
    for at in np.flatnonzero((errors > 1).any(axis=1)).tolist():
        doubts[at] = f"unclear {(LUMEN, VESSEL)[errors[at].argmax()]} border"
    return dict(sorted(doubts.items()))
