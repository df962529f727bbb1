"""Fetching a file for a run, which asks only once."""

import pytest

from lorenz.sdk import TrackerError
from tests.support.trackers.jira.backend_data_center import JiraDataCenter
from tests.support.trackers.protocol import on

pytestmark = on(JiraDataCenter)


def fetch(backend, connection, fault, times):
    issue = backend.seed("Any").id
    backend.site.attach(issue, "shot.png", b"pixels")
    (file,) = connection.downloads.list(issue)
    backend.server.requests.clear()
    backend.server.inject(fault, times)
    return connection.downloads.read(issue, file.key, 0).data


@pytest.mark.parametrize("trouble", ["html_page", "rate_limit", "partial_page"])
def test_a_passing_fault_costs_no_file(backend, connection, trouble):
    assert fetch(backend, connection, trouble, times=2) == b"pixels"


@pytest.mark.parametrize(("trouble", "tries"), [("server_error", 3), ("expired_token", 1), ("sign_in_page", 1)])
def test_a_lasting_fault_holds_up_no_run(backend, connection, trouble, tries):
    with pytest.raises(TrackerError, match=r"shot\.png"):
        fetch(backend, connection, trouble, times=9)

    assert len(backend.server.requests) == tries
