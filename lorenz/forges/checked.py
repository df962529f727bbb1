"""Checks what a forge returns, since a plug-in's wrong value would otherwise fail far from its cause, or not at all."""

import re
from collections.abc import Sequence
from typing import TypeVar

import msgspec

from lorenz.model.plugin_bugs import WrongResult, require_instance
from lorenz.sdk import Finding, Forge, ForgeCheck, ForgeSettings, GitAccess, MergeMethod, PullRequest
from lorenz.workflow.plugins import forge_provider

T = TypeVar("T")
_COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_EARLIEST_MS = 10**11  # As milliseconds this is in 1973, and as seconds it is three thousand years away.


class CheckedForge(Forge):
    """The forge that the settings name. Its methods raise WrongResult for a result that the SDK does not allow."""

    def __init__(self, settings: ForgeSettings) -> None:
        super().__init__(settings)
        forge = forge_provider(settings.provider).connect(settings)
        self._forge = require_instance(forge, Forge, "connect")  # type: ignore[type-abstract]

    def git_access(self) -> GitAccess:
        return _typed(self._forge.git_access(), GitAccess, "git_access")

    def find(self, branch: str) -> int | None:
        number = self._forge.find(branch)
        return None if number is None else _number(number, "find")

    def targeting(self, branch: str) -> Sequence[int]:
        return _typed(self._forge.targeting(branch), list[int], "targeting")

    def open(self, branch: str, base: str, title: str, body: str) -> int:
        return _number(self._forge.open(branch, base, title, body), "open")

    def read(self, number: int) -> PullRequest:
        return _plausible(_typed(self._forge.read(number), PullRequest, "read"), "read")

    def poll(self, numbers: Sequence[int]) -> Sequence[PullRequest]:
        if type(self._forge).poll is Forge.poll:  # A fault is then one of `read`, and is reported as that.
            return super().poll(numbers)
        return [_plausible(pull, "poll") for pull in _typed(self._forge.poll(numbers), list[PullRequest], "poll")]

    def log(self, check: ForgeCheck) -> str | None:
        log = self._forge.log(check)
        return None if log is None else require_instance(log, str, "log")

    def comment(self, number: int, markdown: str, thread: str | None = None) -> None:
        self._forge.comment(number, markdown, thread)

    def retarget(self, number: int, base: str) -> None:
        self._forge.retarget(number, base)

    def merge(self, pull: PullRequest, method: MergeMethod, title: str, body: str) -> None:
        self._forge.merge(pull, method, title, body)

    def has_queue(self, number: int) -> bool:
        return self._forge.has_queue(number)

    def check(self, base: str | None) -> Sequence[Finding]:
        return _typed(self._forge.check(base), list[Finding], "check")


def _typed(result: object, expected: type[T], method: str) -> T:
    """Constructors check no types, and the Coordinator would drop an answer that has a wrong one in any field."""
    try:
        plain = msgspec.to_builtins(result, builtin_types=[bytes])
        msgspec.json.encode(plain)  # It refuses text that could not be sent.
        return msgspec.convert(plain, expected)
    except (TypeError, ValueError, msgspec.ValidationError) as error:
        raise WrongResult(method, f"no valid {expected.__name__}: {error}") from None


def _number(result: object, method: str) -> int:
    if (number := require_instance(result, int, method)) < 1:
        raise WrongResult(method, f"{number}, but the numbers of pull requests start at 1")
    return number


def _plausible(pull: PullRequest, method: str) -> PullRequest:
    """With a short commit id no check or review would count, and with a time in seconds no `!land` would."""
    for commit in (pull.head, *(review.commit for review in pull.reviews)):
        if commit and not _COMMIT_ID.fullmatch(commit):
            raise WrongResult(method, f"the commit {commit!r}, but a commit must be given by its full id")
    for comment in pull.comments:
        if 0 < comment.at < _EARLIEST_MS:
            raise WrongResult(method, f"a comment with at={comment.at}, but that must be in milliseconds since 1970")
    return pull
