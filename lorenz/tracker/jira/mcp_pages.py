"""Reads a whole list from an MCP server's tool, whichever way it pages, and also where its paging is broken."""

from collections.abc import Callable, Sequence
from typing import Any

from lorenz.model.json_values import Json, dig, first_text, first_value
from lorenz.remote.errors import excerpt
from lorenz.remote.paging import Page
from lorenz.sdk import TrackerError
from lorenz.tracker.jira import jql

PAGE_SIZE = 50


class Pager:
    """`fetch` is for `all_pages`. It goes on by token, or by offset, or with a search that leaves out what it has."""

    def __init__(
        self, tool: str, call: Callable[..., Any], takes: Callable[[str], object], paths: Sequence[str], **values: Any
    ) -> None:
        """`takes` says whether the tool has an argument. `paths` are where its output may have the list."""
        self._tool, self._call, self._takes, self._paths, self._values = tool, call, takes, paths, values
        self._seen: dict[str, Any] = {}
        self._next: Json = {}  # The arguments that ask for the next page.
        self._count = 0  # Of the items that the present query has given.

    def fetch(self, _: str | None) -> Page:
        output = self._call(**self._values | self._next, limit=PAGE_SIZE)
        if (items := list_in(output, self._paths)) is None:
            raise TrackerError(f"jira-mcp error: {self._tool} returned no list: {excerpt(str(output))}")
        self._count += len(items)
        new = {name: item for item in items if (name := first_text(item, "id", "key") or repr(item)) not in self._seen}
        self._seen |= new
        token = first_value(output, "nextPageToken", "next_page_token", "issues.pageInfo.endCursor")
        has_more = self._has_more(output, token, len(items))
        if has_more is False or (has_more is None and not new):
            return Page([*new.values()], False)
        # Atlassian's server drops issues from a page, and its token then leads past them.
        is_whole_page = not first_value(output, "issues.remainingCount", "remainingCount")
        can_page = is_whole_page and "jql" not in self._next
        if can_page and token is not None and self._takes("page"):
            self._next = {"page": token}
            return Page([*new.values()], True, token)
        pages_by_offset = self._takes("offset") and (has_more or not self._takes("page"))
        if can_page and new and pages_by_offset:
            self._next = {"offset": self._count}
        elif new and "jql" in self._values:
            self._next, self._count = {"jql": jql.without(self._values["jql"], [*self._seen])}, 0
        elif has_more:
            raise TrackerError(
                f"jira_pagination_malformed_cursor: {self._tool} gave {len(self._seen)} items and no way to the rest. "
                "Narrow the tracker's scope, or use a tool that pages."
            )
        else:
            return Page([*new.values()], False)
        return Page([*new.values()], True, str(len(self._seen)))

    def _has_more(self, output: Any, token: Any, size: int) -> bool | None:
        """None: the output does not show it. A count that says more is believed over a flag that says no more."""
        total = first_value(output, "total", "issues.totalCount", "totalCount")
        has_total = isinstance(total, int) and total >= 0
        is_last = dig(output, "isLast")
        if (has_next := dig(output, "issues", "pageInfo", "hasNextPage")) is not None:
            is_last = not has_next
        if first_value(output, "issues.remainingCount", "remainingCount") or (has_total and self._count < total):
            return True
        if is_last is not None:
            return not is_last
        if token is not None:
            return True
        # Some servers count only the page in their total, or never give the token that they take.
        is_full = size >= PAGE_SIZE and (not has_total or total == size)
        return None if is_full or not (has_total or self._takes("page")) else False


def list_in(output: Any, paths: Sequence[str]) -> list[Any] | None:
    return next(
        (found for found in (output, *(first_value(output, path) for path in paths)) if isinstance(found, list)), None
    )
