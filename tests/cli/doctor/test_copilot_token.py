import pytest

from lorenz.cli.doctor.agents import copilot_token
from lorenz.model.settings import AgentRecord


@pytest.mark.parametrize(
    ("variables", "passed", "state", "warns"),
    [
        (["GH_TOKEN"], (), "{}", True),
        (["GH_TOKEN"], ("GH_TOKEN",), "{}", False),
        (["GH_TOKEN", "COPILOT_GITHUB_TOKEN"], (), "{}", False),
        (["GH_TOKEN"], (), '{"loggedInUsers": [{"login": "me"}]}', False),
        ([], (), "{}", False),
    ],
)
def test_doctor_warns_if_copilots_only_login_is_withheld(tmp_path, variables, passed, state, warns):
    (tmp_path / "config.json").write_text(state)
    environ = dict.fromkeys(variables, "hunter2") | {"COPILOT_HOME": str(tmp_path)}
    record = AgentRecord(kind="copilot", bridge_command="copilot --acp", pass_env=passed)

    assert bool([*copilot_token("login", record, environ)]) == warns
