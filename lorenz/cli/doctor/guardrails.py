"""Guardrails that are set, and would not hold."""

import os
import shutil
import subprocess
from collections.abc import Iterator

from lorenz.cli.doctor.check import Check, check_id
from lorenz.model.bridges import bridge_family
from lorenz.model.repos import is_url
from lorenz.model.settings import AgentRecord, Workflow


def checks(workflow: Workflow, records: dict[str, AgentRecord]) -> Iterator[Check]:
    """`records` are the agents that the workflow may select."""
    caps = " and ".join(f"budget.{key}" for key in ("issue_usd", "daily_usd") if getattr(workflow.budget, key))
    for name, record in records.items():
        if caps and not record.prices and bridge_family(record.bridge_command) != "claude":
            message = f"{record.kind} is not known to report its cost, so its runs may not count towards {caps}."
            fix = f"Set agents.{record.kind}.prices, or cap tokens instead."
            yield Check("warning", check_id("budget_cost", name), f"{message} {fix}")
    if workflow.workspace.repo and workflow.worker.driver == "local":
        yield _repository(workflow.workspace.repo, workflow.workspace.base)


def _repository(repo: str, base: str | None) -> Check:
    if not shutil.which("git"):
        return Check("error", "workspace_repo", "workspace.repo needs git, which is not on PATH. Install it.")
    if is_url(repo):
        return Check("ok", "workspace_repo", "It is a URL, which the first run will fetch.")
    path = os.path.expanduser(repo)
    git_folder = next(filter(os.path.exists, [os.path.join(path, ".git")]), path)

    def knows(*arguments: str) -> bool:
        return not subprocess.run(["git", "--git-dir", git_folder, *arguments], capture_output=True).returncode

    if not knows("rev-parse", "--git-dir"):
        return Check("error", "workspace_repo", f"{path} is not the top of a git repository. Correct workspace.repo.")
    if not any(knows("rev-parse", "--verify", f"{name}^{{commit}}") for name in _spellings(base)):
        fix = "Make a commit there, or correct workspace.base." if base else "Make a commit there."
        return Check("error", "workspace_repo", f"{path} has no commit at {base or 'HEAD'}. {fix}")
    return Check("ok", "workspace_repo", f"Workspaces start from {base or 'HEAD'} of {path}.")


def _spellings(base: str | None) -> tuple[str, ...]:
    """To a workspace, the repository is `origin`."""
    return (base.removeprefix("origin/"), f"refs/heads/{base}") if base else ("HEAD",)
