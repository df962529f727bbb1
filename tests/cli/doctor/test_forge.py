"""`lorenz doctor` on a workflow that delivers by pull request, with a real Gitea."""

import pytest

from lorenz.cli.doctor.forge import dry_push
from lorenz.git.source import Source
from lorenz.model.repos import Login
from tests.cli.doctor.test_doctor import examine
from tests.support.gitea import gitea, gitea_repo  # noqa: F401
from tests.support.projects import project
from tests.support.repos import commit, git

BY_PULL_REQUEST = {"delivery": {"via": "pull_request"}, "forge": {"provider": "gitea"}}
READING_SCOPES = ["read:repository", "write:issue", "read:user"]


@pytest.mark.parametrize(("site", "status"), [("https://git.invalid", "ok"), ("http://git.invalid", "warning")])
def test_offline_it_names_the_forge_or_what_is_missing(quick_rig, site, status):
    rig = project(quick_rig, BY_PULL_REQUEST | {"workspace": {"base": "only-on-the-forge"}})
    git(rig.repo, "remote", "add", "origin", f"{site}/acme/shop.git")
    assert "GITEA_TOKEN" in examine(rig)["dispatch_config"]
    rig.env["GITEA_TOKEN"] = "the-token"
    report = examine(rig)
    assert report.pop("forge").startswith(f"{status}: Pull requests go to acme/shop, through {site}/api/v1")
    assert not [line for line in report.values() if line.startswith("error")]


@pytest.fixture
def rig(quick_rig, gitea_repo):  # noqa: F811
    rig = project(quick_rig, BY_PULL_REQUEST | {"hooks": {"verify": "test -e pushed && test ! -e unpushed"}})
    rig.forge, rig.env["GITEA_TOKEN"] = gitea_repo, gitea_repo.token
    gitea_repo.adopt(rig.repo)
    return rig


def faults(report):
    return {name: line for name, line in report.items() if name.startswith("live_forge") and line[:2] != "ok"}


@pytest.mark.gitea
def test_a_good_token_passes_on_the_forge_s_base_and_nothing_changes_there(rig):
    rig.forge.commit("main", "pushed", "x")
    commit(rig.repo, "unpushed")
    before = rig.forge.git(rig.repo, "ls-remote", "origin")

    report = examine(rig, "--live")

    assert faults(report) == {} and {"live_forge_push", "live_forge_pull_requests", "live_forge_checks"} <= set(report)
    assert report["live_verify"].startswith("ok")
    assert rig.forge.git(rig.repo, "ls-remote", "origin") == before and rig.forge.pulls() == []


@pytest.mark.gitea
@pytest.mark.parametrize("fault", ["scope", "account", "token", "base"])
def test_what_would_stop_a_pull_request_is_an_error_that_keeps_the_token_secret(rig, fault):
    server = rig.forge.server
    token, check, said = {
        "scope": (server.new_token("bot", READING_SCOPES), "pull_requests", "write:repository"),
        "account": (server.tokens["outsider"], "credential", "write access"),
        "token": ("an-expired-token", "base", "the credential"),
        "base": (rig.forge.token, "base", "has no branch next"),
    }[fault]
    rig.env["GITEA_TOKEN"] = token
    if fault == "base":
        git(rig.repo, "branch", "next")
        rig.configure(rig.config | {"workspace": {"repo": str(rig.repo), "base": "next"}})

    report = examine(rig, "--live")

    assert said in faults(report)[f"live_forge_{check}"] and token not in str(report)
    assert "live_forge_push" not in report


@pytest.mark.gitea
def test_a_dry_run_finds_a_token_that_git_may_only_read_with(rig):
    token = rig.forge.server.new_token("bot", READING_SCOPES)
    status, _, message = dry_push(Source(rig.forge.url, login=Login("bot", token, "")))
    assert status == "error" and "403" in message
