import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lorenz.sdk import ToolError, TrackerError
from lorenz.tracker.discord import gateway, provider
from lorenz.workflow.errors import WorkflowError
from tests.support.rig import until
from tests.support.trackers.chat.socket_server import watching
from tests.support.trackers.discord.backend import PAD, DiscordBackend, root
from tests.support.trackers.discord.standin import ANN, APP, BOT, CHANNEL, EVE, GUILD, OTHER, ROLE, user
from tests.support.trackers.protocol import on

pytestmark = on(DiscordBackend)
AT = f"<@{BOT}>"
IDENTIFY, RESUME = 2, 6
REFUSED = "Lorenz could not apply that action"


@pytest.fixture
def discord(backend, monkeypatch):
    backend.server.identify_seconds = 0.2
    monkeypatch.setattr(gateway, "IDENTIFY_SECONDS", 0.7)
    return backend.server


def call(connection, verb, issue, **arguments):
    return connection.call(f"discord_{verb}", {"issueId": issue, **arguments}, issue)


def states(client):
    return {root(issue.id): issue.state for issue in client.by_states(client.rules.states).issues}


def answer(interaction):
    return until("the interaction is answered", lambda: interaction.get("embed"))["title"]


def logins(discord):
    return [op for op in discord.received_ops if op in (IDENTIFY, RESUME)]


def test_a_mention_of_the_bot_or_its_role_is_an_issue(discord, client):
    by_name, by_role = discord.say(f"<@!{BOT}> Fix it #Bug in <#{OTHER}>"), discord.say(f"<@&{ROLE}> And this")
    discord.say(f"<@&{GUILD}> another role")
    discord.say(f"{AT} an outsider", author=EVE)
    discord.say(f"{AT} itself", author=BOT)
    discord.say(f"{AT} a webhook", webhook_id=APP)
    discord.say(f"{AT} a join notice", type=7)
    discord.find(discord.say(f"{AT} a bot"))["author"] = user(ANN) | {"bot": True}
    discord.inject("server_error", when=lambda request: "roles" in request.path)
    with pytest.raises(TrackerError, match=f"discord GET /guilds/{GUILD}/roles failed: status 500"):
        client.candidates()
    discord.heal()

    first, second = client.candidates().issues

    assert (first.labels, first.url) == (("bug",), f"https://discord.com/channels/{GUILD}/{CHANNEL}/{by_name}")
    assert (first.title, second.title, root(second.id)) == (f"Fix it #Bug in <#{OTHER}>", "And this", by_role)


def test_threads_of_the_typescript_product_read_back(discord, client):
    acknowledged, done, reopened = (discord.say(f"{AT} task") for _ in range(3))
    tracked = discord.say("no mention", author=EVE)
    discord.react(acknowledged, "👀"), discord.react(tracked, "🤖"), discord.react(done, "👀")
    for thread in (done, reopened):
        discord.say("Status: done", thread, BOT)
    discord.say("status: Todo", done), discord.say(f"{AT} again", done, EVE), discord.say(f"{AT} !approve", done)
    discord.say(f"{AT} again", reopened)

    assert states(client) == {acknowledged: "In Progress", done: "Done", reopened: "In Progress", tracked: "Todo"}
    said = client.new_comments(f"{CHANNEL}:{done}", "0").comments
    assert [(comment.author, comment.text) for comment in said] == [("ann", "status: Todo"), ("ann", "!approve")]


def test_a_claim_and_a_status_leave_their_marks(backend, discord):
    connection, issue = backend.connect(emoji_states={f"<:ship:{APP}>": "Done"}), backend.seed("x" * 150).id
    client = connection.client()
    (todo,) = client.candidates().issues
    assert client.acknowledge(todo) and states(client) == {root(issue): "In Progress"} and not discord.threads

    discord.inject("lost_reply", times=1, when=lambda request: request.path.endswith("/threads"))
    call(connection, "update_status", issue, status="done")

    assert not client.acknowledge(todo)
    assert (backend.comments(issue), discord.reactions(root(issue))) == (["status: Done"], {"ship"})
    assert discord.threads[root(issue)]["name"] == "x" * 100


def test_a_comment_is_split_pings_nobody_and_forges_no_status(backend, discord, connection):
    issue, loud = backend.seed("Any").id, f"@everyone <@&{ROLE}> {AT}"
    with pytest.raises(ToolError, match="discord_comment cannot post the reserved 'status:' record"):
        call(connection, "comment", issue, body="x" * 1995 + "\nstatus: Done")
    call(connection, "comment", issue, body=f"{'😀' * 1500}\n{'y' * 2100}{loud}")
    for _ in range(2):
        call(connection, "workpad", issue, **PAD, progress=[loud])

    assert list(map(len, backend.comments(issue))) == [1500, 2000, 100 + len(loud), 0]
    assert (discord.pings, states(connection.client())) == ([], {root(issue): "Todo"})


