"""Which protection is in force, and guardrails that are set but would not hold."""

import os
from collections.abc import Iterator

from lorenz.cli.doctor.check import Check, check_id
from lorenz.git.diagnosis import refusal
from lorenz.model.bridges import REPORTING_COST, bridge_family
from lorenz.model.repos import is_url
from lorenz.model.settings import AgentRecord, Workflow
from lorenz.sandbox.protection import describe_protection


def checks(workflow: Workflow, records: dict[str, AgentRecord]) -> Iterator[Check]:
    """`records` are the agents that the workflow may select."""
    protection, detail = describe_protection(workflow)
    yield Check("warning" if protection in ("agent", "off") else "ok", "sandbox", detail)
    if protection == "landlock":
        for key, paths in (("read", workflow.sandbox.read), ("write", workflow.sandbox.write)):
            for path in (each for each in paths if not os.path.exists(os.path.expanduser(each))):
                yield Check("warning", "sandbox_path", f"sandbox.{key} has {path}, which must exist to be allowed.")
    caps = " and ".join(f"budget.{key}" for key in ("issue_usd", "daily_usd") if getattr(workflow.budget, key))
    for name, record in records.items():
        if caps and not record.prices and bridge_family(record.bridge_command) not in REPORTING_COST:
            message = f"{record.kind} is not known to report its cost, so its runs may not count towards {caps}."
            fix = f"Set agents.{record.kind}.prices, or cap tokens instead."
            yield Check("warning", check_id("budget_cost", name), f"{message} {fix}")
    if workflow.workspace.repo:
        yield _repository(workflow.workspace.repo, workflow.workspace.base, workflow.forge is not None)


def _repository(repo: str, base: str | None, has_forge: bool) -> Check:
    if cause := refusal(repo, None if has_forge else base):
        return Check("error", "workspace_repo", cause)
    if has_forge:
        return Check("ok", "workspace_repo", f"Workspaces start from the forge's {base or 'default branch'}.")
    if is_url(repo):
        return Check("ok", "workspace_repo", "It is a URL, which the first run will fetch.")
    return Check("ok", "workspace_repo", f"Workspaces start from {base or 'HEAD'} of {os.path.expanduser(repo)}.")
