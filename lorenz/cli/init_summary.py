"""What `lorenz init` tells the user about the workflow that it wrote, and what to do next."""

import os
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from lorenz.cli.board import other_tools_board
from lorenz.cli.detection.recipe import Recipe
from lorenz.cli.detection.repository import Base
from lorenz.cli.init_forge import OriginForge, about_pull_requests
from lorenz.cli.workflows import locate
from lorenz.workflow.load import DEFAULT_WORKSPACE_ROOT


@dataclass(frozen=True)
class Repository:
    """What the new workflow needs to know of the user's repository."""

    top: Path
    base: Base
    hooks: Recipe
    copy: list[str]


def about_delivery(repository: Repository, forge: OriginForge | None) -> Iterator[str]:
    base, hooks = repository.base, repository.hooks
    yield f"The base is {base.branch}: {base.why}. workspace.base changes that."
    if not base.has_commit:
        yield f"{base.branch} has no commit yet. Make one first: workspaces start from it."
    if forge:
        yield from about_pull_requests(forge, repository.top, base.branch)
    else:
        yield f"Agents start from what is committed on {base.branch}. Their work lands there only when you approve it."
    if repository.copy:
        yield f"Each workspace gets a copy of {' and '.join(repository.copy)}, which agents can read (workspace.copy)."
    if hooks.tests:
        yield "Nothing is submitted or merged unless this passes (hooks.verify):"
        yield from (f"  {line}" for line in hooks.tests)
    else:
        yield "No tests were found. Set hooks.verify to your test command, and nothing is merged while it fails."
    for program in (program for program in hooks.programs if not shutil.which(program)):
        yield f"The hooks need {program}, which is not on PATH. Install it, or change them."
    for path in (path for path in hooks.insists_on if os.path.exists(os.path.expanduser(path))):
        yield f"The hooks will stop at {path}, which the sandbox hides. Add it to sandbox.read, if agents may read it."


def about_plain_folders() -> Iterator[str]:
    yield f"This is no git repository, so each issue starts in an empty folder under {DEFAULT_WORKSPACE_ROOT}."
    yield "Finished work waits there for review. Once its issue is done, `lorenz restore` has the folder for 7 days."


def show_next_steps(path: Path, has_board: bool, lands: bool) -> None:
    other = "" if path == locate(None) else f" {shlex.quote(str(path))}"
    option = other and f" --workflow{other}"
    steps = {f"lorenz doctor --live{other}": "try the agent and the hooks" if lands else "check the set-up"}
    if has_board:
        steps[f'lorenz add "Fix the typo"{option}'] = "put a card on the board"
    steps[f"lorenz{other}"] = "start, and follow the link to the dashboard"
    steps[f"lorenz list{option}"] = "later, in another terminal: what waits for you"
    if lands:
        steps[f"lorenz land --all{option}"] = "merge the work that is ready"
    click.echo("\nNext:")
    for command, purpose in steps.items():
        click.echo(f"  {command.ljust(max(map(len, steps)))}  # {purpose}")


def suggest_other_tools_board(project: Path) -> None:
    other = other_tools_board(project)
    if other and other.tool:
        option = f"--board {shlex.quote(os.path.relpath(other.path))}"
        click.echo(f"To use your board of {other.tool.title} instead, run this again with --force {option}.")
