"""Lumen and vessel contours, from echoPlaque XML or from CSV, and the pixels inside them."""

import json
import math
import warnings
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from gputex.core.errors import InputError
from gputex.core.types import PathLike
from gputex.io.source import Spacing, blame
from gputex.io.tables import read_table

LUMEN, VESSEL = "lumen", "vessel"
MOST_POINTS = 20_000
CSV_HEADER = "frame,contour,x,y\n"

_SUFFIXES = (".xml", ".csv", ".tsv", ".txt")
_SMALLEST_VESSEL = 100  # pixels; contours in mm enclose fewer
_MARGIN = 0.1  # of the frame, by which a contour may leave it
_ROUNDING = 0.01  # of the frame, by which it may do so without a warning
_LEAST_SHARE_OF_BOX = 0.2  # an ellipse fills 0.79 of its bounding box, and shuffled points next to none
_KINDS = {"l": LUMEN, "lumen": LUMEN, "v": VESSEL, "vessel": VESSEL, "eem": VESSEL}
_COLUMNS = {
    "frame": ["frame number", "frame index"],
    "contour": ["type", "kind", "contour type"],
    "x": ["column"],
    "y": ["row"],
}


class Contours(NamedTuple):
    """The borders of a pullback's outlined frames.

    Attributes:
        points: `points[frame]["lumen"]` and `["vessel"]` hold (x, y) rows in pixels.
        spacing: As in `gputex.read`.
        frame_shape, frame_count: Of the frames that they were drawn on, if that is known.
        doubts: Why a `BorderFinder` doubts a frame, for each that it does.
        positions: Each frame's, as `analyse` recorded it; NaN before the pullback's start and after its stop.
    """

    points: dict[int, dict[str, np.ndarray]]
    spacing: Spacing = (None, None, None)
    frame_shape: tuple[int, int] | None = None
    frame_count: int | None = None
    doubts: Mapping[int, str] = {}
    positions: np.ndarray | None = None


