"""The options that a workflow gives a plug-in, and the plug-in's verdict on them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from lorenz.sdk import OptionError
from lorenz.workflow.plugins import PluginError
from lorenz.workflow.reader import Section, snake_case, spelling

T = TypeVar("T")


class Options:
    """Each is under the plug-in's own name for it. Of `sections`, the later wins."""

    def __init__(self, sections: Sequence[Section], known: Iterable[str]) -> None:
        names = {spelling(name): name for name in known}
        self.section = sections[-1]
        self.values: dict[str, Any] = {}
        self._lines: dict[str, int] = {}
        for section in sections:
            self._lines |= section.lines
            # The snake_case spelling goes last, and so wins over any other.
            for typed in sorted(section.options, key=lambda typed: typed == snake_case(typed)):
                name, value = names.get(spelling(typed), snake_case(typed)), section.options[typed]
                # An allow-list whose items are all commented out is empty, not absent, which would admit everyone.
                if value is not None or name == "users":
                    self.values[name], self._lines[name] = [] if value is None else value, section.lines[typed]
        self.unknown = [name for name in self.values if name not in names.values()]

    @property
    def known(self) -> dict[str, Any]:
        return {name: value for name, value in self.values.items() if name not in self.unknown}

    def line(self, key: str) -> int | None:
        return self._lines.get(key, self.section.line())

    def configured(
        self, configure: Callable[[], dict[str, Any]], prefix: str = "", fix: str | None = None
    ) -> dict[str, Any] | None:
        """None if the plug-in objects, which is then reported."""
        try:
            return configure()
        except Exception as failure:  # A plug-in's bug must cost a reload, not the daemon.
            for error in failure.exceptions if isinstance(failure, ExceptionGroup) else [failure]:
                if isinstance(error, OptionError):
                    self.section.report.error(f"{prefix}{error}", self.line(error.key), fix, "dispatch")
                else:
                    message, blame = f"{prefix}checking the options failed: {error!r}", "Tell the plug-in's author."
                    self.section.report.error(message, self.section.line(), blame, "dispatch")
            return None


def find_plugin(find: Callable[[str], T], name: str, section: Section, key: str, prefix: str = "") -> T | None:
    """None if it cannot be used, which is then reported at the key that names it."""
    try:
        return find(name)
    except PluginError as error:
        section.report.error(f"{prefix}{error}", section.line(key), error.fix, "dispatch")
        return None
