"""Renders prompts and hooks."""

import re
from importlib import import_module
from typing import Any

from lorenz.model.issue import Blocker, Issue
from lorenz.model.settings import Workflow
from lorenz.workflow import liquid_engine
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


def continuation_prompt(turn: int, max_turns: int) -> str:
    return (
        "Continuation guidance:\n\n"
        "- Your last turn ended normally, but the issue is still in an active state.\n"
        f"- This is turn {turn} of {max_turns} in this run.\n"
        "- Pick up from the workspace and your notes as they are now; do not start over.\n"
        "- The task is earlier in this thread, so there is no need to restate it.\n"
        "- Keep working for as long as the issue is active, unless you are truly blocked."
    )


def render_hook(script: str, issue: Issue) -> str:
    return liquid_engine.render(script, issue_variables(issue), hook=True) if is_template(script) else script


def preload(workflow: Workflow) -> None:
    """Imports all that rendering needs, so that an upgrade cannot change it under a running Session."""
    engine_named(workflow.prompt_engine).parse(workflow.prompt)
    if workflow.prompt_engine == "jinja2":
        import_module("jinja2.debug")  # Jinja imports it at the first error.


def preload_engines() -> None:
    """`preload`, for a worker agent, which may be sent any workflow."""
    engine_named("jinja2")
    import_module("jinja2.debug")


def engine_named(name: str) -> Any:
    return import_module("lorenz.workflow.jinja_engine") if name == "jinja2" else liquid_engine


def is_template(script: str) -> bool:
    """Whether a hook is a template. `docker ps --format '{{.ID}}'` is not."""
    opening = re.search(r"\{[{%]", script)
    return bool(opening and re.search(r"issue[.\[]", script[opening.end() :]))
