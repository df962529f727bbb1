"""`lorenz logs`: from the daemon or, when none runs, from its files."""

import json
import time
from collections.abc import Callable, Iterable

import click

from lorenz.cli.client import ApiError, Unreachable
from lorenz.cli.options import number_option
from lorenz.cli.styled import echo_lines, event_line
from lorenz.cli.target import Target, issue_argument, operator_command
from lorenz.cli.text import Line, echo_json
from lorenz.cli.transcript import GrowingItems, item_lines
from lorenz.ledger.events import MAX_EVENTS
from lorenz.model.json_values import Json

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
        ticker = GrowingItems(full)
        source: TranscriptReader | EventReader = TranscriptReader(target, issue, on_replaced=ticker.forget)
        render = ticker.news if follow else lambda items: (line for it in items for line in item_lines(it, full))
    else:
        source, render = EventReader(target, issue), lambda entries: map(event_line, entries)
    entries = source.latest(limit)
    if as_json and not follow:
        echo_json({source.name: entries})
        return
    if not entries and not follow:
        why = f"`lorenz why {issue}` says more." if issue else "`lorenz why` says more."
        events_too = f"No transcript is on record. `lorenz logs {issue} --events` shows a run that failed before one."
        click.echo(f"{events_too if isinstance(source, TranscriptReader) else 'Nothing is on record.'} {why}", err=True)
    last_refusal = None
    while True:
        echo_lines(([(json.dumps(entry), "")] for entry in entries) if as_json else render(entries))
        if not follow:
            return
        time.sleep(PAUSE_SECONDS)
        entries = []
        try:
            entries, last_refusal = source.news(), None
        except Unreachable:
            continue  # The daemon is restarting.
        except ApiError as error:
            if error.message != last_refusal:
                click.echo(f"warning: nothing new can be read, trying again: {error.message}", err=True)
            last_refusal = error.message


class EventReader:
    """Reads the event log's end, and then what is added to it."""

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
        events = self._target.source().events(self._issue, limit, after)
        if events:
            self._after = events[-1]["number"]
        return events


class TranscriptReader:
    """Reads the end of an issue's timeline, and then what is added to it."""

    name = "items"

    def __init__(self, target: Target, issue: str, on_replaced: Callable[[], None]) -> None:
        self._target, self._issue, self._on_replaced = target, issue, on_replaced
        self._end = 0
        self._mark: int | None = None

    def latest(self, limit: int) -> list[Json]:
        page = self._target.source().timeline(self._issue, limit)
        items: list[Json] = page["items"]
        self._end, self._mark = page["end"], page.get("mark")
        while page["before"] is not None and len(items) < limit:
            page = self._target.source().timeline(self._issue, limit - len(items), before=page["before"])
            items = page["items"] + items
        return items

    def news(self) -> list[Json]:
        page = self._target.source().timeline(self._issue, USUAL_LIMIT, after=self._end, mark=self._mark)
        self._end, self._mark = page["end"], page.get("mark")
        if page["reset"]:
            click.echo("The trace was replaced. This is the new one, from its start.", err=True)
            self._on_replaced()
        return list(page["items"])
