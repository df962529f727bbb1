"""`lorenz init`: a first workflow."""

import os
import shutil
from pathlib import Path

import click

from lorenz.cli.board import board_in, new_board_path
from lorenz.cli.detection.files import files_of
from lorenz.cli.detection.repository import find_base, find_repository, git, ignored_env_files
from lorenz.cli.detection.toolchains import hooks_for
from lorenz.cli.init_forge import choose_forge, on_forge
from lorenz.cli.init_summary import (
    Repository,
    about_delivery,
    about_plain_folders,
    show_next_steps,
    suggest_other_tools_board,
)
from lorenz.cli.options import workflow_argument
from lorenz.cli.starter import render
from lorenz.cli.workflows import load, locate, peek
from lorenz.git.diagnosis import refusal
from lorenz.model.bridges import BRIDGES, REPORTING_COST, Family, install_hint
from lorenz.model.settings import Overrides
from lorenz.sdk import Starter
from lorenz.skills import copy_skills
from lorenz.tracker.local.board import DEFAULT_PREFIX, Board
from lorenz.tracker.local.checks import suitable_states
from lorenz.tracker.local.formats import detect
from lorenz.workflow.agent_folders import agent_folder
from lorenz.workflow.load import DEFAULT_WORKSPACE_ROOT
from lorenz.workflow.plugins import PluginError, tracker_provider


