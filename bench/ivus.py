"""IVUS: times, by `python -m bench ivus`, and accuracy, by `python -m bench.ivus [borders] [tissues]`.

Times are for the 18 real frames if GPUTEX_DATA names their folder, and else for simulated ones, with more
plaque. Accuracy needs the real data.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import gputex
from bench.timing import Row, median_time, threads
from gputex.backends.choosing import resolve
from gputex.backends.machine import host_threads
from gputex.ivus import (
    BorderFinder,
    PlaqueClassifier,
    analyse,
    find_catheter,
    read_labels,
    read_plaque,
    simulate,
)
from gputex.ivus.tissues import COLOURS, MEDIA, NAMES, tissue_names

_REPEATS = {"numpy": 1, "cuda": 28}  # of the 18 frames, to make a pullback
_CHAPTER_SECONDS = {"mrl": ("The chapter's MATLAB, on other hardware", 12.0)}


def _frames_and_labels() -> tuple[str, np.ndarray, np.ndarray]:
    if not os.environ.get("GPUTEX_DATA"):
        return "simulated", *simulate(18, media=True)[:2]
    folder = Path(os.environ["GPUTEX_DATA"], "ivus_vh")
    frames = gputex.read(folder / "grey.tif")[:]
    return "real", frames, read_labels(folder / "vh.tif", frames, media=True)


def _wall_time(work: partial) -> float:
    work()
    return median_time(work, time.perf_counter, budget=2)


def ivus(backend: str = "numpy") -> Iterator[Row]:
    """Wall-clock seconds. Predictions start and end in the host's memory."""
    backend = resolve(backend).name
    kind, frames, labels = _frames_and_labels()
    pullback, plaque = (
        np.tile(each, (_REPEATS[backend], 1, 1)) for each in (frames, (labels > 0) & (labels != MEDIA))
    )
    plaque = gputex.ivus.read_plaque(plaque, pullback, mask_holds="plaque")
    cores = 2 if backend == "numpy" else host_threads()
    with tempfile.TemporaryDirectory() as folder, threads(cores):
        grey, vh = Path(folder, "grey.png"), Path(folder, "vh.png")
        Image.fromarray(frames[9]).save(grey)
        Image.fromarray(COLOURS[labels[9]]).save(vh)
        for recipe in ("default", "mrl"):
            name = f"IVUS `{recipe}`, {kind} 400² frames, {cores} cores"
            model = PlaqueClassifier(recipe, backend=backend)
            start = time.perf_counter()
            model.fit(frames, labels)
            yield Row(f"{name}: training on 18", time.perf_counter() - start)
            seconds = _wall_time(partial(model.predict, grey, vh))
            yield Row(f"{name}: one, from its files to labels", seconds, *_CHAPTER_SECONDS.get(recipe, ()))
            seconds = _wall_time(partial(model.predict, pullback, plaque))
            yield Row(f"{name}: each of a pullback of {len(pullback)}", seconds / len(pullback))

        name, start = f"IVUS borders and tissues, {kind} 400² frames, {cores} cores", time.perf_counter()
        model = PlaqueClassifier(borders=True, backend=backend).fit(frames, labels)
        yield Row(f"{name}: training on 18", time.perf_counter() - start)
        pullback = np.tile(frames, (max(_REPEATS[backend], 4), 1, 1))
        model.borders_.backend = backend
        found = model.predict(frames, model.borders_.predict(frames))
        assert ((found > 0) == (labels > 0)).mean() > 0.97
        seconds = _wall_time(partial(lambda: model.predict(pullback, model.borders_.predict(pullback))))
        yield Row(f"{name}: each of a pullback of {len(pullback)}", seconds / len(pullback))
        seconds = _wall_time(partial(analyse, model, pullback, None, Path(folder, "out"), overwrite=True))
        yield Row(f"{name}: the same, with measures, files and report", seconds / len(pullback))


