"""What the demo prints: the agents' steps as they happen, and their work at the end."""

import time
from collections.abc import Hashable
from typing import Any

import click

from lorenz.cli.client import Client
from lorenz.cli.demo.project import Project
from lorenz.cli.text import cell, harmless, table
from lorenz.sdk import Issue

STEP_WIDTH = 90
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class Narrator:
    """It knows only what the daemon's API and the board say."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._told: set[Hashable] = set()
        self._finished: set[str] = set()
        self._states: dict[str, str] = {}

    def catch_up(self, client: Client, cards: tuple[Issue, ...], runs: list[dict[str, Any]]) -> None:
        for run in reversed(runs):
            if run["id"] not in self._finished:
                self._follow(client, run)
        for card in cards:
            if self._states.get(card.id, "Todo") != card.state:
                self._say(card.id, f"is now {card.state}", "green" if card.state == "Done" else "blue")
            self._states[card.id] = card.state

    def _follow(self, client: Client, run: dict[str, Any]) -> None:
        card = run["issue_id"]
        if self._is_news(run["id"]):
            self._say(card, f"{run['id']} started: {run['issue_title']}", "blue")
        if run["session_id"]:
            events = client.get(f"/api/v1/tickets/{card}/events")["events"]
            for number, call in enumerate(event for event in events if event["kind"] == "tool_call"):
                if call["durationMs"] is not None and self._is_news((card, number)):
                    self._say(card, f"  {cell(call['toolName'])[:STEP_WIDTH]}{' (failed)' if call['isError'] else ''}")
        if run["outcome"] != "running":
            self._finished.add(run["id"])
            if run["outcome"] != "success":
                self._say(card, f"{run['id']} {run['outcome']}: {run['failure_reason']}", "red")

    def _is_news(self, what: Hashable) -> bool:
        is_new = what not in self._told
        self._told.add(what)
        return is_new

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
        click.echo()
        for line in harmless(project.diff(card.id)).splitlines():
            if line.startswith("diff --git"):
                click.secho(f"    {line.rpartition(' b/')[2]}", bold=True)
            elif not line.startswith(("index ", "new file mode", "--- a/", "--- /dev/null", "+++ b/")):
                click.secho(f"    {line}".rstrip(), fg=DIFF_COLOURS.get(line[:1]))
