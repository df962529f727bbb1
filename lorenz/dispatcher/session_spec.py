"""Turning a `RunSpec`, which has the whole workflow, into a `SessionSpec`, so that no Session loads a workflow."""

import re

from lorenz.dispatcher.skill_catalog import catalog
from lorenz.model.bridges import expected_family
from lorenz.model.jobs import RunSpec
from lorenz.model.routing import agent_for
from lorenz.model.runs import PROMPT_FAILURE
from lorenz.model.session import ReviewSpec, SessionSpec
from lorenz.workflow.errors import TemplateError
from lorenz.workflow.review_prompt import review_template
from lorenz.workflow.templates import render_prompt

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_]")


def session_spec(run: RunSpec) -> SessionSpec:
    """It renders the prompt and reads the skills' files, so it is not for an inbox's thread."""
    workflow, is_author = run.workflow, run.role == "author"
    agent = agent_for(run.issue, workflow, run.slot)
    family = expected_family(agent) if agent.executor == "acp" else None
    # One call in a Jinja template can keep every thread of its process waiting for any time, so not in this one.
    prompt, failure = _prompt(run) if is_author and workflow.prompt_engine == "liquid" else (None, None)
    return SessionSpec(
        id=run.id,
        issue=run.issue,
        owner=run.owner,
        slot=run.slot,
        location=run.location,
        earlier=run.earlier,
        former_use=run.former_use,
        checkout=run.checkout,
        conversation=run.conversation if is_author else None,
        heard=run.heard,
        sent_back=run.sent_back and is_author,
        waited_for=run.waited_for if is_author else None,
        agent=agent,
        family=family,
        max_turns=workflow.profile(run.issue.state).max_turns,
        prompt=prompt,
        attempt=run.attempt,
        ensemble_size=run.ensemble_size,
        review=None if is_author else ReviewSpec(*review_template(workflow), run.to_review),
        failure=failure,
        template=workflow.prompt,
        skills=workflow.skills,
        skill_catalog=catalog(workflow.skills, family),
        mcp_name=f"lorenz_{_NOT_IN_A_NAME.sub('_', workflow.tracker.name)}",
        withheld=tuple(name for name in workflow.credential_env if name not in agent.pass_env),
        hooks=workflow.hooks,
        sandbox=workflow.sandbox,
        approvals=workflow.approvals,
        budget=workflow.budget,
        workers=workflow.worker,
        orphan_grace_ms=workflow.orphan_grace_ms,
    )


def _prompt(run: RunSpec) -> tuple[str, str | None]:
    """The rendered prompt and None, or an empty one and the reason why it could not be rendered."""
    try:
        attempt, size = run.attempt or None, run.ensemble_size
        return render_prompt(run.workflow, run.issue, attempt=attempt, slot=run.slot, ensemble_size=size), None
    except TemplateError as error:
        return "", f"{PROMPT_FAILURE}{error}"
