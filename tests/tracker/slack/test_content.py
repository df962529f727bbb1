"""Alerts, forwards and files."""

import pytest

from lorenz.sdk import TrackerError
from lorenz.tracker.slack import files
from tests.support.rig import until
from tests.support.trackers.chat.socket_server import watching
from tests.support.trackers.protocol import on
from tests.support.trackers.slack.backend import SlackBackend, ts
from tests.support.trackers.slack.standin import BOT, CHANNEL, EVE, Slack, rich_text
from tests.support.trackers.standin import Response

pytestmark = on(SlackBackend)
AT = f"<@{BOT}>"
WEBHOOK = {"user": None, "bot_id": "B9", "subtype": "bot_message"}


@pytest.fixture
def slack(backend):
    return backend.server


def mrkdwn(text):
    return {"type": "mrkdwn", "text": text}


def forward(text, **fields):
    return {"is_share": True, "is_msg_unfurl": True, "author_name": "Eve", "text": text, **fields}


def fetched(client, issue):
    return [(file.name, b"".join(file.read())) for file in client.attachments(issue)]


def test_an_alert_reaches_the_description_and_every_tool(slack, connection, client):
    attachment = {
        "fallback": "Only for notifications",
        "pretext": "From staging",
        "title": "[FIRING:1] DiskFull",
        "title_link": "https://alerts.example/1",
        "text": "free &lt; 1% #ops",
        "fields": [{"title": "Host", "value": "db-1"}],
        "blocks": [{"type": "section", "text": mrkdwn("Since noon")}],
        "actions": [{"text": "Runbook", "url": "https://wiki.example/disk"}, {"text": "Silence"}],
    }
    blocks = [
        {"type": "header", "text": {"type": "plain_text", "text": "Incident 7"}},
        {
            "type": "section",
            "fields": [mrkdwn("*Urgency*\nHigh")],
            "accessory": {"type": "button", "text": mrkdwn("Ack")},
        },
        {"type": "divider"},
        {"type": "context", "elements": [{"type": "image", "image_url": "https://x.example/g", "alt_text": "Graph"}]},
        {"type": "table", "rows": [[{"type": "raw_text", "text": "sda"}, rich_text(f"<@{EVE}> owns it")]]},
        {"type": "a_kind_of_next_year", "title": mrkdwn("Still read"), "elements": 7},
    ]
    alert = slack.say("", blocks=blocks, attachments=[attachment, {"fallback": "Nothing else"}, None], **WEBHOOK)
    slack.say(f"{AT} look into this", alert)
    slack.say("Resolved & closed", alert, **WEBHOOK)
    shown = (
        "(quoted: blocks)\n> Incident 7\n> *Urgency*\n> High\n> [image: <https://x.example/g|Graph>]\n"
        f"> sda | <@{EVE}> owns it\n> Still read\n\n"
        "(quoted: attachment)\n> From staging\n> <https://alerts.example/1|[FIRING:1] DiskFull>\n> free < 1% #ops\n"
        "> Host: db-1\n> Since noon\n> <https://wiki.example/disk|Runbook>\n\n"
        "(quoted: attachment)\n> Nothing else"
    )

    (issue,) = client.candidates().issues

    def call(verb, **arguments):
        return connection.call(f"slack_{verb}", {"issueId": issue.id, **arguments}, issue.id)

    assert (issue.description, issue.labels) == (f"{AT} look into this\n\n(thread root) {shown}", ())
    thread = call("read_thread")
    assert thread["quoted"] == call("channel_context")["messages"][0]["quoted"] == shown
    assert call("query", select=["quoted"])["rows"] == [{"quoted": shown}]
    assert not any("quoted" in reply for reply in thread["replies"])  # Their blocks only repeat their text.


def test_a_forward_steers_but_nothing_in_it_mentions_or_commands(backend, slack, client):
    issue = backend.seed("Any", "Done").id
    slack.say("", attachments=[forward(f"{AT} start this")])
    slack.say("", ts(issue), attachments=[forward(f"!approve\r{AT} !reopen")])
    only_blocks = forward("", message_blocks=[{"message": {"blocks": [rich_text("x" * 9000)]}}])
    slack.say("see", ts(issue), attachments=[only_blocks])

    first, second = (comment.text for comment in client.new_comments(issue, "0").comments)

    assert first == f"(quoted: forwarded message from Eve)\n> !approve\n> {AT} !reopen"
    assert len(second) < 8100 and second.endswith("x\n(the rest of the quoted text is only in the thread)")
    assert client.all_comments(issue)[-1].text.endswith("> " + "x" * 9000)
    assert [(found.id, found.state) for found in client.by_states(client.rules.states).issues] == [(issue, "Done")]