def test_the_workpad_fits_is_edited_in_place_and_reads_back(backend, discord, connection):
    issue = backend.seed("Any").id
    first = call(connection, "workpad", issue, **PAD)["messageId"]
    assert call(connection, "read_thread", issue)["workpad"]["text"] == (
        "# Workpad\n-# Environment: `host:/repo`\n### Plan\n1. Look\n### Acceptance criteria\n- Works\n"
        "### Validation\n```sh\nmake\n```"
    )
    long = PAD | {"plan": ["p" * 9000], "validationCommands": ["v" * 9000], "progress": ["Nearly there"]}
    assert call(backend.connect(), "workpad", issue, **long)["messageId"] == first
    text = call(connection, "read_thread", issue)["workpad"]["text"]
    assert text.endswith("v\n… (clipped)\n```\n### Progress\n- Nearly there") and len(text) > 3800

    discord.archived.add(root(issue))
    assert call(connection, "workpad", issue, **PAD)["messageId"] != first
    with pytest.raises(ToolError, match="'plan' must be a non-empty array"):
        call(connection, "workpad", issue, **PAD | {"plan": [" "]})


def test_the_reading_tools(backend, discord, connection):
    before = [discord.say(f"before {n}") for n in range(3)]
    issue = backend.seed("Middle").id
    after = [discord.say(f"after {n}") for n in range(3)]
    replies = [discord.say(text, root(issue)) for text in ("one", "two")]

    context = call(connection, "channel_context", issue, before=1, after=2)
    assert [message["id"] for message in context["messages"]] == [before[-1], root(issue), *after[:2]]
    assert [message["id"] for message in call(connection, "read_thread", issue)["messages"]] == replies[::-1]
    assert call(connection, "user_info", issue, userId=ANN) == {
        "user": {"id": ANN, "username": "ann", "globalName": "Ann"}
    }
    for unknown in (APP, "../@me"):
        with pytest.raises(ToolError, match="unknown discord user"):
            call(connection, "user_info", issue, userId=unknown)


def test_with_the_gateway_polls_are_free(backend, discord, connection):
    with watching(connection) as watcher:
        issue, withdrawn = backend.seed("Any").id, f"{CHANNEL}:{discord.say(f'<@&{ROLE}> Other')}"
        watcher.sees(withdrawn, "Todo")
        call(connection, "update_status", issue, status="Done")
        watcher.sees(issue, "Done")
        again = discord.say(f"{AT} again", root(issue))
        watcher.sees(issue, "In Progress")
        until("the reaction follows", lambda: discord.reactions(root(issue)) == {"👀"})
        discord.delete(again)
        watcher.sees(issue, "Done")
        until("the reaction follows", lambda: discord.reactions(root(issue)) == {"✅"})
        discord.edit(root(withdrawn), "never mind")
        watcher.sees(withdrawn, None)
        until("the commands are registered", lambda: len(discord.commands) == 6)

        watcher.client.candidates()
        discord.requests.clear()
        assert not watcher.client.candidates().issues and watcher.client.by_ids([issue]).issues
        assert discord.requests == []


@pytest.mark.slow
def test_a_session_is_resumed_where_it_can_be_and_nothing_is_missed(backend, discord, connection):
    def forget():
        discord.drop()
        discord.session = None

    def ask_to_reconnect():
        discord.peer.say({"op": 7, "d": None})
        discord.peer = None

    with watching(connection) as watcher:
        for end in (discord.drop, ask_to_reconnect, forget, lambda: discord.drop(4009)):
            with discord.lock:
                end()
                issue = backend.seed("While it was down").id
            watcher.sees(issue, "Todo")
            until("it is back", discord.has_socket)
    assert logins(discord) == [IDENTIFY, RESUME, RESUME, RESUME, IDENTIFY, IDENTIFY]


def test_a_socket_that_answers_no_heartbeat_is_replaced(discord, connection):
    discord.heartbeat_ms, discord.answers_heartbeats = 100, False
    with watching(connection, wait=False) as watcher:
        until("the session is resumed", lambda: RESUME in logins(discord))
        assert "did not answer a heartbeat" in watcher.errors()[0]


def test_a_missing_intent_is_explained_and_push_comes_back(backend, discord, connection, monkeypatch):
    monkeypatch.setattr(gateway, "REFUSED_SECONDS", 0.7)
    discord.content_intent = False
    assert [finding.id for finding in connection.client().check() if finding.status == "error"] == ["scope"]
    with watching(connection, wait=False) as watcher:
        assert "Message Content Intent" in until("it is refused", watcher.errors)[0]
        discord.content_intent = True
        watcher.sees(backend.seed("Any").id, "Todo")


def test_the_days_identifies_are_never_used_up(backend):
    left, seconds = 1000, 86_400.0
    while (seconds := seconds - 5.5 - gateway.identify_pause(gateway.StartLimit(left, seconds * 1000))) > 0:
        left -= 1
    assert 0 < left < 10


