"""The table of issues, fitted to the screen's width and split into pages."""

from collections.abc import Container, Sequence

from rich.cells import cell_len
from rich.text import Text

from lorenz.cli.text import cell
from lorenz.cli.top import report
from lorenz.cli.top.render import GAP, KIND_COLOURS, age, issues_by_lane, short
from lorenz.cli.top.view import LaneTitle, Row, RowKey, TokenMeter

LANE_COLOURS: dict[LaneTitle, str] = {
    "Needs you": "magenta",
    "Merge queue": "cyan",
    "Merging": "cyan",
    "Running": "green",
    "Retrying": "yellow",
    "Waiting": "default",
}
MARK = "✓"
COLUMNS = ("#", "LANE", "ID", "TITLE", "STAGE", "AGENT", "HOST", "AGE/TURN", "TOKENS", "RATE", "DETAIL")
DROPPED_IN_ORDER = ("HOST", "RATE", "AGENT", "STAGE", "TOKENS", "AGE/TURN", "TITLE")
ELASTIC = {"TITLE": 18, "DETAIL": 32}  # Their least widths.
WIDEST_COLUMN = 20


def issue_table(
    rows: Sequence[Row],
    selected: int | None,
    marked: Container[RowKey],
    now: int,
    meter: TokenMeter,
    width: int,
    height: int,
) -> Text:
    """The page of rows that holds the selected one, under the headings of their lanes."""
    pages = _pages(rows, height - 1)
    if pages[1:]:
        pages = _pages(rows, height - 2)  # A line goes to saying that there are more.
    page = next((each for each in pages if selected in each), pages[0])
    cells = {index: _cells(rows[index], index + 1, rows[index].key in marked, now, meter) for index in page}
    widths, issues = _widths([*cells.values()], width), issues_by_lane(rows)
    lines = [_fitted({name: name for name in widths}, widths, dict.fromkeys(widths, "dim"))]
    for index in page:
        row = rows[index]
        if index == page[0] or row.lane_title != rows[index - 1].lane_title:
            lines.append(Text(f"{row.lane_title} ({issues[row.lane_title]})", f"bold {LANE_COLOURS[row.lane_title]}"))
        number_style = "bold green" if row.key in marked else "dim"
        styles = {"#": number_style, "LANE": KIND_COLOURS.get(row.kind, "dim"), "ID": "bold"}
        lines.append(_fitted(cells[index], widths, {} if index == selected else styles))
        if index == selected:
            lines[-1].stylize("reverse")
    if pages[1:]:
        lines.append(Text(f"{page[0] + 1}-{page[-1] + 1} of {len(rows)}", "dim"))
    return Text("\n").join(lines)


def _pages(rows: Sequence[Row], room: int) -> list[list[int]]:
    """The rows' indexes. A heading takes a line, at the top of a page and where a lane begins."""
    pages: list[list[int]] = []
    free = 0
    for index, row in enumerate(rows):
        needed = 2 if index and row.lane_title != rows[index - 1].lane_title else 1
        if needed > free:
            pages.append([])
            free, needed = room, 2
        pages[-1].append(index)
        free -= needed
    return pages


def _cells(row: Row, number: int, is_marked: bool, now: int, meter: TokenMeter) -> dict[str, str]:
    run, issue = row.run, row.issue
    host = row.host or ("local" if run else "")
    agent = run.agent_kind if run else row.offer and row.offer.agent_kind
    detail = (
        ", ".join(text for text, _ in report.work_facts(row)) if row.kind == "review" and row.offer else row.activity
    )
    if row.lane_title == "Merge queue":
        detail = f"{row.task.queue_stage}: {detail}"
    values = (
        *(MARK if is_marked else str(number), row.kind, row.name, issue.title, issue.state, agent),
        *(host, age(row, now), run and short(run.progress.usage.total_tokens)),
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
