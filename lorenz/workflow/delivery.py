"""`delivery`, `review` and `tools.lorenz`, which must fit the tracker's states and the rest of the workflow."""

from lorenz.model.issue import is_cancellation
from lorenz.model.settings import DeliverySettings, Hooks, Profile, ReviewSettings, TrackerSettings
from lorenz.workflow.packs import LORENZ_PACK
from lorenz.workflow.reader import Section, in_own_case, suggest


def read_delivery(root: Section, tracker: TrackerSettings, hooks: Hooks) -> DeliverySettings | None:
    if "delivery" not in root.given:
        return None
    section, report = root["delivery"], root.report
    states = {key: section[key].strip() for key in ("review_state", "done_state")}
    delivery = DeliverySettings(**(section.values() | states))
    if not (root["workspace"]["repo"] or "").strip():
        report.error("delivery needs workspace.repo", section.line(), "Name the repository to land in, as `repo: .`.")
    has_ci = delivery.via == "pull_request" and root["forge"]["expect_checks"]
    has_a_check = "verify" in hooks.scripts or "review" in root.given or has_ci
    if delivery.approval == "checks" and not has_a_check:
        fix = "Set hooks.verify or review.agent, or write `approval: person`."
        report.error("delivery.approval is checks, but nothing checks the work", section.line("approval"), fix)
    waiting, done = delivery.review_state, delivery.done_state
    if not waiting or tracker.is_active(waiting) or tracker.is_terminal(waiting):
        message = f'delivery.review_state is "{waiting}", in which an issue would not wait'
        fix = "Name a state that is in neither tracker.active_states nor tracker.terminal_states."
        report.error(message, section.line("review_state"), fix)
    if not tracker.is_terminal(done) or is_cancellation(done):
        finishing = [state for state in tracker.terminal_states if not is_cancellation(state)]
        fix = f"Use one of: {', '.join(finishing)}." if finishing else "Add it to tracker.terminal_states."
        report.error(
            f'delivery.done_state is "{done}", which does not finish an issue', section.line("done_state"), fix
        )
    return delivery


def read_review(root: Section, base: Profile) -> ReviewSettings | None:
    if "review" not in root.given:
        return None
    section, report = root["review"], root.report
    if "delivery" not in root.given:
        report.error("review needs delivery", section.line(), "Add `delivery: {approval: person}`.")
    if not (agent := in_own_case((section["agent"] or "").strip(), base.agents)):
        report.error("review.agent is required", section.line(), f"Use one of: {', '.join(base.agents)}.")
    elif agent not in base.agents:
        report.error(f"review.agent: agents.{agent} is not defined", section.line("agent"), suggest(agent, base.agents))
    return ReviewSettings(agent=agent, prompt=section["prompt"] if (section["prompt"] or "").strip() else None)


def names_lorenz_pack(tools: Section) -> bool:
    named = [section for name, section in tools.named.items() if name.lower() == LORENZ_PACK]
    for section in (section for section in named if section.options):
        tools.report.error(f"{section.path} takes no options", section.line(), f"Write `{LORENZ_PACK}: {{}}`.")
    return bool(named)