def _outlined(name: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """A set's frames, and their segmentation."""
    own = folder / "ivus_contours" / name
    source, outline = (
        (folder / "ivus_vh/grey.tif", folder / "ivus_vh/vh.tif")
        if name == "VH"
        else (own, own / f"{name}_data.xml")
    )
    frames = gputex.read(source, grey=True)[:]
    sections = map(read_plaque(outline, frames).section, range(len(frames)))
    return frames, np.array([section.borders.segmentation() for section in sections])


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _jaccard(found: np.ndarray, truth: np.ndarray) -> str:
    pairs = [(found == 1, truth == 1), (found > 0, truth > 0)]
    return " / ".join(f"{np.mean((a & b).sum(axis=(1, 2)) / (a | b).sum(axis=(1, 2))):.3f}" for a, b in pairs)


def _circles(frames: np.ndarray, taught: np.ndarray) -> np.ndarray:
    """The baseline: circles about the catheter, with the training outlines' mean shares of the frame."""
    row, column, _ = find_catheter(frames)
    rows, columns = np.indices(frames.shape[1:])
    share = np.pi * ((rows - row) ** 2 + (columns - column) ** 2) / rows.size
    return np.where(share < (taught == 1).mean(), 1, 2 * (share < (taught > 0).mean()))[None]


def border_accuracy(folder: Path) -> Iterator[str]:
    sets = {name: _outlined(name, folder) for name in ("BL", "FU", "VH")}
    every, early, late = slice(None), slice(12), slice(13, 18)
    lessons = [
        ("BL", every, [("FU", every), ("VH", every)]),
        ("FU", every, [("BL", every)]),
        ("VH", early, [("VH", late), ("FU", every)]),
        ("BL", [0, 5, 10], [("BL", [1, 2, 3, 4, 6, 7, 8, 9])]),
        ("FU", [0, 6, 12], [("FU", [1, 2, 3, 4, 5, 7, 8, 9, 10, 11])]),
    ]
    unlabelled = [sorted(folder.glob(f"ivus_unlabelled/frame_{patient}_*")) for patient in ("01", "06")]
    yield "| Learnt from | Scored on | Lumen / vessel | Circles | Frames in doubt |"
    for name, chosen, tests in lessons:
        frames, truth = (each[chosen] for each in sets[name])
        finder = BorderFinder().fit(frames, truth)
        for other, scored in tests:
            new, expected = sets[other]
            # Key frames are given, as a user would give them, and are not scored.
            known = (
                expected * np.isin(np.arange(len(new)), chosen)[:, None, None]
                if isinstance(chosen, list)
                else None
            )
            new, expected, scored = (
                (new, expected, scored) if known is not None else (new[scored], expected[scored], every)
            )
            found, doubts = finder.segment(new, known)[scored], finder.predict(new, known).doubts
            scores = _jaccard(found, expected[scored]), _jaccard(_circles(new, truth), expected[scored])
            cells = f"{name}, {len(frames)} frames", f"{other}, {len(found)} frames", *scores, len(doubts)
            yield _row(*cells)
        for paths in unlabelled if len(tests) > 1 else ():
            doubts = finder.predict(gputex.read(paths, grey=True)).doubts
            yield f"| {name} | {len(paths)} unlabelled frames | | | {len(doubts)} |"


def tissue_accuracy(folder: Path) -> Iterator[str]:
    """Learnt from frames 0 to 11, and scored on 13 to 17."""
    frames, pictures = (gputex.read(folder / "ivus_vh" / name)[:] for name in ("grey.tif", "vh.tif"))
    new, walls = frames[13:], _outlined("VH", folder)[1][13:]
    for tissues in (3, 4):
        model = PlaqueClassifier(tissues=tissues, borders=tissues == 3).fit(frames[:12], pictures[:12])
        truth = read_labels(pictures[13:], new, media=True, tissues=tissues)
        names = tissue_names(tissues) | {MEDIA: NAMES[MEDIA]}
        counts = np.bincount(truth.ravel())[list(names)]
        yield f"| Outline | Accuracy | Kappa | {' | '.join(names.values())} |"
        yield f"| The VH pictures' own pixels | | | {' | '.join(f'{count:,}' for count in counts)} |"
        outlines = {"The plaque alone": truth * (truth != MEDIA), "Lumen to vessel": walls}
        outlines |= {"Found": model.borders_.predict(new)} if model.borders_ else {}
        for title, outline in outlines.items():
            found = model.predict(new, outline)
            scored = (outline if title == "The plaque alone" else truth) > 0
            result = gputex.evaluate(truth[scored], np.where(found > 0, found, 9)[scored])
            totals = np.bincount(found.ravel(), minlength=6)[list(names)]
            errors = [
                f"{own / count - 1:+.1%}" if own else "" for own, count in zip(totals, counts, strict=True)
            ]
            yield _row(title, f"{result.accuracy.value:.3f}", f"{result.kappa.value:.3f}", *errors)
        for gain in (1, 0.8, 1.2) if tissues == 3 else ():
            found = model.predict(np.rint(new * float(gain)).clip(0, 255).astype(np.uint8), walls)
            shares = np.bincount(found.ravel())[1:MEDIA]
            yield _row(f"Shares at gain × {gain}", "", "", *(f"{own:.1%}" for own in shares / shares.sum()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # about other scanners, which the tables count
    parts = {"borders": border_accuracy, "tissues": tissue_accuracy}
    for part in sys.argv[1:] or parts:
        for line in parts[part](Path(os.environ["GPUTEX_DATA"])):
            print(line, flush=True)
