import pytest

from tests.support.trackers.discord.backend import DiscordBackend
from tests.support.trackers.gitea.backend import Gitea
from tests.support.trackers.github.backend import GitHub
from tests.support.trackers.gitlab.backend import GitLab
from tests.support.trackers.jira.backend import Jira
from tests.support.trackers.jira.backend_data_center import JiraDataCenter
from tests.support.trackers.jira.backend_mcp import JiraMcp, JiraMcpStreaming
from tests.support.trackers.linear.backend import Linear
from tests.support.trackers.local.backend import Local
from tests.support.trackers.protocol import case
from tests.support.trackers.slack.backend import SlackBackend

BACKENDS = (
    *(Local, Linear, Jira, JiraDataCenter, JiraMcp, JiraMcpStreaming),
    *(GitHub, GitLab, Gitea, SlackBackend, DiscordBackend),
)


def pytest_generate_tests(metafunc):
    """A test gets every backend that has the flags it `needs`, and each of that backend's faults."""
    chosen = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    if "backend" not in metafunc.fixturenames or any("backend" in names for names in chosen):
        return
    flags = [flag for mark in metafunc.definition.iter_markers("needs") for flag in mark.args]
    kinds = [kind for kind in BACKENDS if all(getattr(kind, flag) for flag in flags)]
    if "fault" in metafunc.fixturenames:
        cases = [case(kind, fault) for kind in kinds for fault in kind.faults]
        metafunc.parametrize(("backend", "fault"), cases, indirect=["backend"])
    else:
        metafunc.parametrize("backend", list(map(case, kinds)), indirect=True)


@pytest.fixture
def backend(request, tmp_path):
    backend = request.param(tmp_path)
    yield backend
    backend.close()
    assert not (backend.server and backend.server.violations), backend.server.violations[0]


@pytest.fixture
def connection(backend):
    return backend.connect()


@pytest.fixture
def client(connection):
    return connection.client()
