"""The `forge` section, and what `origin` implies."""

import subprocess

import pytest

from lorenz.workflow.origin import parse_origin

TOKEN = "token-0123456789"


def front(repo="git@github.com:acme/shop.git", forge="{}", delivery="{via: pull_request}"):
    return f"workspace: {{repo: '{repo}'}}\ndelivery: {delivery}\nforge: {forge}"


@pytest.mark.parametrize(
    ("url", "site", "repo", "provider"),
    [
        ("git@github.com:acme/shop.git", "https://github.com", "acme/shop", "github"),
        ("ssh://git@ssh.github.com:443/acme/shop", "https://github.com", "acme/shop", "github"),
        (
            "https://me:pw@GitLab.example.com/acme/web/shop.git/",
            "https://gitlab.example.com",
            "acme/web/shop",
            "gitlab",
        ),
        ("http://127.0.0.1:3000/acme/shop.git", "http://127.0.0.1:3000", "acme/shop", None),
        ("git@github.com-work:acme/shop.git", None, "acme/shop", "github"),
    ],
)
def test_what_origin_implies(url, site, repo, provider):
    origin = parse_origin(url)
    assert (origin.site, origin.repo, origin.provider) == (site, repo, provider) and "pw" not in origin.url


def test_the_token_is_a_secret_that_no_agent_gets(load):
    workflow = load(front(), GITHUB_TOKEN=TOKEN)
    assert (workflow.forge.endpoint, workflow.forge.repo) == ("https://api.github.com", "acme/shop")
    assert TOKEN in workflow.secrets and "GITHUB_TOKEN" in workflow.credential_env


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"repo": "git@git.example.com:acme/shop.git"}, "forge.provider is required"),
        ({"repo": "git@github.com-work:acme/shop.git"}, "forge.endpoint is required"),
        ({"forge": "{endpoint: 'https://me:pw@git.example.com/api'}"}, "no login"),
        ({"forge": "{repo: ../other}"}, "forge.repo is no repository"),
        ({"forge": "{ap_id: 1}"}, "app_id"),
        ({"forge": "{expect_checks: false}", "delivery": "{via: pull_request, approval: checks}"}, "approval"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(refused, settings, cause):
    assert cause in str(refused(front(**settings), GITHUB_TOKEN=TOKEN))


def test_an_address_as_the_repo_names_the_host_that_gets_the_token(load):
    workflow = load(front(forge="{repo: 'https://github.corp.example/acme/shop'}"), GITHUB_TOKEN=TOKEN)
    assert (workflow.forge.endpoint, workflow.forge.repo) == ("https://github.corp.example/api/v3", "acme/shop")


def test_the_token_goes_to_no_public_site_when_git_cannot_read_the_origin(load, refused, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "app"], check=True)
    named = front(tmp_path / "app", "{provider: github, repo: acme/shop}")
    assert load(named, GITHUB_TOKEN=TOKEN).forge.endpoint == "https://api.github.com"

    (tmp_path / "app/.git/config").write_text('[remote "origin"]\nurl = git@github.corp.example:acme/shop\n[broken')

    assert "cannot be read: fatal: bad config line" in str(refused(named, GITHUB_TOKEN=TOKEN))
    in_full = "{provider: github, repo: acme/shop, endpoint: 'https://github.corp.example/api/v3'}"
    assert load(front(tmp_path / "app", in_full), GITHUB_TOKEN=TOKEN).forge.repo == "acme/shop"


def test_an_apps_id_needs_no_quotes_and_its_key_is_withheld(load):
    workflow = load(front(forge="{app_id: 12, private_key: $PEM}"), PEM="PRIVATE KEY-----")

    assert workflow.forge.options == {"app_id": "12", "private_key": "PRIVATE KEY-----"}
    assert "PEM" in workflow.credential_env
