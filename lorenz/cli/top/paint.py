"""The view's text. It is all built as `Text` from harmless strings, so nothing is read as markup or as an escape."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.style import Style
from rich.text import Text

from lorenz.cli.styled import event_line
from lorenz.cli.text import Line, cell, harmless, span
from lorenz.cli.top import report
from lorenz.cli.top.view import SAMPLES, Group, Meter, Row, RowKey, TopView
from lorenz.model.runs import REVIEWER, Event
from lorenz.model.snapshot import Snapshot
from lorenz.model.time import iso

BARS = "▁▂▃▄▅▆▇█"
LANE_COLOURS = {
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
GROUP_COLOURS: dict[Group, str] = {
    "Needs you": "magenta",
    "Merge queue": "cyan",
    "Merging": "cyan",
    "Running": "green",
    "Retrying": "yellow",
    "Waiting": "default",
}
MARK, MORE = "✓", "… (enter)"
PREVIEW_CHARACTERS = 2000
COLUMNS = ("#", "LANE", "ID", "TITLE", "STAGE", "AGENT", "HOST", "AGE/TURN", "TOKENS", "RATE", "DETAIL")
DROPPED_IN_ORDER = ("HOST", "RATE", "AGENT", "STAGE", "TOKENS", "AGE/TURN", "TITLE")
ELASTIC = {"TITLE": 18, "DETAIL": 32}  # Their least widths.
WIDEST_COLUMN, GAP = 20, "  "


def text_of(lines: Iterable[Line]) -> Text:
    return Text("\n").join(Text.assemble(*((harmless(text), style) for text, style in line)) for line in lines)


def header(view: TopView, rows: Sequence[Row], meter: Meter, address: str, link: str | None, width: int) -> Text:
    snapshot, usage, poll = view.snapshot, view.snapshot.usage, view.snapshot.poll
    uptime = span(max(0, snapshot.at // 1000 - int(view.started_at.timestamp())))
    due = f"next poll {span(max(0, poll.next_poll_at - snapshot.at) // 1000)}" if poll.next_poll_at else "polling"
    title = text_of([[("LORENZ", "bold"), (f" · {snapshot.tracker}/{snapshot.agent_kind}", ""), (GAP, "")]])
    title.append(f"up {uptime}{GAP}{due}{GAP}", "dim")
    if link:
        title.append(address, Style(color="cyan", link=link))
    issues = _issues_by_group(rows)
    shares = (
        (view.landed, "landed", "blue"),
        (view.closed, "closed", "bright_blue"),
        (issues["Needs you"], "for you", "magenta"),
        (issues["Merge queue"] + issues["Merging"], "landing", "cyan"),
        (len(snapshot.running), f"of {snapshot.max_concurrent_agents} active", "green"),
        (issues["Retrying"], "retrying", "yellow"),
        (issues["Waiting"], "waiting", "bright_black"),
    )
    worth_saying = [(count, name, colour) for count, name, colour in shares if count or name.endswith("active")]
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


def table(
    rows: Sequence[Row],
    selected: int | None,
    marked: Container[RowKey],
    now: int,
    meter: Meter,
    width: int,
    height: int,
) -> Text:
    """The page of rows that holds the selected one, under the headings of their groups."""
    pages = _pages(rows, height - 1)
    if pages[1:]:
        pages = _pages(rows, height - 2)  # A line goes to saying that there are more.
    page = next((each for each in pages if selected in each), pages[0])
    cells = {index: _cells(rows[index], index + 1, rows[index].key in marked, now, meter) for index in page}
    widths, issues = _widths([*cells.values()], width), _issues_by_group(rows)
    lines = [_fitted({name: name for name in widths}, widths, dict.fromkeys(widths, "dim"))]
    for index in page:
        row = rows[index]
        if index == page[0] or row.group != rows[index - 1].group:
            lines.append(Text(f"{row.group} ({issues[row.group]})", f"bold {GROUP_COLOURS[row.group]}"))
        number_style = "bold green" if row.key in marked else "dim"
        styles = {"#": number_style, "LANE": LANE_COLOURS.get(row.lane, "dim"), "ID": "bold"}
        lines.append(_fitted(cells[index], widths, {} if index == selected else styles))
        if index == selected:
            lines[-1].stylize("reverse")
    if pages[1:]:
        lines.append(Text(f"{page[0] + 1}-{page[-1] + 1} of {len(rows)}", "dim"))
    return Text("\n").join(lines)


def _pages(rows: Sequence[Row], room: int) -> list[list[int]]:
    """The rows' indexes. A heading takes a line, at the top of a page and where a group begins."""
    pages: list[list[int]] = []
    free = 0
    for index, row in enumerate(rows):
        needed = 2 if index and row.group != rows[index - 1].group else 1
        if needed > free:
            pages.append([])
            free, needed = room, 2
        pages[-1].append(index)
        free -= needed
    return pages


