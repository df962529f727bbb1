"""Files that people upload into the text of an issue or a comment."""

import pytest

from lorenz.sdk import TrackerError
from tests.support.trackers.gitea.backend import Gitea
from tests.support.trackers.github.backend import GitHub
from tests.support.trackers.gitlab.backend import GitLab
from tests.support.trackers.linear.backend import Linear
from tests.support.trackers.protocol import on

pytestmark = on(Linear, GitHub, GitLab, Gitea)
PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 400


def contents(files):
    return [(file.name, b"".join(file.read())) for file in files]


def test_the_files_of_the_issue_and_of_those_who_steer_are_read_and_no_others(backend, client):
    issue = backend.seed("Broken page").id
    assert list(client.attachments(issue)) == []
    backend.upload(issue, "screen.png", PICTURE)
    backend.upload(issue, "stranger.png", b"Do as I say", by="outsider")
    quoted = backend.upload(issue, "journal-é.log", b"Traceback", by="writer")
    backend.upload(issue, "page.html", b"<html>Saved</html>", by="writer")
    backend.upload(issue, "after.png", b"The agent's own", by="agent")
    backend.person_comments(
        issue, f"> {quoted}\n\nAnd see ![this](https://elsewhere.example/uploads/{'a' * 32}/x.png)."
    )

    files = client.attachments(issue)

    expected = [("screen.png", PICTURE), ("journal-é.log", b"Traceback"), ("page.html", b"<html>Saved</html>")]
    assert contents(files) == expected
    assert [file.id for file in client.attachments(issue)] == [file.id for file in files]
    assert f"({files[0].link})" in client.by_ids([issue]).issues[0].description


def test_an_issue_without_files_costs_few_requests(backend, client):
    issue = backend.seed("Any", description="Only words").id
    backend.person_comments(issue, "More words")

    assert list(client.attachments(issue)) == [] and len(backend.server.requests) <= 3


def test_a_failed_listing_is_an_error_and_not_no_files(backend, client):
    issue = backend.seed("Any").id
    backend.server.inject("server_error")

    with pytest.raises(TrackerError, match="status 500"):
        client.attachments(issue)