@click.command()
@workflow_argument
@click.option("--agent", type=click.Choice(BRIDGES, case_sensitive=False), help="By default, one on PATH.")
@click.option(
    "--tracker",
    default="local",
    metavar="NAME",
    help="local (the default), github, gitlab, gitea, linear, jira, slack or discord.",
)
@click.option(
    "--board",
    "board_folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Use the cards that are there, such as those of Backlog.md, taskmd or kanban-md.",
)
@click.option(
    "--via",
    type=click.Choice(["merge", "pull_request"]),
    help="Merge work here (the default), or open pull requests on origin.",
)
@click.option(
    "--forge",
    "provider",
    metavar="PROVIDER",
    help="github, gitlab or gitea, if origin's URL does not show it. It implies pull requests.",
)
@click.option("--forge-url", "site", metavar="URL", help="The forge's web address, if it differs from origin's.")
@click.option("--base", metavar="BRANCH", help="The local branch on which work lands. By default, the main one.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@click.option("--skills", is_flag=True, help="Copy Lorenz's skills to skills/, beside a new or an existing workflow.")
def init(
    workflow_path: str | None,
    agent: Family | None,
    tracker: str,
    board_folder: Path | None,
    via: str | None,
    provider: str | None,
    site: str | None,
    base: str | None,
    force: bool,
    skills: bool,
) -> None:
    """Write a short WORKFLOW.md. In a git repository, work is tested, and merged once you approve it.

    On a terminal, it asks whether to open pull requests on origin.
    """
    path, tracker = locate(workflow_path), tracker.lower()
    starter = None if tracker == "local" else _starter_of(tracker)
    if starter and board_folder:
        raise click.ClickException(f"--board is for the local board, and --tracker names {tracker}. Give only one.")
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
    agent = agent or _installed_agents()[0]
    repository = _inspect(folder, base)
    top = repository.top if repository else None
    origin, by_pull_request = choose_forge(top, via, provider, site)
    forge = origin if by_pull_request else None
    if starter and origin and origin.provider == tracker:
        starter = on_forge(starter, origin)
    board = board_in(board_folder) if board_folder else _board(folder / path.name, top)
    states = suitable_states(board.format)
    text = render(
        "init",
        agent=agent,
        reports_cost=agent in REPORTING_COST,
        reviewer=next((other for other in _installed_agents() if other != agent), agent),
        tracker=tracker,
        starter=starter,
        states=starter or states,
        skills=skills,
        board=_as_written(Path(board.path), folder, top),
        id_prefix=board.id_prefix != DEFAULT_PREFIX and board.id_prefix,
        format=detect(board.path, board.id_prefix).name != board.format.name and board.format.name,
        board_in_checkout=_in_checkout(board, top),
        workspaces=DEFAULT_WORKSPACE_ROOT,
        repository=repository,
        forge=forge,
        repo=top and os.path.relpath(top, folder),
    )
    path.write_text(text, encoding="utf-8")

    click.echo(f"Wrote {path}, for {agent} and {tracker if starter else 'a local board'}.")
    if not starter:
        os.makedirs(board.path, exist_ok=True)
        click.echo(f"The cards are the Markdown files in {board.format.cards_folder}.")
        if board.tool:
            click.echo(f"It is a board of {board.tool.title}. Agents take every card in {' or '.join(states.active)}.")
        elif not board_folder:
            suggest_other_tools_board(top or folder)
        if repository and git(Path(board.path), "rev-parse", "--is-inside-work-tree") == "true":
            click.echo("`git clean` can delete the cards there that are not committed.")
    if repository and git(folder, "ls-files", "--", path.name) == "":
        click.echo(f"Commit {path.name}, or `git clean` will delete it.")
    click.echo()
    for line in about_delivery(repository, forge) if repository else about_plain_folders():
        click.echo(line)
    has_chosen_delivery = forge or via
    if origin and not has_chosen_delivery:
        click.echo(f"For pull requests on {origin.name}, run this again with --force --via pull_request.")
    click.echo("\nAgents run unattended, within the caps under `budget`. `lorenz doctor` says which sandbox they get.")
    if not skills:
        click.echo("`lorenz init --skills` adds skills to commit, resolve conflicts and debug a run.")
    if starter:
        click.echo(f"\n{starter.next_steps.strip()}")
    if not shutil.which(BRIDGES[agent].executable):
        click.echo(
            f"\n{BRIDGES[agent].executable} is not on PATH. Install it (it needs Node.js):\n  {install_hint(agent)}"
        )
    show_next_steps(path, has_board=not starter, lands=repository is not None)


def _inspect(folder: Path, wanted_base: str | None) -> Repository | None:
    if not (top := find_repository(folder)):
        if wanted_base:
            raise click.ClickException(f"--base names a branch, and {folder} is in no git repository.")
        return None
    base = find_base(top, wanted_base)
    # One with no commit yet will work after its first, so it only gets a reminder.
    if base.has_commit and (cause := refusal(str(top), base.branch)):
        raise click.ClickException(f"{cause} No workflow was written.")
    hooks = hooks_for(files_of(top, base), folder.relative_to(top).as_posix())
    return Repository(top, base, hooks, ignored_env_files(top, folder))


def _starter_of(tracker: str) -> Starter:
    try:
        starter = tracker_provider(tracker).starter
    except PluginError as error:
        raise click.ClickException(f"{error}. {error.fix}") from None
    if starter is None:
        raise click.ClickException(f"The {tracker} tracker has no starter. Run `lorenz init`, and edit its `trackers`.")
    return starter


def _board(workflow: Path, repository: Path | None) -> Board:
    """The one that this project has, or else where a new one goes."""
    try:
        if workflow.exists() and peek(workflow).tracker.provider == "local":
            options = load(workflow, Overrides(), resolve_secrets=False).tracker.options
            if os.path.isdir(options["path"]):
                return Board.of(options)
    except click.ClickException:
        advice = "If your cards are in another folder, run this again with --force --board FOLDER."
        click.echo(f"warning: the old {workflow.name} does not load, so its board is not known. {advice}", err=True)
    beside = workflow.parent / ".lorenz/local"
    git_folder = git(workflow.parent, "rev-parse", "--absolute-git-dir")
    if beside.exists() or not repository or not git_folder:
        return Board(beside)
    return Board(new_board_path(workflow, repository, Path(git_folder)))


def _in_checkout(board: Board, repository: Path | None) -> str | None:
    """Its path in the repository, if a workspace may have a copy of it."""
    folder = Path(board.path)
    if not repository or repository not in folder.parents:
        return None
    is_tracked = board.tool or git(repository, "ls-files", "--", board.path)
    return folder.relative_to(repository).as_posix() if is_tracked else None


def _installed_agents() -> list[Family]:
    """Those whose bridge is ready, then those whose own program shows that the user has an account."""
    found = [agent for agent, bridge in BRIDGES.items() if shutil.which(bridge.executable)]
    found += [agent for agent in BRIDGES if shutil.which(agent)]
    # A tool for database migrations and one for AWS have the names `goose` and `copilot` too.
    has_settings = {agent for agent in found if agent_folder(agent, os.environ).is_dir()}
    return [agent for agent in found if agent not in ("goose", "copilot") or agent in has_settings] or ["claude"]


def _as_written(board: Path, folder: Path, repository: Path | None) -> str:
    if board.is_relative_to(repository or folder) or "$" in str(board):  # A `$` would be read as a variable.
        return f"$LORENZ_WORKFLOW_DIR/{os.path.relpath(board, folder)}"
    home = Path.home().resolve()
    return f"~/{board.relative_to(home)}" if board.is_relative_to(home) else str(board)