def is_contour_file(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() in _SUFFIXES


def read_contours(path: PathLike) -> Contours:
    """Reads echoPlaque's XML, or a CSV table with the columns frame, contour, x and y.

    Returns:
        Each outlined frame's lumen and vessel, with what the file says about the frames.

    Examples:
        >>> np.savetxt("contours.csv", ["frame,contour,x,y", "0,lumen,4,5"], "%s")
        >>> read_contours("contours.csv").points[0]["lumen"].tolist()
        [[4.0, 5.0]]
    """
    path = Path(path).expanduser()
    return _read_echoplaque(path) if path.suffix.lower() == ".xml" else _read_csv(path)


def _read_csv(path: Path) -> Contours:
    points: dict[int, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for row in read_table(path, _COLUMNS):
        frame, kind = row.number("frame"), _KINDS.get(row["contour"].lower())
        if frame < 0 or not frame.is_integer():
            raise row.error(f"frame must be a whole number from 0, not {row['frame']!r}")
        if kind is None:
            raise row.error(f"contour must be 'lumen' or 'vessel', not {row['contour']!r}")
        points[int(frame)][kind].append((row.number("x"), row.number("y")))
    contours = Contours({at: {kind: np.array(xy) for kind, xy in own.items()} for at, own in points.items()})
    if not (beside := path.with_name(f"{path.name}.json")).exists():
        return contours
    with blame(beside):
        record = json.loads(beside.read_text(encoding="utf-8"))
        gap, high, wide = record.get("spacing", contours.spacing)
        count, height, width = map(int, record.get("frames") or (0, 0, 0))
        positions = np.array(record.get("positions") or [], float).ravel()
    contours = Contours(contours.points, (gap, high, wide), (height, width) if count else None, count or None)
    return contours._replace(positions=positions) if np.isfinite(positions).any() else contours


def csv_rows(frame: int, points: dict[str, np.ndarray]) -> str:
    return "".join(f"{frame},{kind},{x},{y}\n" for kind in (LUMEN, VESSEL) for x, y in points[kind].tolist())


def _read_echoplaque(path: Path) -> Contours:
    points: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
    with blame(path), path.open("rb") as file:
        try:
            for _, element in ElementTree.iterparse(file):
                if element.tag == "Fm":
                    _add_frame(element, points)
                    element.clear()  # a long pullback has millions of points
        except ElementTree.ParseError as error:
            raise InputError(f"it is not whole XML ({error}). Export it again") from error
        if element.find(".//FrameState") is None:
            raise InputError("it has no FrameState, so it is not an echoPlaque analysis")

    def positive(tag: str) -> float | None:
        with blame(path):
            value = float((element.findtext(f".//{tag}") or "").strip().replace(",", ".") or 0)
        return value if 0 < value < math.inf else None

    speed, rate = positive("PullbackSpeed"), positive("AcqRateInFPS")
    gap = speed / rate if speed and rate and positive("Stride") in (None, 1) else None
    height, width = positive("Ydim"), positive("Xdim")
    spacing = gap, positive("YCalibration"), positive("XCalibration")
    shape, count = (int(height), int(width)) if height and width else None, positive("NumberOfFrames")
    return Contours(dict(points), spacing, shape, int(count) if count else None)


def _add_frame(element: ElementTree.Element, points: dict[int, dict[str, np.ndarray]]) -> None:
    frame = int(element.findtext("Num", ""))
    for contour in element.iter("Ctr"):
        kind = _KINDS.get(contour.findtext("Type", "").strip().lower())
        pairs = [(point.text or "").split(",") for point in contour.iter("p")]
        if kind is None or not pairs:  # stents and the like are not wanted
            continue
        if kind in points[frame]:
            raise InputError(f"frame {frame} has two {kind} contours; delete one")
        if any(len(pair) != 2 for pair in pairs):
            raise InputError(f"a point of frame {frame} is not x,y")
        points[frame][kind] = np.array(pairs, float)


def whole_frames(
    contours: Contours, shape: tuple[int, ...], prefix: str = ""
) -> dict[int, dict[str, np.ndarray]]:
    """The frames with both contours, checked against a pullback of `shape`. Warnings get `prefix`."""
    if contours.frame_shape not in (None, shape[1:]):
        raise InputError(f"the contours are for frames of {contours.frame_shape}, and these are {shape[1:]}")
    count = contours.frame_count or shape[0]
    mismatch = f"the contours are for a pullback of {count} frames, and this one has {shape[0]}"
    if count < shape[0]:
        raise InputError(f"{mismatch}; give the contours that were drawn on it")
    whole = {frame: own for frame, own in contours.points.items() if {LUMEN, VESSEL} <= own.keys()}
    if not whole:
        raise InputError("no frame has both a lumen and a vessel contour")
    for frame, own in whole.items():
        _check_contours(frame, own, shape)
    if count > shape[0] > max(whole) + 1:  # contours that end with the frames were cut with them
        warnings.warn(f"{prefix}{mismatch}, which are taken to be its first", stacklevel=4)
    if partial := sorted(contours.points.keys() - whole.keys()):
        warnings.warn(
            f"{prefix}{len(partial)} frames lack the lumen or the vessel contour, and count as not outlined; "
            f"the first is frame {partial[0]}",
            stacklevel=4,
        )
    if cut := sorted(frame for frame, own in whole.items() if _leaves_frame(own[VESSEL], shape, _ROUNDING)):
        warnings.warn(
            f"{prefix}the vessel leaves the picture in {len(cut)} frames, whose areas count only what is in "
            f"view; the first is frame {cut[0]}",
            stacklevel=4,
        )
    return whole


def _check_contours(frame: int, own: dict[str, np.ndarray], shape: tuple[int, ...]) -> None:
    if not 0 <= frame < shape[0]:
        raise InputError(f"there are contours for frame {frame}, but the frames run from 0 to {shape[0] - 1}")
    for kind, points in own.items():
        if not 3 <= len(points) <= MOST_POINTS:
            raise InputError(f"frame {frame}'s {kind} has {len(points)} points; give 3 to {MOST_POINTS:,}")
        if _leaves_frame(points, shape, _MARGIN):
            raise InputError(f"frame {frame}'s {kind} lies outside the frame; give x and y in its pixels")
        # Only a line that goes round twice can enclose more than its bounding box.
        box = np.ptp(points, axis=0).prod()
        if not _LEAST_SHARE_OF_BOX * box - 1 <= enclosed_area(points) <= box + 1:
            raise InputError(
                f"frame {frame}'s {kind} is not one loop; list its points once, in order around it"
            )
    lumen, vessel = enclosed_area(own[LUMEN]), enclosed_area(own[VESSEL])
    if vessel < _SMALLEST_VESSEL:
        raise InputError(
            f"frame {frame}'s vessel encloses {vessel:.0f} pixels; give x and y in pixels, not mm"
        )
    if lumen > vessel:
        raise InputError(f"frame {frame}'s lumen is larger than its vessel; check that they are not swapped")
    if not fill(own[VESSEL] - own[LUMEN].mean(axis=0), (1, 1)).item():
        raise InputError(f"frame {frame}'s lumen lies outside its vessel; give both from the same origin")


def _leaves_frame(points: np.ndarray, shape: tuple[int, ...], margin: float) -> bool:
    return not (np.abs(points / shape[:0:-1] - 0.5) <= 0.5 + margin).all()


def fill(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Which pixels have their centres inside the closed polygon through (x, y) `points`."""
    (x, y), (next_x, next_y) = points.T, np.roll(points, -1, axis=0).T
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((y <= rows) != (next_y <= rows))
    crossing = x[edge] + (row - y[edge]) * (next_x - x)[edge] / (next_y - y)[edge]
    flips = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(flips, (row, np.ceil(crossing).clip(0, shape[1]).astype(int)), True)
    return np.logical_xor.accumulate(flips, axis=1)[:, :-1]


def enclosed_area(points: np.ndarray) -> float:
    (x, y), (next_x, next_y) = points.T, np.roll(points, -1, axis=0).T
    return abs(float(x @ next_y - y @ next_x)) / 2
