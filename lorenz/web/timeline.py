"""An issue's trace, a page at a time."""

import asyncio
from pathlib import Path

import msgspec

from lorenz.ledger.events import find_issue_id
from lorenz.ledger.traces import Item, follow, last_page
from lorenz.ledger.traces.pages import PAGE_ITEMS
from lorenz.model.traces import trace_path
from lorenz.web.handler import Handler, Refusal
from lorenz.web.markdown import markdown_tree
from lorenz.web.operator_base import OperatorRoute
from lorenz.web.shapes import Json

MAX_ITEMS = 1000
PROSE = ("turn", "message", "thought", "steering")


class Timeline(OperatorRoute):
    async def get(self, name: str) -> None:
        folder = self.context.boot.workflow.server.trace_dir
        issue_id = name if trace_path(folder, name).exists() else await self._resolve(name)
        self.reply({"issue_id": issue_id, **await timeline_page(self, trace_path(folder, issue_id))})

    async def _resolve(self, name: str) -> str:
        if self.number("after") is None:
            return await self.issue_id(name)
        # A follower asks every second, which must not cost the tracker a request.
        if known := (await self.find(name)).issue:
            return known.id
        recorded = await self.from_ledger(find_issue_id, name)
        return recorded or name


async def timeline_page(request: Handler, path: Path) -> Json:
    after, before = request.number("after"), request.number("before")
    limit = min(request.number("limit") or PAGE_ITEMS, MAX_ITEMS)
    run = request.get_query_argument("run", "") or None
    markdown = request.get_query_argument("markdown", "") == "true"

    def read() -> Json:
        page = last_page(path, before, limit, run) if after is None else follow(path, after, run)
        return msgspec.structs.asdict(page) | {"items": [_shown(item, markdown) for item in page.items]}

    try:
        return await asyncio.to_thread(read)
    except OSError as error:
        raise Refusal(503, "trace_unavailable", f"{path} can't be read: {error.strerror}") from None


def _shown(item: Item, markdown: bool) -> Json:
    shown: Json = msgspec.to_builtins(item)
    if item.edits:
        shown["edits"] = [{"path": edit.path, "patch": edit.patch()} for edit in item.edits]
    if markdown and item.kind in PROSE:
        shown["markdown"] = markdown_tree(item.text)
    return shown
