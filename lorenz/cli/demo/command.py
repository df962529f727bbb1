"""Runs the daemon on the sample project, as a child process, and watches it."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import click

from actors.signals import STOP_SIGNALS, SignalFlag, block_stop_signals
from actors.starting import python_command
from lorenz.cli.client import ApiError, dashboard_link, discover
from lorenz.cli.demo.person import Person, next_move, program_name
from lorenz.cli.demo.project import Project
from lorenz.cli.demo.story import Narrator, show_board, show_main, show_work
from lorenz.cli.open import launch_browser, redirect_file
from lorenz.cli.options import port_option
from lorenz.model.bridges import BRIDGES, Family, install_hint
from lorenz.model.json_values import Json

SECONDS_A_STEP, SECONDS_A_STEP_ONCE = 1.5, 0.05
SCRIPTED_LIMIT_SECONDS, REAL_LIMIT_SECONDS = 300, 1800
MAX_FAILURES_A_CARD, MAX_RUNS_A_CARD = 3, 12


@click.command()
@click.option("--once", is_flag=True, help="Run faster and with no input from you, then show the work and exit.")
@click.option(
    "--agent",
    type=click.Choice(BRIDGES, case_sensitive=False),
    help="Use this real agent, with your account, in place of the scripted one.",
)
@port_option("The dashboard's port; by default, a free one.")
@click.option("--keep", is_flag=True, help="Keep the scratch folder afterwards.")
def demo(once: bool, agent: Family | None, port: int | None, keep: bool) -> int:
    """Run the real daemon on a sample repository and board, in a scratch folder. It needs only git."""
    if not shutil.which("git"):
        raise click.ClickException("The demo needs git, which is not on PATH.")
    if agent and not shutil.which(BRIDGES[agent].executable):
        raise click.ClickException(f"{BRIDGES[agent].executable} is not on PATH. Install it: {install_hint(agent)}")
    interrupted = SignalFlag(*STOP_SIGNALS)
    project = Project(Path(tempfile.mkdtemp(prefix="lorenz-demo-")).resolve(), agent)
    try:
        project.create(port or 0, SECONDS_A_STEP_ONCE if once else SECONDS_A_STEP)
        who = (
            f"{agent}, on your account"
            if agent
            else "scripted (no model), but its edits, tests, merges and tool calls are real"
        )
        click.echo(f"Lorenz demo, in {project.folder}\nThe agent is {who}.\n")
        show_board(project.board.listing().issues)
        problem = _watch(project, once, interrupted)
        if problem:
            keep = True
            raise click.ClickException(f"The demo did not finish: {problem}")
        return 130 if once and interrupted.is_raised else 0
    finally:
        block_stop_signals()
        if keep:
            click.echo(f"\nThe demo's files and logs are in {project.folder}", err=True)
        else:
            project.remove()


def _watch(project: Project, once: bool, interrupted: SignalFlag) -> str | None:
    """Returns what went wrong. The daemon has exited by then."""
    narrator, daemon = Narrator(project.folder / "traces"), _start(project)
    deadline = time.monotonic() + (REAL_LIMIT_SECONDS if project.agent else SCRIPTED_LIMIT_SECONDS)
    person, address, was_done = Person(project, stands_in=once), None, False
    try:
        while True:
            time.sleep(0.25)
            if interrupted.is_raised:
                return None
            if daemon.poll() == -signal.SIGKILL:
                click.secho("The daemon was killed. Starting another, which adopts the live runs.", fg="yellow")
                daemon = _start(project)
            elif daemon.returncode is not None:
                output = (project.folder / "daemon.out").read_text(errors="replace")[-2000:].strip()
                if daemon.returncode or once:
                    return f"the daemon exited:\n{output}"
                click.echo("The daemon was stopped, which ends the demo.")
                return None
            if once and time.monotonic() > deadline:
                return "the time for it ran out."
            if not (client := discover(project.workflow)):
                continue
            with suppress(ApiError):  # It is starting, or someone is trying out what survives a kill.
                cards = project.board.listing().issues
                runs = client.get("/api/v1/runs", limit=200)["runs"]
                tasks = {task["id"]: task for task in client.tasks()["issues"]}
                if address != client.endpoint.address:
                    address = client.endpoint.address
                    _introduce(project, dashboard_link(address, client.token if sys.stdout.isatty() else None), once)
                narrator.catch_up(
                    tasks, runs, client.get("/api/v1/events", after=narrator.last_event, limit=1000)["events"]
                )
                must_not_loop = once or project.agent
                if must_not_loop and (problem := _why_stuck(tasks, runs)):
                    return problem
                if person.is_busy() or any(run["outcome"] == "running" for run in runs):
                    continue
                person.consider(next_move(cards, tasks))
                has_landed = [card.state == "Done" and tasks.get(card.id, {}).get("landed") for card in cards]
                if (done := all(has_landed)) and once:
                    show_work(project, [tasks[card.id] for card in cards])
                    return show_main(project)
                if done and not was_done:
                    show_main(project)
                    click.echo("\nThe board is done. The dashboard stays up until Ctrl-C.")
                was_done = done
    finally:
        person.stop()
        daemon.terminate()
        daemon.wait()
        project.end_runs()


def _start(project: Project) -> "subprocess.Popen[bytes]":
    with (project.folder / "daemon.out").open("ab") as output:
        return subprocess.Popen(
            [*python_command("lorenz"), str(project.workflow)],
            cwd=project.folder,
            env=project.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=output,
            start_new_session=True,  # Or it would get both Ctrl-C and our SIGTERM, and a second signal means "hurry".
        )


def _introduce(project: Project, address: str, once: bool) -> None:
    click.echo(f"\nDashboard: {click.style(address, bold=True)}\n")
    if not once:
        has_screen = sys.platform == "darwin" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
        if has_screen and sys.stdout.isatty():
            launch_browser(redirect_file(project.folder, address).as_uri(), patience_seconds=0)
        lorenz = program_name()
        click.echo("The agents will ask you a question, and their work will wait for you to land it.")
        click.echo("Ctrl-C ends the demo. Meanwhile, in another terminal:")
        click.echo(f"  cd {shlex.quote(str(project.folder))}")
        click.echo(f"  {lorenz} list")
        click.echo(f"  {lorenz} top")
        click.echo(f'  {lorenz} add "A card of my own"')
        click.echo(f"  {lorenz} ps    # then kill -9 one of the services, and watch the agents carry on\n")


def _why_stuck(tasks: dict[str, Json], runs: list[Json]) -> str | None:
    """A card that keeps being run again would never let the demo end, and on a real agent it costs money."""
    ended = Counter(run["issue_id"] for run in runs if run["outcome"] != "running")
    failed = Counter(run["issue_id"] for run in runs if run["outcome"] == "failed")
    for card, task in tasks.items():
        if task["phase"] == "parked" or task["obstacle"]:
            return f"{card} cannot go on: {task['detail']}"
        has_run_too_often = failed[card] >= MAX_FAILURES_A_CARD or ended[card] >= MAX_RUNS_A_CARD
        if has_run_too_often and not task["landed"]:
            reasons = (run["failure_reason"] for run in runs if run["issue_id"] == card)
            return f"{card} has not landed after {ended[card]} runs. {next(filter(None, reasons), '')}".strip()
    return None
