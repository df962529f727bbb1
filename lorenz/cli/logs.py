"""`lorenz logs`: from the daemon or, when none runs, from its files."""

import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from urllib.parse import urlencode

import click
import msgspec

from lorenz.cli.client import ApiError, issue_route
from lorenz.cli.operating import Json, Target, issue_argument, operator_command
from lorenz.cli.options import number_option
from lorenz.cli.styled import Line, echo_lines, event_line
from lorenz.cli.text import echo_json
from lorenz.cli.transcript import Ticker, item_lines
from lorenz.ledger import traces
from lorenz.ledger.events import MAX_EVENTS, read_events
from lorenz.model.traces import trace_path

PAUSE_SECONDS = 0.5
USUAL_LIMIT = 200


@operator_command
@issue_argument(required=False)
@click.option("-f", "--follow", is_flag=True, help="Go on printing, until Ctrl-C. With --json, one object a line.")
@click.option("--events", is_flag=True, help="The issue's events, in place of its transcript.")
@click.option("--full", is_flag=True, help="Don't shorten prompts, tool calls and their output.")
@number_option("--limit", f"How many of the latest entries: {USUAL_LIMIT} by default.", least=1)
def logs(
    target: Target, as_json: bool, issue: str | None, follow: bool, events: bool, full: bool, limit: int | None
) -> None:
    """Show the event log or, with ISSUE, what its agents said and did. It needs no running daemon."""
    limit = limit or USUAL_LIMIT
    render: Callable[[list[Json]], Iterable[Line]]
    if issue and not events:
        source: Transcript | Events = Transcript(target, issue)
        render = Ticker(full).news if follow else lambda items: (line for it in items for line in item_lines(it, full))
    else:
        source, render = Events(target, issue), lambda entries: map(event_line, entries)
    entries = source.latest(limit)
    if as_json and not follow:
        echo_json({source.name: entries})
        return
    if not entries and not follow:
        click.echo(f"Nothing is on record. `{f'lorenz why {issue}' if issue else 'lorenz why'}` says more.", err=True)
    while True:
        echo_lines(([(json.dumps(entry), "")] for entry in entries) if as_json else render(entries))
        if not follow:
            return
        time.sleep(PAUSE_SECONDS)
        entries = []
        with suppress(ApiError):  # The daemon is restarting.
            entries = source.news()


class Events:
    name = "events"

    def __init__(self, target: Target, issue: str | None) -> None:
        self._target, self._issue, self._after = target, issue, 0

    def latest(self, limit: int) -> list[Json]:
        if limit > MAX_EVENTS:
            raise click.ClickException(f"--limit must be at most {MAX_EVENTS} for events. The log file has them all.")
        return self._read(limit, None)

    def news(self) -> list[Json]:
        return self._read(MAX_EVENTS, self._after)

    def _read(self, limit: int, after: int | None) -> list[Json]:
        if client := self._target.client():
            query = _query(issue=self._issue, limit=limit, after=after)
            events: list[Json] = client.get(f"/api/v1/events?{query}")["events"]
        else:
            records = self._target.records
            issue_id = records.issue_id(self._issue) if self._issue else None
            events = [event.as_json() for event in read_events(records.ledger, limit, issue_id, after)]
        if events:
            self._after = events[-1]["number"]
        return events


class Transcript:
    name = "items"

    def __init__(self, target: Target, issue: str) -> None:
        self._target, self._issue, self._end = target, issue, 0

    def latest(self, limit: int) -> list[Json]:
        page = self._page(limit=limit)
        items: list[Json] = page["items"]
        self._end = page["end"]
        while page["before"] is not None and len(items) < limit:
            page = self._page(limit=limit - len(items), before=page["before"])
            items = page["items"] + items
        return items

    def news(self) -> list[Json]:
        page = self._page(after=self._end)
        self._end = page["end"]
        return list(page["items"])

    def _page(self, limit: int = USUAL_LIMIT, before: int | None = None, after: int | None = None) -> Json:
        if client := self._target.client():
            query = _query(limit=limit, before=before, after=after)
            return client.get(f"{issue_route(self._issue, 'timeline')}?{query}")
        records = self._target.records
        path = trace_path(records.trace_dir, records.issue_id(self._issue))
        page = traces.last_page(path, before, limit) if after is None else traces.follow(path, after)
        return msgspec.structs.asdict(page) | {"items": [_as_served(item) for item in page.items]}


def _as_served(item: traces.Item) -> Json:
    shown: Json = msgspec.to_builtins(item)
    return shown | {"edits": [{"path": it.path, "patch": it.patch()} for it in item.edits]} if item.edits else shown


def _query(**values: object) -> str:
    return urlencode({name: value for name, value in values.items() if value is not None})
