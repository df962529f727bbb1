import pytest

from lorenz.forges.gitlab import provider
from lorenz.sdk import OptionError
from tests.support.forges.gitlab.backend import GitLab
from tests.support.forges.gitlab.project import MAINTAINER
from tests.support.forges.protocol import on

pytestmark = on(GitLab)


def complaint(backend, base=None, **settings):
    findings = backend.connect(**settings).check(base)
    assert not any(map(backend.is_write, backend.server.requests))
    return "\n".join(f"{each.status} {each.id}: {each.message}" for each in findings if each.status != "ok")


def test_it_says_how_the_project_merges(project, forge):
    project.settings |= {"merge_method": "ff", "squash_option": "always", "merge_trains_enabled": True}
    findings = forge.check(None)
    assert {finding.status for finding in findings} == {"ok"}
    assert findings[-1].message == "merges into main by a fast-forward on a merge train, and always squashes"


def test_a_token_that_may_only_read(backend):
    backend.server.scopes = ["read_api", "write_repository"]
    assert complaint(backend).startswith("error credential: the token of bot lacks the scope api")


def test_a_reporter(backend):
    backend.demote("bot")
    assert complaint(backend).startswith("error pull_requests: bot may not push")


@pytest.mark.parametrize(
    ("setting", "words"),
    [({"archived": True}, "is archived"), ({"merge_requests_access_level": "disabled"}, "merge requests turned off")],
)
def test_a_project_that_takes_no_merge_request(backend, project, setting, words):
    project.settings |= setting
    assert words in complaint(backend)


def test_a_proxy_that_lets_no_graphql_through(backend):
    backend.server.inject("sign_in_page", when=lambda request: request.path == "/api/graphql")
    assert complaint(backend).startswith("error pull_requests")


def test_a_project_with_ci_turned_off(backend, project):
    project.settings["builds_access_level"] = "disabled"
    assert complaint(backend).startswith("warning checks: acme/shop has CI/CD turned off")
    assert complaint(backend, expect_checks=False) == ""


def test_a_base_into_which_only_maintainers_merge(backend, project):
    project.merge_level = MAINTAINER
    backend.push("release/1")
    assert complaint(backend).startswith("warning merge: main is protected")
    assert complaint(backend, "release/1") == ""
    backend.make_admin()
    assert complaint(backend) == ""


def test_a_missing_base(backend):
    assert complaint(backend, "trunk").startswith("error merge: acme/shop has no branch trunk")


def test_a_project_in_a_subgroup(backend, project):
    project.path = "acme/web/shop.js"
    assert complaint(backend, repo=project.path) == ""
    assert backend.connect(repo=project.path).git_access().url == f"{backend.server.url}/acme/web/shop.js.git"


@pytest.mark.parametrize("repo", ["shop", "1234", "acme/../admin", "acme/shop?x=1", "acme//shop"])
def test_a_repository_that_is_no_path_is_refused(backend, repo):
    with pytest.raises(OptionError, match=r"forge\.repo"):
        backend.connect(repo=repo)


def test_the_endpoint_is_the_api_and_not_the_site(backend):
    assert provider.endpoint_of(backend.server.url + "/") == backend.endpoint
    with pytest.raises(OptionError, match="/api/v4"):
        backend.connect(endpoint=backend.server.url)
