"""The keys of budgets, prices and approvals."""

import re

import pytest

from lorenz.model.settings import Approvals, Prices
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import load_workflow


@pytest.fixture
def load(tmp_path):
    def load(front, **environ):
        source = f"---\ntracker: {{kind: memory}}\n{front}\n---\n"
        return load_workflow(tmp_path / "WORKFLOW.md", source=source, environ={"HOME": str(tmp_path), **environ})

    return load


def test_the_keys_reach_their_settings(load, tmp_path):
    workflow = load(
        "budget: {failures: 0, daily_usd: '2.50'}\napprovals: {deny: [sudo]}\nworkspace: {repo: ./app/, base: dev}\n"
        "agents: {codex: {prices: {input: 1.25, output: 10}}}"
    )
    assert (workflow.budget.failures, workflow.budget.idle_runs, workflow.budget.daily_usd) == (0, 3, 2.5)
    assert workflow.approvals == Approvals(deny=("sudo",))
    assert (workflow.workspace.repo, workflow.workspace.base) == (f"{tmp_path}/app", "dev")
    assert workflow.base.agents["codex"].prices == Prices(input=1.25, output=10)
    assert len(load("workspace: {isolation: none}\nhooks: {verify: a, notify: b}").hooks.scripts) == 2
    assert load("workspace: {repo: 'git@host.invalid:a/b'}").workspace.repo == "git@host.invalid:a/b"
    workflow = load("workspace: {repo: $REPO}", REPO="https://me:hunter2@host.invalid/a")
    assert "hunter2" in workflow.secrets and "REPO" in workflow.credential_env


@pytest.mark.parametrize(
    ("front", "message"),
    [
        ("budget: {issue_usd: $5}", "budget.issue_usd must be an amount of dollars"),
        ("budget: {daily_usd: '1,50'}", "budget.daily_usd must be an amount of dollars"),
        ("approvals: {deny: ['']}", "approvals.deny must not contain blank patterns"),
        ("agents: {codex: {prices: {input: 1}}}", "agents.codex.prices needs output"),
        ("workspace: {repo: ., isolation: none}", "does not support workspace.repo"),
        ("workspace: {repo: ., base: --all}", "workspace.base is no branch"),
        ("workspace: {repo: $REPO}", "$REPO, which is not set"),
    ],
)
def test_a_wrong_key_is_named_with_its_line(load, front, message):
    with pytest.raises(WorkflowError, match=rf"{re.escape(message)}.*WORKFLOW.md:3"):
        load(front)
