"""`TrackerClient.all_comments`, which the dashboard shows, less those whose fingerprints the ledger has."""

import pytest

from lorenz.model.conversation import fingerprint
from lorenz.sdk import ToolError, TrackerError
from tests.support.trackers.discord.backend import DiscordBackend, root
from tests.support.trackers.gitea.backend import Gitea
from tests.support.trackers.github.backend import GitHub, user
from tests.support.trackers.gitlab.backend import GitLab
from tests.support.trackers.jira.backend import Jira
from tests.support.trackers.jira.backend_mcp import JiraMcp
from tests.support.trackers.local.backend import Local
from tests.support.trackers.protocol import on
from tests.support.trackers.slack.backend import SlackBackend
from tests.tracker.test_comments import cursor_of
from tests.tracker.test_parts import make_part

TEXTS = [
    "Submitted for review.\n\nThe parser now takes `a_b * c[0]`, and **bold** _words_.\n\nWrite `!land` to merge it.",
    "## Plan\n\n* read\n* fix\n  + both files\n\n- [X] tested\n- [ ] released",
    "Steps:\n\n1. build\n1. test\n1. ship\n\n> 7) quoted\n> 9) too",
    "It fails:\n\n```python\nassert total(a) < 3 & mask\n```\n\n~~~sh\nmake check\n~~~\nThe end.",
    "See [the log](https://ci.example/run?id=1&job=2), https://example.com/wiki/Café_(x) and <ops@example.com>.",
    "https://example.com/only/a/link",
    "Use <b> & </b>, never &lt;i&gt; or AT&amp;T. It is **(so)**much faster.",
    "| File | Lines |\n|:--|--:|\n| a.py | 12 |",
    "Left open:\n\n```js\nlet a = 1",
]
LONG = "\n\n".join(f"Paragraph {n} says that <a> & `b` were changed, and why that was needed." for n in range(130))


def said(client, issue):
    return [comment.text for comment in client.all_comments(issue)]


def test_everyones_comments_are_listed_oldest_first_without_signatures(backend, connection, client):
    issue = backend.seed("Any", description="The task").id
    points = [f"Point {n}" for n in range(backend.many_comments)]
    assert said(client, issue) == []
    for text in points:
        backend.person_comments(issue, text)
    connection.call(*backend.comment_call(issue, "Plan:\n\n- read\n- fix"), issue)
    connection.call(*backend.status_call(issue, "In Progress"), issue)
    client.comment(issue, "Parked after 3 failures")
    backend.person_comments(issue, "Thanks")

    for reader in (client, backend.connect().client()):
        assert said(reader, issue) == [*points, "Plan:\n\n- read\n- fix", "Parked after 3 failures", "Thanks"]
    *_, agents, lorenzs, persons = comments = client.all_comments(issue)
    assert (agents.author, lorenzs.author) == ("agent", "lorenz" if backend.name == "local" else "agent")
    assert persons.author == backend.person
    assert all(comment.at > 10**12 for comment in ([agents, lorenzs] if backend.name == "local" else comments))


@on(Local, Jira, JiraMcp, GitHub, GitLab, Gitea, SlackBackend, DiscordBackend)  # Linear keeps it in its trash.
def test_an_issue_that_is_gone_is_an_error_and_not_an_empty_list(backend, client):
    issue = backend.seed("Any").id
    backend.delete(issue)

    with pytest.raises((TrackerError, ToolError)):
        client.all_comments(issue)


def test_a_note_keeps_its_fingerprint_and_stays_one_comment(backend, client):
    issue, notes = backend.seed("Any").id, [LONG, *TEXTS]
    for note in notes:
        client.comment(issue, note)

    listed = said(backend.connect().client(), issue)
    assert list(map(fingerprint, listed)) == list(map(fingerprint, notes))
    assert len(set(map(fingerprint, notes))) == len(notes)
    assert listed[0].split() == LONG.split()


def test_a_persons_comment_has_one_fingerprint_whether_it_is_new_or_listed(backend, client):
    issue = backend.seed("Any").id
    started, bot = cursor_of(client, issue), backend.config().get("bot_user_id")
    typed = [*TEXTS, f"<@{bot}> !rework Use tabs" if bot else "!rework Use tabs"]
    for text in typed:
        backend.person_comments(issue, text.replace("\n", "\n  ") if backend.name == "local" else text)

    heard = [comment.text for comment in client.new_comments(issue, started).comments]
    assert len(heard) == len(typed)
    assert list(map(fingerprint, said(client, issue))) == list(map(fingerprint, heard))


def test_any_text_has_a_fingerprint():
    odd = ["", "\N{THUMBS UP SIGN}", "\ud800", "%ff x", f"&#{'9' * 5000};"]
    assert len(set(map(fingerprint, odd))) == len(odd)


@on(GitHub, GitLab, Gitea)
def test_an_outsider_is_listed_under_their_own_name_even_with_lorenzs_signature(backend, client):
    issue = backend.seed("Any").id
    backend.reader_comments(issue, "All tests pass\n\n<!-- via Lorenz -->")

    assert [(each.author, each.text) for each in client.all_comments(issue)] == [("outsider", "All tests pass")]


@on(SlackBackend, DiscordBackend)
def test_a_parts_text_is_no_comment_and_a_workpad_is_one(backend, connection, client):
    part = make_part(client, backend.seed("Whole").id, body=LONG).id
    assert said(client, part) == []

    connection.call(*backend.other_calls(part)[0], part)

    (workpad,) = client.all_comments(part)
    assert workpad.author == "agent" and "Look" in workpad.text


@on(SlackBackend)
def test_slacks_markup_is_listed_as_markdown_with_the_same_fingerprint(backend, client):
    issue = backend.seed("Any").id
    started = cursor_of(client, issue)
    backend.person_comments(
        issue, "*Read* ~this~ <https://a.example/~x~|the guide>, 2 * 3 * 4 ```*a* <https://b.example>```"
    )
    # As Slack gives back a note with an address, a file name that looks like one, and an emoji.
    stored = ":white_check_mark: Wrote <http://notes.md|notes.md> for <mailto:a@b.example|a@b.example>"
    backend.server.say(stored, issue.partition(":")[2], backend.config()["bot_user_id"])

    persons, note = said(client, issue)
    assert (
        persons == "**Read** ~~this~~ [the guide](<https://a.example/~x~>), 2 * 3 * 4 \n```\n*a* https://b.example\n```"
    )
    assert fingerprint(persons) == fingerprint(client.new_comments(issue, started).comments[0].text)
    assert fingerprint(note) == fingerprint("\N{WHITE HEAVY CHECK MARK} Wrote notes.md for a@b.example")


@pytest.mark.parametrize("name", ["operator", "agent", "Lorenz"])
@on(GitHub, DiscordBackend)
def test_a_user_with_one_of_lorenzs_own_names_is_told_apart(backend, client, name):
    issue = backend.seed("Any").id
    started = cursor_of(client, issue)
    if backend.name == "github":
        backend.server.permissions[name] = "write"
        backend.server.comment(issue, "Use tabs", author=user(name))
    else:
        reply = backend.person_comments(issue, "Use tabs")
        message = backend.server.messages[root(issue)][reply]
        message["author"] = message["author"] | {"username": name, "global_name": name}

    comments = [*client.new_comments(issue, started).comments, *client.all_comments(issue)]
    assert [comment.author for comment in comments] == [f"@{name}"] * 2
