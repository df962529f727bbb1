"""The view's text, other than its table.

It is all built as `Text` from strings without control characters, so nothing is read as markup or as an escape.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.style import Style
from rich.text import Text

from lorenz.cli.styled import event_line
from lorenz.cli.text import Line, cell, harmless, span
from lorenz.cli.top import report
from lorenz.cli.top.view import SAMPLES, LaneTitle, Row, TokenMeter, TopView
from lorenz.model.runs import REVIEWER, Event
from lorenz.model.snapshot import Snapshot
from lorenz.model.time import iso

BARS = "▁▂▃▄▅▆▇█"
KIND_COLOURS = {
    "ask": "magenta",
    "review": "magenta",
    "park": "red",
    "broken": "red",
    "held": "red",
    "run": "green",
    "check": "green",
    "land": "green",
    "rsv": "cyan",
    "retry": "yellow",
    "block": "yellow",
}
MORE = "… (enter)"
PREVIEW_CHARACTERS = 2000
GAP = "  "


def text_of(lines: Iterable[Line]) -> Text:
    return Text("\n").join(Text.assemble(*((harmless(text), style) for text, style in line)) for line in lines)


def header(view: TopView, rows: Sequence[Row], meter: TokenMeter, address: str, link: str | None, width: int) -> Text:
    snapshot, usage, poll = view.snapshot, view.snapshot.usage, view.snapshot.poll
    uptime = span(max(0, snapshot.at // 1000 - int(view.started_at.timestamp())))
    due = f"next poll {span(max(0, poll.next_poll_at - snapshot.at) // 1000)}" if poll.next_poll_at else "polling"
    title = text_of([[("LORENZ", "bold"), (f" · {snapshot.tracker}/{snapshot.agent_kind}", ""), (GAP, "")]])
    title.append(f"up {uptime}{GAP}{due}{GAP}", "dim")
    if link:
        title.append(address, Style(color="cyan", link=link))
    issues = issues_by_lane(rows)
    active = (len(snapshot.running), f"of {snapshot.max_concurrent_agents} active", "green")
    shares = (
        (view.landed, "landed", "blue"),
        (view.closed, "closed", "bright_blue"),
        (issues["Needs you"], "for you", "magenta"),
        (issues["Merge queue"] + issues["Merging"], "landing", "cyan"),
        active,
        (issues["Retrying"], "retrying", "yellow"),
        (issues["Waiting"], "waiting", "bright_black"),
    )
    worth_saying = [share for share in shares if share[0] or share == active]
    counts = _flowed((Text.assemble(("■ ", colour), f"{count} {name}") for count, name, colour in worth_saying), width)
    bar = _bar([(count, colour) for count, _, colour in shares], min(40, width - counts.cell_len - 2))
    length = max(0, min(SAMPLES - 1, (width - 66) // 2))
    tokens = Text.assemble(
        ("tokens ", "dim"),
        f"{short(meter.rate())}/s ",
        (sparkline(meter.increases(), length), "cyan"),
        (f"{GAP}total ", "dim"),
        f"{short(usage.total_tokens)} ",
        (sparkline([total - min(meter.totals()) for total in meter.totals()], length), "cyan"),
        (f"{GAP}in {short(usage.input_tokens)}{GAP}out {short(usage.output_tokens)}", "dim"),
        "" if usage.cost_usd is None else f"{GAP}${usage.cost_usd:,.2f}",
    )
    board = [text_of([[("board ", "dim"), (cell(snapshot.board_url), "cyan")]])] if snapshot.board_url else []
    return Text("\n").join([title, *board, bar + counts, tokens])


def alerts(snapshot: Snapshot | None, trouble: str | None) -> list[Line]:
    found = {"No contact, trying again": (trouble, "red")}
    if snapshot:
        found |= {
            "Stopping": ("no new run starts" if snapshot.stopping else None, "yellow"),
            "Paused": ("no new run starts until you press p" if snapshot.paused else None, "yellow"),
            "Poll failed": (snapshot.poll.last_error, "red"),
            "Forge can't be read": (snapshot.forge_error, "red"),
            "Workflow not reloaded": (snapshot.reload_error, "red"),
            "Storage": (snapshot.storage_error, "red"),
            **{f"{hold.name} on hold": (hold.reason, "yellow") for hold in snapshot.holds},
        }
    return [[(f"{name}: {cell(text)}", colour)] for name, (text, colour) in found.items() if text]


def issues_by_lane(rows: Sequence[Row]) -> Counter[LaneTitle]:
    return Counter({row.issue.id: row.lane_title for row in rows}.values())


def preview(row: Row, console: Console, width: int, height: int) -> Text:
    """As much of the row's report as fits. Each entry gets a line before any gets a second."""
    wrapped = [_run_on(line).wrap(console, width) for line in report.lines(row)[:height]]
    shown, spare = [], height - len(wrapped)
    for lines in wrapped:
        kept = [*lines][: 1 + spare]
        spare -= len(kept) - 1
        if len(kept) < len(lines):
            kept[-1].truncate(max(1, width - len(MORE)))
            kept[-1].append(MORE, "dim")
        shown += kept
    return Text("\n").join(shown)


