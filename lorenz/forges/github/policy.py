"""Who may write to the repository, and which checks a branch requires. Each answer is kept for a short while."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from lorenz.forges.github.api import ForgeApi
from lorenz.model.json_values import Json, dig
from lorenz.remote.errors import RemoteError
from lorenz.remote.github import PAGE_SIZE
from lorenz.remote.http import segment
from lorenz.remote.recent import Recent

KEEP_SECONDS = 300
T = TypeVar("T")


class Remembered(Generic[T]):
    """Caches, for a short while, what a function returns for each name."""

    def __init__(self, ask: Callable[[str], T]) -> None:
        self._ask = ask
        self._answers = Recent[tuple[float, T]](5000)

    def __call__(self, name: str) -> T:
        known = self._answers.get(name)
        return known[1] if known and time.monotonic() - known[0] < KEEP_SECONDS else self.afresh(name)

    def afresh(self, name: str) -> T:
        answer = self._ask(name)
        self._answers.keep(name, (time.monotonic(), answer))
        return answer


def required_checks(api: ForgeApi, branch: str) -> frozenset[str]:
    """Rulesets and classic protection apply together, and neither's route shows the other's rules."""
    names = {
        check["context"]
        for rule in _rules(api, branch)
        if rule["type"] == "required_status_checks"
        for check in rule["parameters"]["required_status_checks"]
    }
    # The protection's own route is for admins, but the branch has a summary. A stack's base may be gone or renamed.
    reply = api.get(f"branches/{segment(branch)}", accept=(301, 404))
    classic = dig(reply.data["protection"], "required_status_checks") if reply.status == 200 else None
    if classic and classic.get("enforcement_level") != "off":
        names.update(classic["contexts"], (check["context"] for check in classic.get("checks", ())))
    return frozenset(names)


def _rules(api: ForgeApi, branch: str) -> list[Json]:
    path = f"rules/branches/{segment(branch)}"
    try:
        first_page = api.get(path, accept=(404,), per_page=PAGE_SIZE)
    except RemoteError as error:
        if error.status == 403 and "upgrade to github" in error.body.lower():
            return []  # A private repository on the free plan can have no rules.
        raise
    if first_page.status == 404:
        return []  # An Enterprise Server that has no rulesets.
    is_whole = isinstance(first_page.data, list) and len(first_page.data) < PAGE_SIZE and not first_page.links
    return first_page.data if is_whole else api.get_all(path)
