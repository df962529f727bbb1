"""Messages for a plug-in's own bugs, which tell its author where to look."""

import sys
import traceback
from typing import TypeVar

T = TypeVar("T")


class WrongResult(Exception):
    """A plug-in's method returned something that `lorenz.sdk` does not allow."""

    def __init__(self, method: str, fault: str) -> None:
        super().__init__(f"`{method}` returned {fault}. Correct the plug-in; see help(lorenz.sdk)")


def require_instance(result: object, expected: type[T], method: str) -> T:
    if not isinstance(result, expected):
        found = "None" if result is None else f"a value of type {type(result).__name__}"
        raise WrongResult(method, f"{found}, but must return {expected.__name__}")
    return result


def describe_bug(error: BaseException) -> str:
    """An exception that was not worded for users, with the last line of the plug-in's code that it passed through."""
    if isinstance(error, WrongResult):
        return str(error)
    frames = [
        (frame.f_globals.get("__name__", "").partition(".")[0], f"{frame.f_code.co_filename}, line {line}")
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    # The first package that is neither Lorenz nor Python's own is the plug-in. Any after it are its libraries.
    plugin = next((package for package, _ in frames if package not in {"lorenz", *sys.stdlib_module_names}), None)
    places = [place for package, place in frames if package == plugin]
    return f"{type(error).__name__}: {error}" + (f" (in {places[-1]})" if places else "")