def _run_on(line: Line) -> Text:
    """On one line, and no longer than a preview could show."""
    return Text.assemble(*((re.sub(r"\s+", " ", harmless(text[:PREVIEW_CHARACTERS])), style) for text, style in line))


def title(row: Row) -> Line:
    kind = (f"{row.kind}{GAP}", KIND_COLOURS.get(row.kind, "dim"))
    issue = row.issue
    return [kind, (cell(row.name), "bold"), (f"{GAP}{cell(issue.title)[:200]}{GAP}", ""), (cell(issue.state), "dim")]


def facts(row: Row, now: int) -> Text:
    known: dict[str, object] = {"attempt": row.attempt or None, "host": row.host or None}
    where: dict[str, object] = {"url": row.issue.url}
    if run := row.run:
        progress = run.progress
        known = {"run": run.id, "agent": run.agent_kind, "role": "reviewer" if row.slot == REVIEWER else None, **known}
        known |= {"age/turn": age(row, now), "tools": progress.tool_call_count}
        known |= {"tokens": short(progress.usage.total_tokens)}
        where |= {"pid": progress.executor_pid, "session": progress.session_id, "workspace": progress.workspace_path}
    lines = [title(row)]
    for fields in (known, where):
        pairs = [((f"{name} ", "dim"), (cell(value) + GAP, "")) for name, value in fields.items() if value is not None]
        lines.append([part for pair in pairs for part in pair])
    if row.kind == "gone":
        lines.append([(row.activity, "yellow")])
    return text_of(filter(None, lines))


def events(recent: Iterable[Event]) -> Text:
    """They come newest first."""
    entries = [{"at": iso(event.at), "event": event.type, "message": cell(event.message)} for event in recent]
    return text_of(map(event_line, reversed(entries)))


def hints(pairs: Iterable[tuple[str, str]], width: int = 70) -> Text:
    return _flowed((Text.assemble((key, "bold"), (f" {what}", "dim")) for key, what in pairs), width)


def _flowed(items: Iterable[Text], width: int) -> Text:
    """A line breaks only between two items."""
    lines = [Text()]
    for item in items:
        if lines[-1].cell_len + len(GAP) + item.cell_len > width:
            lines.append(item)
        else:
            lines[-1] = Text(GAP).join(filter(None, (lines[-1], item)))
    return Text("\n").join(lines)


def short(number: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.1f}{unit}"
    return f"{number:.0f}"


def sparkline(values: Sequence[int], length: int) -> str:
    shown = [*[0] * length, *values][len(values) :]
    top = max([1, *shown])
    return "".join(BARS[-(-value * (len(BARS) - 1) // top)] for value in shown)


def _bar(shares: Sequence[tuple[int, str]], width: int) -> Text:
    if width < 2 * len(shares):
        return Text()
    total, spare = sum(count for count, _ in shares), width - sum(count > 0 for count, _ in shares)
    lengths: Counter[str] = Counter({colour: count and 1 + count * spare // total for count, colour in shares})
    lengths[lengths.most_common(1)[0][0] if total else "bright_black"] += width - lengths.total()
    return Text.assemble(*(("━" * length, colour) for colour, length in lengths.items()), GAP)


def age(row: Row, now: int) -> str:
    if row.at is None:
        return ""
    if row.kind == "retry":
        return f"in {span((row.at - now) // 1000)}" if row.at > now else "due"
    return span(max(0, now - row.at) // 1000) + (f"/{row.run.progress.turns_started}" if row.run else "")
