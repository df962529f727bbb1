import json
from base64 import b64encode
from dataclasses import replace

import pytest

from lorenz.sdk import TrackerError
from lorenz.tracker.connection import Connection
from lorenz.tracker.jira import atlassian
from lorenz.workflow.load import load_workflow
from tests.support.trackers.jira.backend import Jira
from tests.support.trackers.jira.backend_data_center import JiraDataCenter
from tests.support.trackers.jira.backend_mcp import JiraMcp
from tests.support.trackers.protocol import on
from tests.support.trackers.standin import Response, StandIn


class Gateway(StandIn):
    """api.atlassian.com, before the site's stand-in."""

    def __init__(self, server):
        self._server_of_site = server
        super().__init__()

    def handle(self, request):
        assert request.path.startswith("/ex/jira/cloud-1/rest/")
        return self._server_of_site.serve(replace(request, path=request.path.removeprefix("/ex/jira/cloud-1")))


@pytest.fixture
def gateway(backend, monkeypatch):
    gateway = Gateway(backend.server)
    monkeypatch.setattr(atlassian, "GATEWAY", f"{gateway.url}/ex/jira")
    yield gateway
    gateway.close()
    assert not gateway.violations


@pytest.fixture
def run_by_atlassian(gateway, monkeypatch):
    monkeypatch.setattr(atlassian, "is_cloud_site", lambda url: True)


def scope_the_token(server):
    """The site then takes it for no token at all."""

    def answer(request):
        if request.path != "/_edge/tenant_info":
            return server.fault_anonymous_behind_a_proxy(request)
        assert "Authorization" not in request.headers
        return Response({"cloudId": "cloud-1"})

    server.fault_scoped = answer
    server.inject("scoped")


@on(Jira)
def test_a_scoped_token_goes_through_the_gateway_and_links_stay_on_the_site(backend, run_by_atlassian, client):
    issue = backend.seed("Any").id
    backend.site.attach(issue, "shot.png", b"pixels")
    scope_the_token(backend.server)

    assert [found.url for found in client.candidates().issues] == [f"{backend.server.url}/browse/ENG-1"]
    assert b"".join(client.attachments(issue)[0].read()) == b"pixels"
    assert len(backend.server.requests) == 2


@on(Jira)
def test_a_token_that_both_refuse_names_the_scopes_and_the_site_is_tried_again(
    backend, run_by_atlassian, gateway, client
):
    scope_the_token(backend.server)
    gateway.inject("expired_token")
    with pytest.raises(TrackerError, match="read:jira-work, write:jira-work and read:jira-user"):
        client.candidates()

    backend.server.heal()

    assert (client.candidates().issues, len(gateway.requests)) == ((), 1)


@on(Jira)
def test_the_token_of_another_host_reaches_the_gateway_only_if_the_workflow_says_so(backend, gateway, client):
    backend.seed("Any")
    scope_the_token(backend.server)

    with pytest.raises(TrackerError, match=r"tracker\.cloud_id.*tracker\.deployment: data_center"):
        client.candidates()
    assert gateway.requests == []
    assert len(backend.connect(cloud_id="cloud-1").fetch().issues) == 1


def test_only_atlassians_own_names_are_cloud_sites():
    assert atlassian.is_cloud_site("https://Example-1.atlassian.net")
    others = ("a.atlassian.net.example.com", "a.atlassian.net@example.com", "example.com/a.atlassian.net")
    assert not any(atlassian.is_cloud_site(f"https://{host}") for host in (*others, "notatlassian.net"))


@on(JiraDataCenter)
def test_data_center_can_be_chosen_though_an_email_address_is_set(backend):
    backend.seed("Any")

    with pytest.raises(TrackerError, match="deployment: data_center"):
        backend.connect(email="mel@example.com").fetch()
    assert len(backend.connect(email="mel@example.com", deployment="data-center").fetch().issues) == 1


@on(JiraMcp)
def test_an_mcp_server_gets_a_personal_token_as_basic_and_a_header_from_a_variable(backend):
    backend.seed("Any")
    basic = "Basic " + b64encode(f"mel@example.com:{backend.secret}".encode()).decode()
    for credential, mcp in (
        (basic, {"email": "mel@example.com", "token": "$PAT"}),
        (f"Token {backend.secret}", {"token": None, "headers": {"Authorization": "Token $PAT", "X-Team": "eng"}}),
    ):
        backend.server.credential = credential
        source = f"---\n{json.dumps(backend.workflow(mcp=backend.mcp(**mcp)))}\n---\n"
        loaded = load_workflow(backend.folder / "WORKFLOW.md", source=source, environ={"PAT": backend.secret})

        assert len(Connection(loaded.tracker).fetch().issues) == 1
        assert backend.secret in loaded.secrets and "eng" not in loaded.secrets
        assert "PAT" in loaded.credential_env
