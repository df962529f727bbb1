"""Renders prompts and hooks."""

import re
from importlib import import_module
from typing import Any

from lorenz.model.issue import Blocker, Issue
from lorenz.model.settings import Workflow
from lorenz.workflow.variables import issue_variables, prompt_variables

# Valid in both engines.
DEFAULT_PROMPT = """\
You are working on an issue from the team's tracker.

Identifier: {{ issue.identifier }}
Title: {{ issue.title }}

{% if issue.description %}{{ issue.description }}{% else %}The issue has no description.{% endif %}"""

SAMPLE_ISSUE = Issue(
    id="sample-1",
    identifier="SAMPLE-1",
    title="A sample issue",
    state="Todo",
    state_type="unstarted",
    description="What the issue asks for.",
    priority=2,
    labels=("bug", "backend"),
    blockers=(Blocker("sample-0", "SAMPLE-0", "Done", "completed"),),
    url="https://tracker.example/SAMPLE-1",
    branch_name="sample-1",
    created_at="2026-01-01T00:00:00.000Z",
    updated_at="2026-01-02T00:00:00.000Z",
    assignee_id="someone",
)


def render_prompt(workflow: Workflow, issue: Issue, *, attempt: int | None, slot: int, ensemble_size: int) -> str:
    variables = prompt_variables(issue, attempt, slot, ensemble_size)
    return str(engine_named(workflow.prompt_engine).render(workflow.prompt, variables))


def render_hook(script: str, issue: Issue) -> str:
    if not is_template(script):
        return script
    return str(engine_named("liquid").render(script, issue_variables(issue), hook=True))


def engine_named(name: str) -> Any:
    """Imported late, since most Sessions render nothing."""
    return import_module(f"lorenz.workflow.{'jinja' if name == 'jinja2' else 'liquid'}_engine")


def is_template(script: str) -> bool:
    """Whether a hook is a template. `docker ps --format '{{.ID}}'` is not."""
    opening = re.search(r"\{[{%]", script)
    return bool(opening and re.search(r"issue[.\[]", script[opening.end() :]))
