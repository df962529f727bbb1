"""`lorenz init`: a first workflow."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import click

from lorenz.cli.board import new_board_path
from lorenz.cli.options import workflow_argument
from lorenz.cli.starter import render
from lorenz.cli.workflows import load, locate, peek
from lorenz.git.diagnosis import refusal
from lorenz.model.bridges import BRIDGES, Family, install_hint
from lorenz.model.settings import Overrides
from lorenz.sdk import Starter
from lorenz.skills import copy_skills
from lorenz.tracker.local.board import DEFAULT_PREFIX, Board
from lorenz.workflow.load import DEFAULT_WORKSPACE_ROOT
from lorenz.workflow.plugins import PluginError, tracker_provider

# Each must work in a fresh checkout.
NODE_TESTS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile && pnpm test",
    "yarn.lock": "yarn install && yarn test",
    "package-lock.json": "npm ci && npm test",
}
OTHER_TESTS = (  # A file, what it must hold, and the command.
    ("Makefile", r"^test\s*:(?!=)", "make test"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("uv.lock", r'^name = "pytest"', "uv run pytest"),
    ("gradlew", "", "./gradlew test"),
    ("pom.xml", "", "mvn test"),
)


@click.command()
@workflow_argument
@click.option("--agent", type=click.Choice(BRIDGES, case_sensitive=False), help="By default, one on PATH.")
@click.option("--tracker", default="local", metavar="NAME", help="local (the default), linear, jira, github, slack...")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@click.option("--skills", is_flag=True, help="Copy Lorenz's skills to skills/, beside a new or an existing workflow.")
def init(workflow_path: str | None, agent: Family | None, tracker: str, force: bool, skills: bool) -> None:
    """Write a short WORKFLOW.md. In a git repository, each card's work lands on a branch."""
    path, tracker = locate(workflow_path), tracker.lower()
    starter = None if tracker == "local" else _starter_of(tracker)
    if path.is_dir():
        path /= "WORKFLOW.md"
    if skills:
        copy_skills(path.parent / "skills")
        click.echo(f"Lorenz's skills are in {path.parent / 'skills'}. Agents get those that agent.skills lists.")
        if path.exists() and not force:
            return
    if path.exists() and not force:
        raise click.ClickException(f"{path} already exists. `lorenz doctor` checks it; --force replaces it.")
    folder = path.parent.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    agent = agent or _installed_agent()
    repository = _repository(folder)
    base = repository and _git(folder, "branch", "--show-current")
    has_commit = repository and _git(folder, "rev-parse", "--verify", "HEAD")
    # One with no commit yet will work after its first, so it gets a reminder below.
    if repository and has_commit and (cause := refusal(repository, base or None)):
        raise click.ClickException(f"{cause} No workflow was written.")
    board = _board(folder / path.name, repository)
    text = render(
        "init",
        agent=agent,
        tracker=tracker,
        starter=starter,
        skills=skills,
        board=_as_written(Path(board.path), folder, repository),
        id_prefix=board.id_prefix != DEFAULT_PREFIX and board.id_prefix,
        workspaces=DEFAULT_WORKSPACE_ROOT,
        repository=repository and os.path.relpath(repository, folder),
        base=base,
        verify=(verify := repository and _test_command(Path(repository))),
    )
    path.write_text(text, encoding="utf-8")
    if not starter:
        os.makedirs(board.path, exist_ok=True)

    click.echo(f"Wrote {path}, for {agent} and {tracker if starter else 'a local board'}.")
    if not starter:
        click.echo(f"The cards are the Markdown files in {board.path}.")
        if repository and _git(Path(board.path), "rev-parse", "--is-inside-work-tree") == "true":
            click.echo("`git clean` can delete the cards there that are not committed.")
    if repository and _git(folder, "ls-files", "--", path.name) == "":
        click.echo(f"Commit {path.name}, or `git clean` will delete it.")
    if starter:
        click.echo(f"\n{starter.next_steps.strip()}\n")
    elif repository:
        click.echo(f"A finished card waits in Review, with its commits on the branch lorenz/<card> of {repository}.")
        click.echo("`lorenz diff <card>` shows its work, and what is still uncommitted.")
    else:
        click.echo(f"This is no git repository, so each card starts in an empty folder under {DEFAULT_WORKSPACE_ROOT}.")
        click.echo("A finished card waits in Review. Once it is Done, `lorenz restore` has its folder for 7 days.")
    if verify:
        click.echo(f"An agent can hand a card on only when `{verify}` passes. Change that under hooks.verify.")
    elif repository:
        click.echo("Set hooks.verify to your test command, and no agent can hand a card on while it fails.")
    if repository and not has_commit:
        click.echo("This repository has no commit yet. Make one first: workspaces start from it.")
    click.echo("Agents run unattended, within the caps under `budget`. `lorenz doctor` says which sandbox they get.")
    if not skills:
        click.echo("`lorenz init --skills` adds skills to commit, pull, push, land a pull request and debug a run.")
    if not shutil.which(BRIDGES[agent].executable):
        click.echo(
            f"\n{BRIDGES[agent].executable} is not on PATH. Install it (it needs Node.js):\n  {install_hint(agent)}"
        )
    other = "" if path == locate(None) else f" {shlex.quote(str(path))}"
    steps = {
        f"lorenz doctor --live{other}": "check the set-up",
        f'lorenz add "Fix the typo"{other and " --workflow" + other}': "put a card on the board",
        f"lorenz{other}": "start, and follow the link to the dashboard",
    }
    if starter:
        steps = {command: purpose for command, purpose in steps.items() if not command.startswith("lorenz add")}
    click.echo("\nNext:")
    for command, purpose in steps.items():
        click.echo(f"  {command.ljust(max(map(len, steps)))}  # {purpose}")


