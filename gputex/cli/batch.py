"""The one loop over cases, of which some may be bad."""

import gc
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

import typer

from gputex.cli.common import USER_ERRORS, Progress, cause_of, note, progress_bar
from gputex.cli.hearing import hearing
from gputex.cli.workers import Outcomes, Work, one_by_one
from gputex.core.types import ValueRange
from gputex.engine.call import Call
from gputex.io import Case
from gputex.pixels.levels import MaybeQuantisedError, check_ranges

Spread = Callable[[Work, list[Case], Progress], Outcomes]


class Batch:
    """Keeps the cause for each case that has failed. A lone case's error ends the command as it is."""

    def __init__(self, cases: list[Case], quiet: bool, spread: Spread = one_by_one) -> None:
        self.cases, self._quiet, self._spread = cases, quiet, spread
        self.failures: dict[Case, str] = {}
        self._dark: list[Case] = []  # failed, unless other cases show that they are merely dark

    def run(self, title: str, work: Work, results: dict | None = None) -> dict:
        """Adds to `results` what `work(case, progress)` gives for each case that is not there, nor failed."""
        results, count = {} if results is None else results, len(self.cases)
        todo = [case for case in self.cases if case not in results and case not in self.failures]

        def progress(done: float, total: float) -> None:
            bar(*((done, total) if count == 1 else (finished + done / total, len(todo))))

        finished = 0
        with (
            progress_bar(title, self._quiet, "frames" if count == 1 else "inputs") as bar,
            closing(self._spread(work, todo, progress)) as outcomes,
            ExitStack() as cleanup,
        ):
            for case, outcome in outcomes:
                try:
                    result = self._naming_warnings(case, outcome)
                except Exception as error:
                    if count == 1 or isinstance(error, BrokenPipeError):
                        raise
                    self._fail(case, error)
                else:
                    results[case] = result
                if not finished:  # the libraries are loaded now, and need not be searched for garbage
                    gc.freeze()
                    cleanup.callback(gc.unfreeze)
                bar(finished := finished + 1, len(todo))
        return results

    def _naming_warnings(self, case: Case, outcome: Callable[[], object]) -> object:
        if len(self.cases) == 1:
            return outcome()
        try:
            with hearing() as heard:
                return outcome()
        finally:
            for text in heard:
                warnings.warn(f"{case}: {text}", stacklevel=1)

    def _fail(self, case: Case, error: Exception) -> None:
        self.failures[case] = cause_of(error)
        if isinstance(error, MaybeQuantisedError):
            return self._dark.append(case)
        if not isinstance(error, USER_ERRORS):
            note("".join(traceback.format_exception(error)).rstrip())
            self.failures[case] = f"a fault in gputex ({type(error).__name__}: {cause_of(error)})"
        note(f"Error: {case}: {self.failures[case]}")

    def attempts(self, call: Call) -> Iterator[Call]:
        """The call to run, and then one for dark uint8 cases, which are ordinary if any other case is."""
        yield call
        if self._dark and len(self.failures) < len(self.cases):
            while self._dark:
                del self.failures[self._dark.pop()]
            yield with_range(call, (0.0, 255.0))

    def finish(self) -> None:
        for case in self._dark:
            note(f"Error: {case}: {self.failures[case]}")
        if self.failures:
            note(f"{len(self.failures)} of {len(self.cases)} inputs failed.")
            raise typer.Exit(1)


def with_range(call: Call, value_range: ValueRange) -> Call:
    return replace(call, rule=replace(call.rule, value_range=check_ranges(value_range)))