def test_a_preview_that_comes_later_joins_the_description(backend, slack, connection):
    def description():
        return watcher.client.by_ids([issue]).issues[0].description

    with watching(connection) as watcher:
        issue = backend.seed("Any").id
        watcher.sees(issue, "Todo")
        for message, text in ((ts(issue), "Disk full"), (slack.say("and", ts(issue)), "Fan stuck")):
            slack.unfurl(message, {"from_url": "https://x.example", "title": text})
            shown = f"(quoted: link preview at <https://x.example>)\n> {text}"
            until("it is shown", lambda shown=shown: shown in description())
        slack.requests.clear()
        assert not watcher.client.attachments(issue) and not slack.requests


def test_a_post_through_another_app_counts_only_for_someone_who_is_listed(backend, slack, client):
    through_app = slack.say(f"{AT} from my script", bot_id="B9")
    slack.say(f"{AT} from another bot", user=EVE, bot_id="B8")
    everyone = backend.config()
    del everyone["users"]

    (issue,) = client.candidates().issues
    assert (ts(issue.id), issue.description) == (through_app, f"{AT} from my script")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "config", lambda: everyone)
        assert not backend.connect().client().candidates().issues
    client.acknowledge(issue)
    assert backend.connect(users=["UBOB"]).client().candidates().issues == (issue,)


def test_a_workpad_of_many_bytes_is_edited_and_reads_back_whole(backend, slack, connection, client):
    issue, plan = backend.seed("Any").id, "計" * 1400
    first = connection.call("slack_workpad", {"issueId": issue, "plan": plan}, issue)

    assert connection.call("slack_workpad", {"issueId": issue, "note": "ok"}, issue) == first
    assert slack.find(first["workpadTs"])["blocks"][1]["text"]["text"] == plan
    assert client.all_comments(issue)[-1].text == f"Lorenz workpad\n\n{plan}\n\nok"


def test_the_files_are_those_that_slack_stores_of_messages_that_the_agent_is_shown(slack, client):
    graph, page = slack.upload("graph.png", b"\x89PNG"), slack.upload("report.html", b"<html>Mine</html>")
    root = slack.say("Disk full", user=EVE, files=[graph])
    slack.say(f"{AT} fix it", root, subtype="file_share", files=[page])
    slack.say("mine", root, EVE, files=[slack.upload("outsider.txt", b"no")])
    slack.say("!aside mine", root, files=[slack.upload("aside.txt", b"no")])
    slack.say("", root, attachments=[forward("", files=[slack.upload("log.txt", b"ENOSPC"), graph])])
    not_stored = [
        slack.upload("doc", b"no", is_external=True),
        slack.upload("elsewhere", b"no", url_private=f"{slack.url}@127.0.0.1:1/elsewhere"),
        {"id": "F9", "mode": "tombstone"},
    ]
    slack.say(f"{AT} !reopen", root, files=[*not_stored, slack.upload("last.txt", b"yes")])
    issue = f"{CHANNEL}:{root}"

    listed = client.attachments(issue)

    assert len(slack.requests) == 1 and (listed[1].size, listed[1].link) == (4, graph["permalink"])
    assert fetched(client, issue) == [
        *(
            ("report.html", b"<html>Mine</html>"),
            ("graph.png", b"\x89PNG"),
            ("log.txt", b"ENOSPC"),
            ("last.txt", b"yes"),
        )
    ]
    page["size"] += 1  # It was edited.
    assert [old.id == new.id for old, new in zip(listed, client.attachments(issue), strict=True)] == [
        False,
        *[True] * 3,
    ]


@pytest.mark.parametrize("name", ["graph.png", "report.html"])
def test_without_the_scope_doctor_warns_and_the_sign_in_page_is_no_file(slack, client, name):
    root = slack.say(f"{AT} fix it", files=[slack.upload(name, b"<html>Mine</html>")])
    slack.scopes.remove("files:read")

    with pytest.raises(TrackerError, match=f"the file {name} came as .*page.*files:read"):
        fetched(client, f"{CHANNEL}:{root}")
    (finding,) = (finding for finding in client.check() if finding.status != "ok")
    assert finding.status == "warning" and "lacks files:read" in finding.message


def test_the_token_follows_a_redirect_only_to_slacks_own_storage(backend, slack, monkeypatch):
    assert files.storage_origins("https://slack.com/api") == (
        "https://files.slack.com",
        "https://files-origin.slack.com",
    )
    assert files.storage_origins("https://slack-gov.com/api")[0] == "https://files.slack-gov.com"
    other = Slack(backend.secret)
    try:
        moved = other.upload("a.png", b"\x89PNG")
        issue = f"{CHANNEL}:{slack.say(f'{AT} fix it', files=[slack.upload('a.png', b'')])}"
        monkeypatch.setattr(slack, "_serve_file", lambda _: Response(None, 302, {"Location": moved["url_private"]}))

        with pytest.raises(TrackerError, match="status 302"):
            fetched(backend.connect().client(), issue)
        assert [request.headers["Authorization"] for request in other.requests] == [None]
        monkeypatch.setattr(files, "storage_origins", lambda _: (slack.url, other.url))
        assert fetched(backend.connect().client(), issue) == [("a.png", b"\x89PNG")]
    finally:
        other.close()