def _starter_of(tracker: str) -> Starter:
    try:
        starter = tracker_provider(tracker).starter
    except PluginError as error:
        raise click.ClickException(f"{error}. {error.fix}") from None
    if starter is None:
        raise click.ClickException(f"The {tracker} tracker has no starter. Run `lorenz init`, and edit its `trackers`.")
    return starter


def _repository(folder: Path) -> str | None:
    """The top of the working tree. One that git can't open must not pass for a plain folder."""
    if top := _git(folder, "rev-parse", "--show-toplevel"):
        return top
    # An empty `.git` is no repository. Codex's sandbox leaves one in the temporary folder.
    above = (each for each in (folder, *folder.parents) if (each / ".git").is_file() or any(each.glob(".git/*")))
    if not (nearest := next(above, None)):
        return None
    if not shutil.which("git"):
        raise click.ClickException(f"{nearest} is a git repository, and git is not on PATH. Install it.")
    asked = subprocess.run(["git", "rev-parse", "--show-toplevel"], cwd=folder, capture_output=True, text=True)
    raise click.ClickException(f"git cannot work in {nearest}, so no workflow was written:\n{asked.stderr.strip()}")


def _board(workflow: Path, repository: str | None) -> Board:
    """The one that this project has, or else where a new one goes."""
    with suppress(click.ClickException):  # There is no workflow yet, or it is broken.
        if peek(workflow).tracker.provider == "local":
            options = load(workflow, Overrides(), resolve_secrets=False).tracker.options
            if os.path.isdir(options["path"]):
                return Board(options["path"], options["id_prefix"])
    beside = workflow.parent / ".lorenz/local"
    git_folder = _git(workflow.parent, "rev-parse", "--absolute-git-dir")
    if beside.exists() or not repository or not git_folder:
        return Board(beside)
    return Board(new_board_path(workflow, Path(repository), Path(git_folder)))


def _installed_agent() -> Family:
    """One whose bridge is ready or, failing that, one whose own program shows that the user has an account."""
    found = [agent for agent, bridge in BRIDGES.items() if shutil.which(bridge.executable)]
    found += [agent for agent in BRIDGES if shutil.which(agent)]
    return found[0] if found else "claude"


def _git(folder: Path, *arguments: str) -> str | None:
    if not shutil.which("git"):
        return None
    found = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    return None if found.returncode else found.stdout.rstrip("\n")


def _test_command(repository: Path) -> str | None:
    def says(name: str, pattern: str) -> bool:
        file = repository / name
        return file.is_file() and re.search(pattern, file.read_text(errors="replace"), re.MULTILINE) is not None

    if says("package.json", r'"test"\s*:\s*"(?!echo )'):
        locks = (command for lock, command in NODE_TESTS.items() if (repository / lock).exists())
        return next(locks, "npm install --no-package-lock && npm test")
    return next((command for name, pattern, command in OTHER_TESTS if says(name, pattern)), None)


def _as_written(board: Path, folder: Path, repository: str | None) -> str:
    if board.is_relative_to(repository or folder) or "$" in str(board):  # A `$` would be read as a variable.
        return f"$LORENZ_WORKFLOW_DIR/{os.path.relpath(board, folder)}"
    home = Path.home().resolve()
    return f"~/{board.relative_to(home)}" if board.is_relative_to(home) else str(board)
