"""What the demo prints: the agents' steps as they happen, and their work at the end."""

import re
import time
from pathlib import Path

import click

from lorenz.cli.demo.project import Project
from lorenz.cli.styled import PATCH_STYLES
from lorenz.cli.text import cell, harmless, table
from lorenz.ledger.traces.pages import follow
from lorenz.model.json_values import Json
from lorenz.model.traces import usual_trace_folder
from lorenz.sdk import Issue

STEP_WIDTH = 90
PHASE_CHANGE = re.compile(r"\S+ (\w+) -> (\w+): (.*)", re.DOTALL)


class Narrator:
    """It knows only what the daemon's API and the traces say."""

    def __init__(self, traces: Path) -> None:
        self._traces = traces
        self._began = time.monotonic()
        self._offsets: dict[str, int] = {}  # By run: how much of its trace has been read.
        self._told: set[tuple[str, int]] = set()
        self._finished: set[str] = set()
        self._stacked: set[str] = set()
        self._questions: dict[str, str] = {}  # By card: since when it has been asking.
        self.last_event = 0

    def catch_up(self, tasks: dict[str, Json], runs: list[Json], events: list[Json]) -> None:
        for run in reversed(runs):
            if run["id"] not in self._finished:
                self._follow(run)
        for card, task in tasks.items():
            if task["stacked_on"] and card not in self._stacked:
                self._stacked.add(card)
                self._say(card, "builds on its blocker's work, which has not landed yet", "cyan")
            if task["phase"] == "asking" and self._questions.get(card) != task["since"]:
                self._questions[card] = task["since"]
                self._say(card, cell(task["detail"]), "magenta")
        for event in events:
            self.last_event = event["number"]
            if event["event"] == "phase_changed" and (change := PHASE_CHANGE.fullmatch(event["message"])):
                self._tell_phase(event["issue_id"], *change.groups())

    def _tell_phase(self, card: str, before: str, phase: str, cause: str) -> None:
        if phase == "review":
            self._say(card, "is ready to land", "cyan")
        elif phase in ("landed", "parked"):
            self._say(card, f"{phase}: {cell(cause)}", "green" if phase == "landed" else "red")
        elif phase == "queued" and before in ("review", "landing"):
            self._say(card, cell(cause), "yellow")

    def _follow(self, run: Json) -> None:
        card, name = run["issue_id"], run["id"]
        if name not in self._offsets:
            self._say(
                card, f"{name} started{', to review it' * (run['role'] == 'reviewer')}: {run['issue_title']}", "blue"
            )
        page = follow(usual_trace_folder(self._traces, card).trace, self._offsets.get(name, 0), name)
        self._offsets[name] = page.end
        for item in page.items:
            if item.status not in ("completed", "failed") or (name, item.id) in self._told:
                continue
            self._told.add((name, item.id))
            if item.kind == "hook" and item.title == "verify":
                verdict = "passed" if item.status == "completed" else "failed, so the work is not submitted"
                self._say(card, f"  hooks.verify {verdict}", "yellow")
            elif item.kind == "tool" and isinstance(item.input, dict) and "verdict" in item.input:
                self._say(card, f"  verdict: {cell(item.input['verdict'])}. {cell(item.input.get('notes'))}", "yellow")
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


def show_work(project: Project, tasks: list[Json]) -> None:
    for task in tasks:
        click.secho(harmless(f"\n{task['id']} [{task['state']}] {task['title']}"), bold=True)
        for comment in project.board.read(task["id"])[1].comments:
            click.echo(harmless(comment))
        click.echo()
        for line in harmless(project.diff(task["landed"]["commit"])).splitlines():
            if line.startswith("diff --git"):
                click.secho(f"    {line.rpartition(' b/')[2]}", bold=True)
            elif not line.startswith(("index ", "new file mode", "--- a/", "--- /dev/null", "+++ b/")):
                click.secho(f"    {line}".rstrip(), fg=PATCH_STYLES.get(line[:1]))


def show_main(project: Project) -> str | None:
    """Returns what is wrong with it."""
    click.secho(f"\nmain, in {project.repository}:", bold=True)
    click.echo(harmless(project.history()).rstrip())
    if project.agent:
        click.secho("Lorenz moved main only to commits on which the tests passed.", fg="green")
        return None
    ran = project.test()
    report = harmless(ran.stderr.strip())
    if ran.returncode:
        click.secho(report, fg="red")
        return "the tests fail on main."
    click.secho(f"The tests pass on main: {report.splitlines()[-3]}.", fg="green")
    return None
