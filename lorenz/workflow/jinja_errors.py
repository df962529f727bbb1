"""What went wrong in a Jinja prompt, in the template's terms. Its expressions are Python's, and so are their errors."""

import re
import traceback
from collections.abc import Iterable
from typing import Any

import jinja2
from jinja2.exceptions import SecurityError

from lorenz.workflow.allowance import DO_LESS, LimitError
from lorenz.workflow.errors import TemplateError
from lorenz.workflow.variables import Reference

SHOWN_OF_A_LINE = 120
_KINDS = {
    "NoneType": "none",
    "str": "text",
    "int": "a number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list",
    "tuple": "a list",
    "dict": "a map",
}
_TYPE_NAME = re.compile(rf"\b({'|'.join(_KINDS)})\b(?!\()")


class Undefined(jinja2.StrictUndefined):
    """Its error is the bare name."""

    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        name: Any = self._undefined_name
        return "an item of an empty list" if name is None else str(name)


def explain(error: Exception, source: str, references: Iterable[Reference]) -> TemplateError:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<template>"]
    line = lines[-1] if lines else None
    if isinstance(error, jinja2.UndefinedError):
        paths = (each.typed for each in references if each.line == line and each.path[-1] == error.message)
        return TemplateError(f"undefined variable: {next(paths, error.message)}", line)
    if isinstance(error, LimitError):
        return TemplateError(str(error), line, DO_LESS)
    cause, fix = _cause(error)
    excerpt = "".join(source.split("\n")[line - 1 : line]).strip()[:SHOWN_OF_A_LINE] if line else ""
    return TemplateError(f"{cause}, in `{excerpt}`" if excerpt else cause, line, fix)


def _cause(error: Exception) -> tuple[str, str | None]:
    """The cause of an error, and its fix."""
    match error:
        case SecurityError():
            return "it is unsafe for a template to change a value or look inside it", "Make a new value with `set`."
        case ZeroDivisionError():
            return "a number is divided by zero", "Test the divisor with `if` first."
        case OverflowError() | MemoryError():
            return "a number or a range is too large", None
        case RecursionError():
            return "a macro or a loop calls itself without end", None
    subject = next(iter(getattr(error, "__notes__", ())), "an expression")  # A filter notes its name.
    type_names = _TYPE_NAME.findall(str(error)) if isinstance(error, (TypeError, AttributeError)) else []
    kinds = " and ".join(dict.fromkeys(_KINDS[name] for name in type_names))
    if "NoneType" in type_names:
        return f"{subject} cannot work with {kinds}", "Give what may be missing a value, as in `attempt or 0`."
    return f"{subject} cannot work with {kinds or 'its arguments'}", "Check the number and the kinds of its values."
