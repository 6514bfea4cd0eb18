"""`gputex evaluate`."""

from typing import Annotated

from gputex.cli import common
from gputex.cli.common import say, shown
from gputex.cli.train import LabelImages, ModelFile, Source, load_model, naming_files


def evaluate(
    model_file: ModelFile,
    source: Source,
    labels: LabelImages = None,
    json: Annotated[common.File, shown("FILE", "Also write the figures as JSON.")] = None,
    plot: Annotated[common.File, shown("FILE", "Also draw them, as PNG, SVG or PDF.")] = None,
    backend: common.Backend = "auto",
    overwrite: common.Overwrite = False,
    quiet: common.Quiet = False,
) -> None:
    """Judge a model on labelled examples, which it should not have been trained on."""
    from gputex.classify.examples import find_examples
    from gputex.io.atomic import PICTURES, check_writable, write
    from gputex.io.protection import protect_inputs

    if json is not None:
        check_writable(json, overwrite)
    if plot is not None:
        check_writable(plot, overwrite, PICTURES)
    model = load_model(model_file, backend)
    examples = find_examples(source, labels)
    protect_inputs([json, plot], [model_file, source, *examples.paths()])
    with naming_files(model, examples), common.progress_bar("Evaluating", quiet):
        result = examples.judge(model)
    say(result)
    if familiar := model.features_.count_familiar(examples.images):
        say(f"The figures flatter: it was trained on {familiar} of these {len(examples.images)} inputs.")
    if json is not None:
        write(json, overwrite, lambda draft: draft.write_text(result.to_json() + "\n"))
    if plot is not None:
        write(plot, overwrite, result.plot().savefig)
