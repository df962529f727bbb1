"""`lorenz list`."""

from collections.abc import Iterator, Sequence

import click
import msgspec
from msgspec import Struct

from lorenz.cli import importing
from lorenz.cli.client import ApiError, NotRunning
from lorenz.cli.pulls import forge_alert, pull_heading
from lorenz.cli.styled import VERDICTS, echo_lines
from lorenz.cli.target import Target, operator_command
from lorenz.cli.text import abridged, echo_encoded_json, harmless
from lorenz.model.json_values import Json
from lorenz.model.task import FINISHED

TITLE_WIDTH, QUOTE_WIDTH = 40, 200
SUBMITTED = ("checking", "review", "landing")


class Change(Struct, gc=False):
    files: int
    added: int
    removed: int


class Work(Struct, kw_only=True, gc=False):
    """A slot's. These types have only the fields of the reply that are shown, so that a long one is quick to read."""

    slot: int = 0
    agent: str | None = None
    change: Change | None = None
    verified: bool | None = None
    conflicts: tuple[str, ...] = ()
    clashes: tuple[str, ...] = ()
    merges_cleanly: bool | None = None
    stacked_on: tuple[str, ...] = ()
    summary: str | None = None
    verdict: str | None = None
    reviewer: str | None = None
    notes: str | None = None
    can_land: bool = False


class Row(Work, kw_only=True, gc=False):
    """A task, with the work of its only or chosen slot."""

    identifier: str
    title: str
    phase: str
    needs_you: bool
    detail: str
    fix: str | None = None
    slots: tuple[Work, ...] = ()
    choice: int | None = None
    rounds: int = 0
    pull_request: Json | None = None
    cost_usd: float | None = None


class Reply(Struct):
    issues: tuple[Row, ...]
    forge_error: str | None = None


@operator_command
def list(target: Target, as_json: bool) -> None:
    """List every task: first those that need you, and last those finished in the past week. It needs no daemon."""
    with importing.without_collection():
        text = _tasks_json(target)
    try:
        if as_json:
            echo_encoded_json(text)
        else:
            _show(msgspec.json.decode(text, type=Reply))
    except msgspec.DecodeError as error:
        raise ApiError("daemon_unreachable", f"daemon_unreachable: the reply is no list of tasks: {error}") from None


def _tasks_json(target: Target) -> bytes:
    try:
        return target.connect().tasks_json()
    except NotRunning:
        from lorenz.cli.recorded_tasks import recorded_tasks_json  # Needless while a daemon answers.

        return recorded_tasks_json(target.workflow_path)


def _show(reply: Reply) -> None:
    if reply.forge_error:
        echo_lines([forge_alert(reply.forge_error), []])
    groups = {
        "Needs you": [row for row in reply.issues if row.needs_you],
        "Open": [row for row in reply.issues if not row.needs_you and row.phase not in FINISHED],
        "Finished in the past week": [row for row in reply.issues if row.phase in FINISHED],
    }
    click.echo("\n\n".join(_group(heading, rows) for heading, rows in groups.items() if rows) or "No task is open.")


def _group(heading: str, rows: Sequence[Row]) -> str:
    names, titles = [_cell(row.identifier) for row in rows], [_cell(row.title) for row in rows]
    name_width, title_width = max(map(len, names)), max(map(len, titles))
    indent = " " * (name_width + 4)
    lines = [click.style(f"{heading} ({len(rows)})", bold=True)]
    for row, name, title in zip(rows, names, titles, strict=True):
        lines.append(
            f"  {name.ljust(name_width)}  {row.phase:<8}  {title.ljust(title_width)}  {_figures(row)}".rstrip()
        )
        lines += [indent + _one_line(text) for text in _remarks(row) if text]
    if sum(row.phase == "review" and row.can_land and row.change is not None for row in rows) > 1:
        by_pull_request = any(row.pull_request for row in rows)
        effect = "approves all the work in review" if by_pull_request else "lands the work in review as one batch"
        lines.append(f"  `lorenz land --all` {effect}.")
    return "\n".join(lines)


def _one_line(text: str) -> str:
    return harmless(" ".join(text.split()))


def _cell(text: str, width: int = TITLE_WIDTH) -> str:
    text = _one_line(text)
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _figures(row: Row) -> str:
    parts = [_size(row.change)] if row.change else []
    if row.phase in SUBMITTED:
        parts += _standing(row)
    if row.rounds:
        parts.append(f"{row.rounds} round{'' if row.rounds == 1 else 's'}")
    if row.cost_usd is not None:
        parts.append(f"${row.cost_usd:,.2f}")
    return ", ".join(parts)


def _size(change: Change) -> str:
    return f"{change.files} file{'' if change.files == 1 else 's'} +{change.added} -{change.removed}"


def _standing(work: Work) -> Iterator[str]:
    if work.verified:
        yield "verified"
    if work.conflicts or work.clashes:
        yield "conflicts" if work.conflicts else "clashes"
    elif work.merges_cleanly:
        yield "merges cleanly"
    if work.stacked_on:
        yield "stacked"
    if work.verdict:
        yield f"{work.reviewer} {VERDICTS[work.verdict]}"


def _remarks(row: Row) -> Iterator[str]:
    yield abridged(row.detail) if row.phase in ("parked", "queued") else row.detail
    if row.pull_request:
        yield "".join(text for text, _ in pull_heading(row.pull_request))
    if row.phase == "review":
        yield from _for_reviewer(row)
    if row.needs_you and row.fix:
        yield row.fix


def _for_reviewer(row: Row) -> Iterator[str]:
    """What a person who decides about the work would ask first."""
    for work in row.slots:
        if len(row.slots) > 1:
            facts = work.slot == row.choice and "chosen", work.agent, work.change and _size(work.change)
            yield f"Slot {work.slot}: {', '.join(fact for fact in (*facts, *_standing(work)) if fact)}"
        if work.summary:
            yield f"Summary: {_cell(work.summary, QUOTE_WIDTH)}"
        if work.notes:
            yield f"Reviewer: {_cell(work.notes, QUOTE_WIDTH)}"
