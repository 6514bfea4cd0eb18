"""The work of `gputex extract`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from gputex.cli.batch import Batch
from gputex.cli.common import Progress, say
from gputex.cli.inputs import find_cases, is_folder, make_folder, output_paths, without_earlier_outputs
from gputex.cli.parameter_files import ParameterFile
from gputex.cli.ranges import with_pooled_range
from gputex.cli.texture import Study
from gputex.core.errors import InputError
from gputex.core.settings import MAX_LEVELS
from gputex.engine.call import Call
from gputex.engine.cluster import connect
from gputex.engine.extraction import DEFAULT_FEATURES, extract_stack
from gputex.io import Case
from gputex.io.atomic import PICTURES, check_writable, write
from gputex.io.protection import AlreadyExtractedError, protect_inputs
from gputex.maps.result import Maps, open_maps


def ending_of(out: str, file_format: str | None, split: bool) -> str:
    """What follows a case's name in the folder `out`."""
    if split and (not is_folder(out) or file_format in ("zarr", "npz")):
        raise InputError("--split writes nrrd, nii.gz or tif files into a folder; give --out a folder's name")
    if file_format and not is_folder(out) and not out.lower().rstrip("/").endswith(f".{file_format}"):
        raise InputError(f"--format {file_format} contradicts the name {out}; leave --format out")
    return f"-maps/{{name}}.{file_format or 'nrrd'}" if split else f"-maps.{file_format or 'zarr'}"


def save_maps(
    inputs: list[str], study: Study, out: str, ending: str, plot: str | None, where: Path | None, crop: bool
) -> None:
    call = study.call(DEFAULT_FEATURES)
    if call.rule.levels > MAX_LEVELS:
        raise InputError(f"--levels must be from 2 to {MAX_LEVELS} for maps, not {call.rule.levels}")
    recipe = ParameterFile(study, where=where) if study.pyradiomics else None
    cases = without_earlier_outputs(find_cases(inputs, study.region), out, ending)
    targets = output_paths(cases, out, lambda _: ending)
    pictures = output_paths(cases, plot, lambda _: "-maps.png") if plot else {}
    earlier = [file for path in targets.values() if "/" in ending for file in path.parent.glob("[!.]*")]
    protect_inputs([*targets.values(), *earlier, *pictures.values()], [where, *cases, study.pyradiomics])

    def save(call: Call, case: Case, progress: Progress) -> None:
        target, picture = targets[case], pictures.get(case)
        place = target.parent if "/" in ending else target
        if picture:  # beside maps that exist, it may be an earlier run's
            check_writable(picture, study.overwrite or place.exists(), PICTURES)
        frames = study.read(case)
        if recipe:
            compute: Callable[..., Maps] = partial(recipe.maps, case, client)
        else:
            stack = call.stack(frames, mask=study.mask_of(case), where=where)
            if (
                call.preparation and case.mask and not study.mask
            ):  # as in a table, labels hide nothing from it
                stack = stack.holding(
                    {"labels" if n == "mask" else n: own for n, own in stack.layers.items()}
                )
            compute = partial(extract_stack, call, stack, progress=progress, scheduler=client, crop=crop)
        try:
            maps = compute(out=target, overwrite=study.overwrite)
            shape = " x ".join(map(str, maps.array.shape[1:]))
            say(
                f"{place}: {len(maps)} map{'s' * (len(maps) > 1)} of {shape}, from the {maps.backend} backend"
            )
        except AlreadyExtractedError:
            say(f"{place}: already done, with this input and these settings")
            if not picture or picture.exists():
                return
            maps = open_maps(target) if target.is_dir() else compute()
        if picture:
            image = frames if maps.array.shape[1:] == frames.shape else None
            write(picture, study.overwrite, maps.plot(image=image).savefig)
            say(f"{picture}: their picture")

    with connect(study.scheduler) as client:
        call = with_pooled_range(call, study, batch := Batch(cases, study.quiet))
        make_folder(out, plot)
        done: dict = {}
        for attempt in batch.attempts(call):
            batch.run("Extracting", partial(save, attempt), done)
    batch.finish()
