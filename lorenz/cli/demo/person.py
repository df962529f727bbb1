"""The person's part in the demo: answering the question, and landing the work."""

import select
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from actors.starting import python_command
from lorenz.cli.demo.project import Project
from lorenz.cli.demo.script import card_titled
from lorenz.model.json_values import Json
from lorenz.model.task import FINISHED, WAITS_FOR_A_PERSON
from lorenz.sdk import Issue

ANY_ANSWER = "Decide as you think best"


class Move(NamedTuple):
    """The next command that the person should run, and why."""

    why: str
    arguments: tuple[str, ...]  # Of `lorenz`.
    since: tuple[str, ...]  # When its cards began to wait, which tells it from an earlier move with the same command.


def next_move(cards: Sequence[Issue], tasks: dict[str, Json]) -> Move | None:
    """None while the agents can still go on by themselves."""
    samples = {card.id: sample for card in cards if (sample := card_titled(card.title))}
    phases = {card: tasks.get(card, {}).get("phase") for card in samples}
    for card in (card for card in cards if card.id in samples):
        is_held_up = any(phases.get(str(blocker.id)) in ("asking", "parked") for blocker in card.blockers)
        if phases[card.id] not in (*WAITS_FOR_A_PERSON, *FINISHED) and not is_held_up:
            return None
    if asking := next((card for card, phase in phases.items() if phase == "asking"), None):
        answer = samples[asking].get("suggested_answer", ANY_ANSWER)
        return Move(f"{asking} waits for your answer.", ("say", asking, answer), (tasks[asking]["since"],))
    if ready := [card for card, phase in phases.items() if phase == "review"]:
        since = tuple(tasks[card]["since"] for card in ready)
        return Move(f"Tested and reviewed, and waiting for you: {', '.join(ready)}.", ("land", "--all"), since)
    return None


class Person:
    """Tells the user what they can do now. It does that for them if they press Enter, or if it `stands_in`."""

    def __init__(self, project: Project, stands_in: bool) -> None:
        self._project, self._stands_in = project, stands_in
        self._offered: Move | None = None
        self._command: subprocess.Popen[bytes] | None = None
        self._has_keyboard = not stands_in and sys.stdin is not None and sys.stdin.isatty()

    def is_busy(self) -> bool:
        return self._command is not None and self._command.poll() is None

    def consider(self, move: Move | None) -> None:
        pressed_enter = self._has_keyboard and select.select([sys.stdin], [], [], 0)[0] and sys.stdin.readline()
        if move is None:
            return
        is_new, self._offered = move != self._offered, move
        if is_new:
            self._offer(move)
        if self._stands_in if is_new else pressed_enter:
            self._run(move)

    def stop(self) -> None:
        if self._command:
            self._command.kill()
            self._command.wait()

    def _offer(self, move: Move) -> None:
        where = f"In {self._project.folder}, run this{', or press Enter here' if self._has_keyboard else ''}:"
        click.secho(f"\n{move.why} {'The demo runs this in your place:' if self._stands_in else where}", bold=True)
        click.echo(f"  {'lorenz' if self._stands_in else program_name()} {shlex.join(move.arguments)}\n")

    def _run(self, move: Move) -> None:
        self._command = subprocess.Popen(
            [*python_command("lorenz"), *move.arguments],
            cwd=self._project.folder,
            env=self._project.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # The narrator says what comes of it.
        )


def program_name() -> str:
    """As the user must type it."""
    program = Path(sys.executable).with_name("lorenz")
    return "lorenz" if shutil.which("lorenz") or not program.exists() else shlex.quote(str(program))
