"""Codex where Lorenz has no Landlock, so that only Codex's own sandbox could apply."""

from pathlib import Path

import pytest

from lorenz.sandbox.kernel import ABI_VARIABLE
from lorenz.sandbox.protection import CONTAINER_VARIABLE
from tests.support.agents import published
from tests.support.agents.card import CARD, REVIEW, TITLE, kept, reaches
from tests.support.agents.harness import PYTHON
from tests.support.rig import until

pytestmark = pytest.mark.agents


def without_namespaces(**config):
    command = f"{PYTHON} {Path(published.__file__).with_name('no_namespaces.py')} {published.command('codex')}"
    return {"agents": {"codex": {"bridge_command": command, "provider_config": config}}}


def test_a_run_whose_commands_all_fail_in_bubblewrap_fails_and_says_why(start):
    rig = start("codex", without_namespaces())
    rig.env[ABI_VARIABLE] = "0"
    comment = {"tool": "local_comment", "arguments": {"issueId": CARD, "body": "Nothing works"}}
    rig.scripts[TITLE] = [{"shell": "echo 42 > result"}, comment]
    rig.serve()
    run, *_ = until("a run ends", lambda: [run for run in rig.runs() if run["outcome"] != "running"], 90)
    assert run["outcome"] == "failed" and "bwrap: " in str(run) and CONTAINER_VARIABLE in str(run)


@pytest.mark.parametrize(
    ("env", "config"), [({CONTAINER_VARIABLE: "1"}, {}), ({}, {"sandbox_mode": "danger-full-access"})]
)
def test_each_remedy_works_without_user_namespaces_and_rules_still_see_commands(start, env, config):
    rig = start("codex", without_namespaces(**config) | {"approvals": {"deny": ["touch"]}})
    rig.env |= env | {ABI_VARIABLE: "0"}
    rig.scripts |= {"was denied, and was not": [REVIEW], TITLE: [{"shell": "echo 42 > result"}, {"shell": "touch no"}]}
    rig.serve()
    reaches(rig, CARD, "review")
    assert kept(rig, "result") == "42" and rig.logged("approval_denied") and not rig.logged("agent_warning")


def test_codexs_own_sandbox_is_as_the_workflow_sets_it_up(start, tmp_path):
    table = {"network_access": True, "writable_roots": [str(tmp_path)], "exclude_slash_tmp": True}
    rig = start("codex", {"agents": {"codex": {"provider_config": {"sandbox_workspace_write": table}}}})
    rig.env[ABI_VARIABLE] = "0"
    connect = f"echo > /dev/tcp/127.0.0.1/{rig.model.server_port} && echo connected > result"
    rig.scripts[TITLE] = [{"shell": f"{connect}; touch {tmp_path}/allowed ~/refused"}, REVIEW]
    rig.serve()
    reaches(rig, CARD, "review")
    assert kept(rig, "result") == "connected" and (tmp_path / "allowed").exists()
    assert not (rig.home / "refused").exists()
