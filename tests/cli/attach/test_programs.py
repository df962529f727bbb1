"""How `lorenz attach` starts an agent's own program."""

import shlex
import tomllib

import pytest

from lorenz.cli.attach.programs import family_to_reopen, reopening
from lorenz.model.settings import AgentRecord
from lorenz.session.acp.run_settings import RunSettings
from lorenz.workflow.redaction import names_a_secret


@pytest.mark.parametrize(
    ("command", "family"),
    [
        ("claude-agent-acp", "claude"),
        ("A='b c' npx -y @agentclientprotocol/codex-acp@2", "codex"),
        ("cd sub && '/my tools/gemini' --acp -m pro", "gemini"),
        ("A=1 /opt/goose acp", "goose"),
        ("bash -c 'opencode acp'", None),
        ("bash -c 'exec claude-agent-acp'", None),
        ("claude-agent-acp | tee log", None),
        ("claude-agent-acp  # a remark", None),
        ("./my-wrapper", None),
    ],
)
def test_only_a_command_that_ends_with_a_bridge_can_reopen_a_conversation(command, family):
    assert family_to_reopen(AgentRecord(kind="claude", bridge_command=command)) == family


def test_codex_gets_the_workflows_settings_but_no_secret_in_its_arguments():
    provider = {"env_key": "MY_KEY", "experimental_bearer_token": "hunter2", "query_params": {"a.b": "c"}}
    config = {"model": 'a "b"', "model_providers": {"mine": provider}}
    record = AgentRecord(kind="codex", bridge_command="codex-acp", provider_config=config)
    program = reopening(record, "codex", "id", RunSettings(), lambda name, _value: names_a_secret(name))

    settings = tomllib.loads("\n".join(word for word in shlex.split(program.command) if "=" in word))
    del provider["experimental_bearer_token"]
    assert settings == config and program.left_out == ("model_providers.mine.experimental_bearer_token",)
