"""The settings with which each page of the manual opens can be copied as they are."""

import re
import shutil
from pathlib import Path

import pytest

from lorenz.workflow.load import load_workflow

PROJECT = Path(__file__).parents[2]
TRACKER_PAGES = ("trackers", "local-board", "linear", "jira", "github", "gitlab", "gitea", "slack", "discord")
WORKER_PAGES = ("workers", "ssh", "docker", "kubernetes", "worker-agents")
OTHER_PAGES = ("delivery", "guardrails", "workspaces", "git", "agents", "security")
TOKENS = "LINEAR_API_KEY JIRA_API_KEY GITHUB_TOKEN GITLAB_TOKEN GITEA_TOKEN SLACK_BOT_TOKEN DISCORD_BOT_TOKEN"
IDS = {"SLACK_BOT_USER_ID": "U0LORENZ", "DISCORD_GUILD_ID": "1" * 18, "DISCORD_BOT_USER_ID": "2" * 18}


@pytest.mark.parametrize("page", [*TRACKER_PAGES, *WORKER_PAGES, *OTHER_PAGES])
def test_the_first_sample_loads_without_a_warning(page, tmp_path):
    sample = re.search(r"(?s)```yaml\n(.*?)```", (PROJECT / "docs" / f"{page}.md").read_text())[1]
    tracker = "" if page in TRACKER_PAGES else "tracker: {kind: local}\n"
    (tmp_path / "WORKFLOW.md").write_text(f"---\n{tracker}{sample}---\n")
    shutil.copy(PROJECT / "deploy" / "kubernetes" / "pod.yaml", tmp_path)
    (tmp_path / "skills" / "review").mkdir(parents=True)
    environ = dict.fromkeys(TOKENS.split(), "a-made-up-token") | IDS | {"HOME": str(tmp_path)}

    workflow = load_workflow(tmp_path / "WORKFLOW.md", environ=environ)

    assert not workflow.warnings
    assert not workflow.deprecations
