import msgspec
from msgspec.structs import replace

from lorenz.dispatcher.session_spec import session_spec
from lorenz.model.settings import AgentRecord, Profile, TrackerSettings
from tests.support import samples


def test_a_session_gets_its_own_agent_and_the_rendered_prompt_and_nothing_of_the_others():
    mine = AgentRecord(kind="mine", bridge_command="codex-acp", pass_env=("GH_TOKEN",))
    other = AgentRecord(kind="other", bridge_command="x", provider_config={"key": "of-the-other"})
    workflow = replace(
        samples.workflow(),
        prompt="Do {{ issue.identifier }}.",
        tracker=TrackerSettings(provider="linear", api_key="of-the-tracker"),
        base=Profile(kind="other", agents={"mine": mine, "other": other}),
        credential_env=("LINEAR_API_KEY", "GH_TOKEN"),
    )
    spec = session_spec(samples.run_spec(workflow=workflow, issue=samples.issue("A-1", labels=("lorenz:mine",))))
    assert (spec.agent, spec.family, spec.prompt, spec.withheld) == (mine, "codex", "Do A-1.", ("LINEAR_API_KEY",))
    assert b"of-the-" not in msgspec.json.encode(spec)


def test_a_prompt_that_cannot_be_rendered_is_the_runs_failure_and_not_the_dispatchers():
    spec = session_spec(samples.run_spec(workflow=replace(samples.workflow(), prompt="{{ no_such }}")))
    assert spec.failure.startswith("the prompt could not be rendered: ") and "no_such" in spec.failure


def test_a_jinja_prompt_is_left_to_the_session():
    workflow = replace(samples.workflow(), prompt="{{ 1 / 0 }}", prompt_engine="jinja2")
    spec = session_spec(samples.run_spec(workflow=workflow))
    assert (spec.prompt, spec.failure, spec.template) == (None, None, "{{ 1 / 0 }}")
