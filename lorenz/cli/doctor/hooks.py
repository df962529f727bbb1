"""Hooks that cannot work in a new workspace. None of them is run: `--live` does that.

The hooks are followed in the order of a first run, for as long as it is certain what the workspace and PATH hold.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lorenz.cli.doctor import hook_script
from lorenz.cli.doctor.agents import find_program
from lorenz.cli.doctor.check import Check, check_id
from lorenz.cli.doctor.new_workspace import NewWorkspace
from lorenz.model.settings import HookName, Workflow
from lorenz.workflow.errors import TemplateError
from lorenz.workflow.templates import SAMPLE_ISSUE, render_hook

SET_UP: tuple[HookName, ...] = ("after_create", "before_run")
AFTER_THE_AGENT: tuple[HookName, ...] = ("verify", "after_run", "before_remove")

# A command, and the files of which it needs one in its folder.
_MANIFESTS = {
    r"npm ci": ("package-lock.json", "npm-shrinkwrap.json"),
    r"npm (install|i|test|run [\w:-]+)": ("package.json",),
    r"pnpm (install|i)": ("package.json", "package.yaml", "pnpm-workspace.yaml"),
    r"uv sync": ("pyproject.toml",),
    r"poetry install": ("pyproject.toml",),
    r"bundle install": ("Gemfile", "gems.rb"),
    r"cargo (build|fetch|check|test)": ("Cargo.toml",),
    r"go mod download": ("go.mod", "go.work"),
    r"mix deps\.get": ("mix.exs",),
    r"composer install": ("composer.json",),
}
_PLAIN_OPTIONS = r"( --(?!global|help|version)[\w-]+)*"  # One with a value might name another folder.
_NEEDS_A_REPOSITORY = re.compile(
    r"git (add|branch|checkout|clean|commit|fetch|log|merge|pull|push|rebase|remote|reset|status|submodule|switch)"
)
_INTERPRETER = re.compile(r"(ba|z|da)?sh|source|\.|python[\d.]*|node|ruby|perl")
_HARMLESS = frozenset(("set", "echo", "printf", "true", ":", "pwd", "umask", "sleep"))
_INSTALLS_NO_PROGRAM = re.compile(
    rf"(git|mkdir|cd)( .*)?|(npm (ci|install|i)|pnpm (install|i)|uv sync){_PLAIN_OPTIONS}"
)
_EXPANDS = re.compile(r"[$*?\[{]")


@dataclass
class Knowledge:
    """What is still as it was when the workspace was made."""

    programs: bool
    files: bool = True
    folder: bool = True  # The script is in the workspace's top folder.


def checks(workflow: Workflow) -> Iterator[Check]:
    scripts, workspace = workflow.hooks.scripts, NewWorkspace(workflow)
    if not scripts:
        return
    is_here = workflow.worker.driver == "local"
    # With a relative entry in PATH, a program may be one of the workspace's files.
    has_fixed_path = all(map(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep)))
    known, found = Knowledge(programs=is_here and has_fixed_path), []
    for name in SET_UP:
        known.folder = True
        found += _check(workflow, name, workspace, known)
    for name in AFTER_THE_AGENT:
        found += _check(workflow, name, workspace, Knowledge(known.programs, files=False))
    found += _check(workflow, "notify", workspace, Knowledge(has_fixed_path, files=False, folder=False))
    yield from found or [Check("ok", "hooks", "No fault shows in the hooks' text. `lorenz doctor --live` runs them.")]


def _check(workflow: Workflow, name: HookName, workspace: NewWorkspace, known: Knowledge) -> list[Check]:
    """Its first fault, if it has one. Updates `known`."""

    def report(is_certain: bool, fault: str) -> list[Check]:
        known.files = known.programs = False
        line = workflow.lines.get(f"hooks.{name}")
        place = f"hooks.{name} ({workflow.path}:{line})" if line else f"hooks.{name}"
        return [Check("error" if is_certain else "warning", check_id("hook", name), f"{place}: {fault}")]

    try:
        script = render_hook(workflow.hooks.scripts.get(name, ""), SAMPLE_ISSUE)
    except TemplateError:  # The check of the templates reports it.
        known.files = known.programs = False
        return []
    if script and (fault := _syntax_error(script)):
        return report(workflow.worker.driver == "local", fault)  # A worker may have a later bash.
    for command in hook_script.read(script):
        if command is None or any(re.search(r"PATH|^GIT_|^BUNDLE_|^UV_", each) for each in command.variables):
            known.files = known.programs = False
            break
        if not (words := command.words) or words[0] in _HARMLESS:
            continue
        if known.files and (fault := _fault_among_files(words, workspace)):
            return report(command.is_decisive and workspace.is_certain, fault)
        if known.folder and (fault := _left_behind(words, workflow, workspace)):
            return report(False, fault)
        if known.programs and (fault := _missing(words)):
            return report(False, fault)
        known.files = False
        known.programs &= bool(_INSTALLS_NO_PROGRAM.fullmatch(" ".join(words)))
        known.folder &= words[0] not in ("cd", "pushd", "source", ".")
    return []


def _syntax_error(script: str) -> str | None:
    reading = ["bash", "--norc", "-O", "extglob", "-n"]  # It runs nothing.
    ran = subprocess.run(reading, input=script, capture_output=True, text=True, errors="replace", check=False)
    complaint = re.sub(r"(?m)^bash: (line \d+: )?", "", ran.stderr)
    return f"bash cannot read it: {' '.join(complaint.split())}. Correct the script." if ran.returncode else None


def _fault_among_files(words: list[str], workspace: NewWorkspace) -> str | None:
    line = " ".join(words)
    if words[:2] == ["git", "clone"] and words[-1] in (".", "./", "$PWD") and workspace.is_checkout:
        cause = "it clones into the workspace, which workspace.repo has already made a checkout"
        return f"{cause}. Remove the `git clone`, or workspace.repo."
    if _NEEDS_A_REPOSITORY.fullmatch(" ".join(words[:2])) and not workspace.is_checkout:
        return f"`git {words[1]}` needs a repository, {workspace.why_not()}"
    for pattern, manifests in _MANIFESTS.items():
        if re.fullmatch(pattern + _PLAIN_OPTIONS, line) and all(map(workspace.lacks, manifests)):
            return f"`{line}` needs {manifests[0]}, {workspace.why_not()}"
    if (path := _needed_path(words)) and workspace.lacks(path):
        return f"it needs {path}, {workspace.why_not(path)}"
    if path == words[0] and workspace.is_not_executable(path):
        return f"{path} is not executable as committed. Run `git add --chmod=+x {path}`, and commit."
    return None


def _left_behind(words: list[str], workflow: Workflow, workspace: NewWorkspace) -> str | None:
    """A script that the user has, and that no workspace gets."""
    if not (path := _needed_path(words)) or words[0] == "cd":
        return None
    copies = re.search(r"\b(cp|ln|rsync|tar)\s", "\n".join(workflow.hooks.scripts.get(name, "") for name in SET_UP))
    if not copies and workspace.is_only_the_users(path):
        return f"it needs {path}, {workspace.why_not(path)}"
    return None


def _needed_path(words: list[str]) -> str | None:
    """What the command runs, reads or enters, if that is a fixed path inside the workspace."""
    program, first = words[0], "".join(words[1:2])
    runs_a_script = _INTERPRETER.fullmatch(program) and Path(first).suffix
    copies_one_file = program == "cp" and len(words) == 3
    if "/" in program:
        path = program
    elif program == "cd" or runs_a_script or copies_one_file:
        path = first
    elif found := re.fullmatch(r"(?:uv |python[\d.]* -m )?pip3? install -r (\S+)", " ".join(words)):
        path = found[1]
    else:
        return None
    is_fixed = Path(path).parts and not _EXPANDS.search(path)
    may_be_elsewhere = ".." in path or ":" in path or path.startswith(("/", "~", "-"))
    return path if is_fixed and not may_be_elsewhere else None


def _missing(words: list[str]) -> str | None:
    program = words[0]
    is_in_the_workspace = "/" in program and not program.startswith(("/", "~"))
    if is_in_the_workspace or _EXPANDS.search(program) or find_program(program):
        return None
    return f"a login shell finds no program {program}. Install it, or give its full path."
