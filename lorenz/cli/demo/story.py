"""What the demo prints: the agents' steps as they happen, and their work at the end."""

import time
from pathlib import Path
from typing import Any

import click

from lorenz.cli.demo.project import Project
from lorenz.cli.styled import PATCH_STYLES
from lorenz.cli.text import cell, harmless, table
from lorenz.ledger.traces.pages import follow
from lorenz.model.traces import usual_trace_folder
from lorenz.sdk import Issue

STEP_WIDTH = 90


class Narrator:
    """It knows only what the daemon's API, the traces and the board say."""

    def __init__(self, traces: Path) -> None:
        self._traces = traces
        self._began = time.monotonic()
        self._offsets: dict[str, int] = {}  # By run: how much of its trace has been read.
        self._told: set[tuple[str, int]] = set()
        self._finished: set[str] = set()
        self._states: dict[str, str] = {}

    def catch_up(self, cards: tuple[Issue, ...], runs: list[dict[str, Any]]) -> None:
        for run in reversed(runs):
            if run["id"] not in self._finished:
                self._follow(run)
        for card in cards:
            if self._states.get(card.id, "Todo") != card.state:
                self._say(card.id, f"is now {card.state}", "green" if card.state == "Done" else "blue")
            self._states[card.id] = card.state

    def _follow(self, run: dict[str, Any]) -> None:
        card, name = run["issue_id"], run["id"]
        if name not in self._offsets:
            self._say(card, f"{name} started: {run['issue_title']}", "blue")
        page = follow(usual_trace_folder(self._traces, card).trace, self._offsets.get(name, 0), name)
        self._offsets[name] = page.end
        for item in page.items:
            if item.status not in ("completed", "failed") or (name, item.id) in self._told:
                continue
            self._told.add((name, item.id))
            if item.kind == "hook" and item.title == "verify":
                verdict = "passed" if item.status == "completed" else "failed, so the card stays where it is"
                self._say(card, f"  hooks.verify {verdict}", "yellow")
            elif item.kind == "tool":
                self._say(card, f"  {cell(item.title)[:STEP_WIDTH]}{' (failed)' if item.status == 'failed' else ''}")
        if run["outcome"] != "running":
            self._finished.add(name)
            if run["outcome"] != "success":
                self._say(card, f"{name} {run['outcome']}: {run['failure_reason']}", "red")

    def _say(self, card: str, text: str, colour: str | None = None) -> None:
        click.echo(f"{time.monotonic() - self._began:5.1f}s  {card}  {click.style(harmless(text), fg=colour)}")


def show_board(cards: tuple[Issue, ...]) -> None:
    rows = [
        (card.id, card.state, card.priority, " ".join(str(blocker.id) for blocker in card.blockers) or "-", card.title)
        for card in cards
    ]
    click.echo(table(("CARD", "STATUS", "PRIORITY", "BLOCKED BY", "TITLE"), rows))


def show_work(project: Project, cards: tuple[Issue, ...]) -> None:
    for card in cards:
        click.secho(harmless(f"\n{card.id} [{card.state}] {card.title}"), bold=True)
        for comment in project.board.read(card.id)[1].comments:
            click.echo(harmless(comment))
        click.echo(harmless(f"{project.whereabouts(card.id)}\n"))
        for line in harmless(project.diff(card.id)).splitlines():
            if line.startswith("diff --git"):
                click.secho(f"    {line.rpartition(' b/')[2]}", bold=True)
            elif not line.startswith(("index ", "new file mode", "--- a/", "--- /dev/null", "+++ b/")):
                click.secho(f"    {line}".rstrip(), fg=PATCH_STYLES.get(line[:1]))
