"""The names of statuses. Pure.

Jira shows a status in the account's language, while a search takes its original name or its id. A workflow may use
either name.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from lorenz.model.issue import state_key
from lorenz.model.json_values import first_text


class Statuses:
    def __init__(self, workflow_states: Iterable[str] = (), records: Sequence[Any] = ()) -> None:
        """Each record has an `id`, a `name` as it is shown, and the `untranslatedName` if that is known."""
        self._in_workflow, self._records = set(map(state_key, workflow_states)), records
        self._originals = {
            record["name"]: record["untranslatedName"] for record in records if self._is_in_workflow(_original(record))
        }

    def name(self, status: Any) -> str | None:
        """The one that the workflow uses, or else the one that is shown. Some MCP servers give a status as a string."""
        shown = status if isinstance(status, str) else first_text(status, "name")
        if not shown or self._is_in_workflow(shown):
            return shown
        return _original(status) if self._is_in_workflow(_original(status)) else self._originals.get(shown, shown)

    def search_values(self, name: str) -> list[str | int]:
        """What stands for it in JQL. A name that no status has is left for Jira to judge."""
        found = [record for record in self._records if is_named(record, name)]
        if all(state_key(_original(record)) == state_key(name) for record in found):
            return [name]
        return list(dict.fromkeys(int(record["id"]) for record in found))

    def _is_in_workflow(self, name: str) -> bool:
        return state_key(name) in self._in_workflow


def is_named(record: Any, name: str) -> bool:
    """Whether a status, an issue type or a resolution has this name."""
    return state_key(name) in (state_key(first_text(record, "name") or ""), state_key(_original(record)))


def _original(record: Any) -> str:
    return first_text(record, "untranslatedName") or ""
