"""What can be wrong with a workflow, and where."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Literal, NamedTuple

Stage = Literal["load", "flags", "dispatch"]


class Problem(NamedTuple):
    message: str
    line: int | None = None
    fix: str | None = None
    stage: Stage = "load"

    def describe(self, path: Path | str) -> str:
        """One line. The message leads, because scripts match its prefix."""
        location = f"{path}:{self.line}" if self.line else str(path)
        # A flag with no line came from the command line or the environment, and the file is not to blame.
        needs_location = self.line or (self.stage != "flags" and location not in self.message)
        text = f"{self.message} ({location})" if needs_location else self.message
        return f"{text}. {self.fix}" if self.fix else text


class WorkflowError(Exception):
    def __init__(self, path: Path | str, problems: Sequence[Problem]) -> None:
        super().__init__(path, problems)
        self.path = Path(path)
        self.problems = tuple(problems)

    def __str__(self) -> str:
        lines = [problem.describe(self.path) for problem in self.problems if problem.stage != "flags"]
        flags = [f"  - {problem.describe(self.path)}" for problem in self.problems if problem.stage == "flags"]
        return "\n".join([*lines, f"lorenz flags: {len(flags)} problem(s):", *flags] if flags else lines)


class TemplateError(Exception):
    """A prompt or hook could not be parsed or rendered. `line` counts within the template."""

    def __init__(self, message: str, line: int | None = None, fix: str | None = None) -> None:
        super().__init__(f"{message}. {fix}" if fix else message)
        self.problem = Problem(message, line, fix)


def nearest(name: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(name[:100].lower(), list(known), n=1, cutoff=0.7)), None)


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    return f"Did you mean {near}?" if (near := nearest(name, known)) else None