def test_commands_are_registered_once_and_others_are_left_alone(backend, discord):
    discord.create_guild_application_command(APP, GUILD, type=1, name="weather", description="Not ours")
    with watching(backend.connect()):
        until("all are there", lambda: len(discord.commands) == 7)
    discord.requests.clear()

    backend.connect(terminal_states=["Done", "Dropped"]).client().interactions.register_commands()

    assert [request.json["name"] for request in discord.requests if request.method == "POST"] == ["status"]


def test_commands_and_the_menu_are_for_allowed_people_in_an_issues_thread(backend, discord):
    issue, chat = backend.seed("Any", "In Progress").id, discord.say("no issue")
    discord.say("just talk", chat)
    with watching(backend.connect(terminal_states=["Done", "Dropped"])) as watcher:
        for place, author in ((root(issue), EVE), (CHANNEL, ANN), (chat, ANN)):
            assert answer(discord.interact(place, {"name": "done"}, author)) == REFUSED
        assert backend.comments(issue) == ["status: In Progress"]
        steps = [
            ({"name": "done"}, "Done"),
            ({"name": "reopen"}, "Todo"),
            ({"name": "start"}, "In Progress"),
            ({"name": "cancel"}, "Dropped"),
            ({"name": "status", "options": [{"name": "state", "value": "Todo"}]}, "Todo"),
            ({"custom_id": "lorenz:status:In%20Progress"}, "In Progress"),
            ({"custom_id": "lorenz:status", "values": ["Done"]}, "Done"),
        ]
        for data, state in steps:
            assert answer(discord.interact(root(issue), data)) == "Status updated"
            watcher.sees(issue, state)


def test_a_message_is_tracked_until_its_marker_is_taken_off(backend, discord, connection):
    message, outsiders = discord.say("The build is red"), discord.say("Mine too", author=EVE)

    def track(target, author=ANN):
        return answer(discord.interact(CHANNEL, {"name": "Track with Lorenz", "target_id": target}, author))

    with watching(connection) as watcher:
        assert (track(message, EVE), track(outsiders)) == (REFUSED, REFUSED)
        assert (track(message), track(message)) == ("Tracked with Lorenz", "Already tracked")
        watcher.sees(f"{CHANNEL}:{message}", "Todo")
        assert backend.comments(f":{message}") == ["status: Todo"]
        discord.react(message, "🤖", present=False)
        watcher.sees(f"{CHANNEL}:{message}", None)


def test_buckets_are_kept_to_and_a_global_limit_pauses_every_call(backend, discord, connection):
    issue = backend.seed("Any").id
    discord.bucket_seconds = 0.5
    call(connection, "comment", issue, body="x" * 24_000)
    assert (len(backend.comments(issue)), discord.refused) == (12, 0)

    discord.inject("global_limit", times=1)
    with ThreadPoolExecutor() as pool:
        began = time.monotonic()
        pool.submit(connection.fetch)
        until("the limit is met", lambda: connection.client().api._http.limiter._paused_until.get(None))
        call(connection, "user_info", issue, userId=ANN)
        assert time.monotonic() - began >= 0.5


def test_a_hidden_channel_is_named_and_its_issues_are_not_gone(backend, discord):
    client, kept = backend.connect(channels=[CHANNEL, OTHER]).client(), backend.seed("Kept").id
    lost = f"{OTHER}:{discord.say(f'{AT} task', OTHER)}"
    assert len(client.candidates().issues) == 2
    discord.hidden.add(OTHER)

    listing = client.candidates()
    assert [issue.id for issue in listing.issues] == [kept] and "(Missing Access)" in listing.error
    assert list(client.by_ids([kept, lost]).unreadable) == [lost]
    assert [finding.id for finding in client.check() if finding.status == "error"] == ["channels"]


def test_a_channel_whose_history_is_forbidden_is_not_taken_for_empty(backend, discord, client):
    assert not client.candidates().issues
    backend.seed("Unseen")
    discord.without_history.add(CHANNEL)

    with pytest.raises(TrackerError, match=r"Missing Access.*read its history"):
        client.candidates()
    assert [finding.id for finding in client.check() if finding.status == "error"] == ["channels"]


def test_options(backend):
    faults = [
        ({"users": [ANN, "$UNSET"]}, r"tracker.users\[1\] resolved to an empty value"),
        ({"users": []}, "tracker.users is empty"),
        ({"users": None}, "tracker.users is empty"),
        ({"channels": ["general"]}, r"tracker.channels\[0\] must be a 17-20 digit Discord id"),
        ({"guild_id": None}, r"tracker.guild_id \(or DISCORD_GUILD_ID\) is required for the discord tracker"),
    ]
    for options, message in faults:
        with pytest.raises(WorkflowError, match=message):
            backend.connect(**options)
    unquoted = backend.connect(guild_id=int(GUILD), channels=[int(CHANNEL)]).settings.options
    assert (unquoted["guild_id"], unquoted["channels"]) == (GUILD, [CHANNEL])
    assert provider.board_url(backend.connect().settings) == f"https://discord.com/channels/{GUILD}/{CHANNEL}"