def _issues_by_group(rows: Sequence[Row]) -> Counter[Group]:
    return Counter({row.issue.id: row.group for row in rows}.values())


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
    lane = (f"{row.lane}{GAP}", LANE_COLOURS.get(row.lane, "dim"))
    issue = row.issue
    return [lane, (cell(row.name), "bold"), (f"{GAP}{cell(issue.title)[:200]}{GAP}", ""), (cell(issue.state), "dim")]


def facts(row: Row, now: int) -> Text:
    known: dict[str, object] = {"attempt": row.attempt or None, "host": row.host or None}
    where: dict[str, object] = {"url": row.issue.url}
    if run := row.run:
        progress = run.progress
        known = {"run": run.id, "agent": run.agent_kind, "role": "reviewer" if row.slot == REVIEWER else None, **known}
        known |= {"age/turn": _age(row, now), "tools": progress.tool_call_count}
        known |= {"tokens": short(progress.usage.total_tokens)}
        where |= {"pid": progress.executor_pid, "session": progress.session_id, "workspace": progress.workspace_path}
    lines = [title(row)]
    for group in (known, where):
        pairs = [((f"{name} ", "dim"), (cell(value) + GAP, "")) for name, value in group.items() if value is not None]
        lines.append([part for pair in pairs for part in pair])
    if row.lane == "gone":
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


def _age(row: Row, now: int) -> str:
    if row.at is None:
        return ""
    if row.lane == "retry":
        return f"in {span((row.at - now) // 1000)}" if row.at > now else "due"
    return span(max(0, now - row.at) // 1000) + (f"/{row.run.progress.turns_started}" if row.run else "")


def _cells(row: Row, number: int, is_marked: bool, now: int, meter: Meter) -> dict[str, str]:
    run, issue = row.run, row.issue
    agent = run.agent_kind if run else row.offer and row.offer.agent_kind
    detail = ", ".join(text for text, _ in report.standing(row)) if row.lane == "review" and row.offer else row.activity
    if row.group == "Merge queue":
        detail = f"{row.task.queue_stage}: {detail}"
    values = (
        *(MARK if is_marked else str(number), row.lane, row.name, issue.title, issue.state, agent),
        *(row.host or (run and "local"), _age(row, now), run and short(run.progress.usage.total_tokens)),
        *(run and f"{short(meter.rate(run.id))}/s", detail),
    )
    return {column: cell(str(value)[:500]) if value else "" for column, value in zip(COLUMNS, values, strict=True)}


def _widths(page: Sequence[dict[str, str]], width: int) -> dict[str, int]:
    in_use = [name for name in COLUMNS if name == "DETAIL" or any(cells[name] for cells in page)]
    wanted = {name: max(len(name), *(cell_len(cells[name]) for cells in page)) for name in in_use}
    widths = {name: min(wanted[name], ELASTIC.get(name, WIDEST_COLUMN)) for name in in_use}
    widths["DETAIL"] = ELASTIC["DETAIL"]

    def spare() -> int:
        return width - sum(widths.values()) - len(GAP) * (len(widths) - 1)

    for name in DROPPED_IN_ORDER:
        if spare() < 0:
            widths.pop(name, None)
    if "TITLE" in widths:
        widths["TITLE"] = min(wanted["TITLE"], widths["TITLE"] + spare() // 3)
    widths["DETAIL"] = max(1, widths["DETAIL"] + spare())
    return widths


def _fitted(cells: dict[str, str], widths: dict[str, int], styles: dict[str, str]) -> Text:
    parts = [Text(cells[name], styles.get(name, "")) for name in widths]
    for part, width in zip(parts, widths.values(), strict=True):
        part.truncate(width, overflow="ellipsis", pad=True)
    return Text(GAP).join(parts)
