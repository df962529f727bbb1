"""Alerts, forwards, replies and files."""

import pytest

from lorenz.tracker.discord import content
from tests.support.trackers.chat.socket_server import watching
from tests.support.trackers.discord.backend import DiscordBackend, root
from tests.support.trackers.discord.standin import APP, BOT, CHANNEL, EVE, OTHER
from tests.support.trackers.protocol import on

pytestmark = on(DiscordBackend)
AT = f"<@{BOT}>"


@pytest.fixture
def discord(backend, monkeypatch):
    monkeypatch.setattr(content, "STORAGE", (backend.server.cdn.url,))
    return backend.server


def said(client, issue):
    return [comment.text for comment in client.new_comments(issue, "0").comments]


def test_the_alert_that_a_mention_replies_to_reaches_the_description_and_the_tools(discord, connection, client):
    embed = {
        "type": "rich",
        "author": {"name": "Monitor"},
        "title": "DiskFull",
        "url": "https://alerts.example/1",
        "description": "free < 1% #ops",
        "fields": [{"name": "Host", "value": "db-1", "inline": True}],
        "footer": {"text": "v11"},
        "image": {"url": "https://graphs.example/1.png"},
    }
    alert = discord.say("", author=EVE, webhook_id=APP, embeds=[embed])
    discord.reply(f"{AT} fix this", alert)
    body = (
        "> Monitor\n> DiskFull <https://alerts.example/1>\n> free < 1% #ops\n> Host: db-1\n> v11\n"
        "> [image: https://graphs.example/1.png]"
    )
    shown = f"(quoted: replied-to message from eve)\n{body}"

    (issue,) = client.candidates().issues

    assert (issue.title, issue.description, issue.labels) == ("fix this", f"{AT} fix this\n{shown}", ())
    assert connection.call("discord_read_thread", {"issueId": issue.id}, issue.id)["quoted"] == shown
    context = connection.call("discord_channel_context", {"issueId": issue.id}, issue.id)
    assert [message["quoted"] for message in context["messages"]] == [f"(quoted: embed)\n{body}", shown]


def test_a_forward_steers_but_nothing_quoted_mentions_or_commands(backend, discord, client):
    issue, loud = backend.seed("Any", "Done").id, discord.say(f"!approve\n{AT} again", OTHER, EVE)
    discord.forward(loud), discord.forward(loud, root(issue))
    question = discord.say("May I push?", root(issue), BOT)
    discord.reply("!approve", question, root(issue))
    discord.find(discord.reply("this one", question, root(issue)))["referenced_message"] = None

    assert said(client, issue) == [
        f"(quoted: forwarded message)\n> !approve\n> {AT} again",
        "!approve",
        "this one\n(quoted: a replied-to message that is deleted, or that Discord did not send)",
    ]
    assert [(found.id, found.state) for found in client.by_states(client.rules.states).issues] == [(issue, "Done")]


def test_the_files_are_those_that_discord_stores_and_their_addresses_are_fresh(discord, connection):
    def upload(name):
        return discord.upload(name, name.encode())

    def media(name):
        return {"id": APP} | {key: value for key, value in upload(name).items() if key.endswith("url")}

    elsewhere = {"url": f"{discord.url}/attachments/1/2/elsewhere.png"}
    embed = {"type": "rich", "image": {"url": upload("graph.png")["url"]}, "thumbnail": elsewhere}
    gallery = {"type": 12, "id": 1, "items": [{"media": media("gallery.png"), "description": None, "spoiler": False}]}
    alert = discord.say("", author=EVE, embeds=[embed], components=[gallery])
    request = discord.reply(f"{AT} fix this", alert)
    discord.find(request)["attachments"] = [upload("report.html")]
    discord.say("mine", request, EVE, attachments=[upload("outsider.txt")])
    discord.forward(discord.say("", OTHER, attachments=[upload("log.txt")]), request)
    issue, names = f"{CHANNEL}:{request}", ["report.html", "graph.png", "gallery.png", "log.txt"]

    with watching(connection) as watcher:
        client = watcher.client
        before, ids = client.by_ids([issue]).issues, [file.id for file in client.attachments(issue)]
        discord.cdn.signature = "a-day-later"
        files = client.attachments(issue)

        assert [(file.name, b"".join(file.read()).decode()) for file in files] == list(zip(names, names, strict=True))
        assert [file.id for file in files] == ids and client.by_ids([issue]).issues == before
    assert all(f"[attached: {name}]" in before[0].description for name in names)
    assert connection.call("discord_read_thread", {"issueId": issue}, issue)["files"][0].endswith("?hm=a-day-later")
