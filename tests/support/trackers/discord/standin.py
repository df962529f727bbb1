"""Discord's REST API, checked against its specification, and its Gateway, which has none."""

import json
import mimetypes
import re
import time
import uuid
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

from jsonschema import Draft202012Validator

from tests.support import specs
from tests.support.trackers.chat.socket_server import SocketServer
from tests.support.trackers.openapi import OpenApi, Unchecked
from tests.support.trackers.standin import Response, StandIn, route

GUILD, CHANNEL, OTHER, BOT, ANN, EVE, ROLE, APP = (str(10**17 + number) for number in range(8))
NAMES = {BOT: "lorenz", ANN: "ann", EVE: "eve"}
CONTENT_INTENT = 1 << 15
ROOT = "/api/v10"
ROUTES = {
    "GET /channels/*": "get_channel",
    "GET /channels/*/messages": "list_messages",
    "GET /channels/*/messages/*": "get_message",
    "POST /channels/*/messages": "create_message",
    "PATCH /channels/*/messages/*": "update_message",
    "POST /channels/*/messages/*/threads": "create_thread_from_message",
    "PUT /channels/*/messages/*/reactions/*/@me": "add_my_message_reaction",
    "DELETE /channels/*/messages/*/reactions/*/@me": "delete_my_message_reaction",
    "GET /users/*": "get_user",
    "GET /users/@me": "get_my_user",
    "GET /guilds/*/roles": "list_guild_roles",
    "GET /oauth2/applications/@me": "get_my_oauth2_application",
    "GET /applications/*/guilds/*/commands": "list_guild_application_commands",
    "POST /applications/*/guilds/*/commands": "create_guild_application_command",
    "POST /interactions/*/*/callback": "create_interaction_response",
    "PATCH /webhooks/*/*/messages/@original": "update_original_webhook_message",
    "GET /gateway/bot": "get_bot_gateway",
}


class Failure(Exception):
    """Its arguments are the status, Discord's code, and the message."""


@cache
def specification():
    if not specs.FOLDER:
        return Unchecked()
    document = json.loads(specs.read("discord-v10.openapi.json"))
    for item in document["paths"].values():
        shared = item.pop("parameters", [])
        for operation in item.values():
            operation["parameters"] = shared + operation.get("parameters", [])
            operation["responses"] |= dict.fromkeys(("400", "401", "403", "404"), operation["responses"]["4XX"])
    document["components"]["schemas"]["MessageReferenceType"]["oneOf"].append({"const": 1})  # The docs' FORWARD.
    return OpenApi(document, Draft202012Validator)  # This one is OpenAPI 3.1.


def user(user_id):
    blanks = {"avatar": None, "discriminator": "0", "public_flags": 0, "flags": 0, "primary_guild": None}
    named = {"id": user_id, "username": NAMES[user_id], "global_name": NAMES[user_id].title()}
    return named | blanks | ({"bot": True} if user_id == BOT else {})


def parts(components):
    for component in components:
        yield component
        yield from parts(component.get("components", ()))


def as_stored(component):
    """With the fields that Discord fills in."""
    defaults = {17: {"spoiler": False}, 14: {"spacing": 1, "divider": True}, 3: {"min_values": 1, "max_values": 1}}
    inner = {"components": list(map(as_stored, component["components"]))} if "components" in component else {}
    return {"id": 1} | defaults.get(component["type"], {}) | component | inner


class Cdn(StandIn):
    """It serves an upload only at an address with a current signature."""

    def __init__(self):
        super().__init__()
        self.files, self.signature = {}, "first"

    def handle(self, request):
        assert "Authorization" not in request.headers
        if request.query.get("hm") != self.signature:
            return Response(b"This content is no longer available.", 404, {"Content-Type": "text/plain"})
        return Response(self.files[request.path], 200, {"Content-Type": mimetypes.guess_type(request.path)[0]})

    def signed(self, data):
        """Discord signs each address anew whenever it sends a message."""
        return json.loads(json.dumps(data).replace("hm=unsigned", f"hm={self.signature}"))


class Discord(StandIn):
    bucket_limit, bucket_seconds = 5, 0.05  # For each route and channel. Discord's own last seconds.
    heartbeat_ms = 41_250

    def __init__(self, token):
        super().__init__()
        self.spec, self.token = specification(), token
        self.messages, self.threads = {CHANNEL: {}, OTHER: {}}, {}
        self.hidden, self.archived, self.spoiled, self.nonces = set(), set(), set(), {}
        self.without_history = set()  # Channels that the bot may view, but whose history it may not read.
        self.commands, self.interactions, self.pings, self.refused = {}, {}, [], 0
        self.peer, self.session, self.events, self.received_ops, self.identified = None, None, [], [], []
        self.content_intent, self.answers_heartbeats, self.identify_seconds, self.identifies_left = True, True, 5, 1000
        self._clock, self._buckets, self._recent = 0, defaultdict(lambda: (0, 0)), []
        self._sockets, self.cdn = SocketServer(self), Cdn()
        self.cdn.violations = self.violations

    def close(self):
        self._sockets.close()
        self.cdn.close()
        super().close()

    # What people do.

    def say(self, text, channel=CHANNEL, author=ANN, **fields):
        """Given a message's id as `channel`, it writes in that message's thread."""
        with self.lock:
            if channel not in self.messages:
                self._open_thread(channel, "A thread")
            self.archived.discard(channel)
            message = {"id": self._snowflake(), "channel_id": channel, "author": user(author), "type": 0, "flags": 0}
            message |= {"timestamp": datetime.now(UTC).isoformat(), "edited_timestamp": None}
            message |= {key: [] for key in ("attachments", "embeds", "components")}
            message |= dict.fromkeys(("pinned", "mention_everyone", "tts"), False) | self._content(text) | fields
            self.messages[channel][message["id"]] = message
            self.emit("MESSAGE_CREATE", message)
            return message["id"]

    def upload(self, name, content):
        """Returns the record for a message's `attachments`."""
        file_id = self._snowflake()
        self.cdn.files[path := f"/attachments/{CHANNEL}/{file_id}/{name}"] = content
        url = f"{self.cdn.url}{path}?hm=unsigned"
        return {"id": file_id, "filename": name, "size": len(content), "url": url, "proxy_url": url}

    def reply(self, text, target, channel=CHANNEL):
        reference = {"type": 0, "channel_id": channel, "message_id": target}
        return self.say(text, channel, type=19, message_reference=reference, referenced_message=self.find(target))

    def forward(self, target, channel=CHANNEL):
        """A forward has no text of its own, and does not say who wrote the original."""
        original = self.find(target)
        left_out = ("id", "channel_id", "author", "pinned", "mention_everyone", "tts", "webhook_id")
        snapshot = {"message": {key: value for key, value in original.items() if key not in left_out}}
        reference = {"type": 1, "channel_id": original["channel_id"], "message_id": target}
        return self.say("", channel, message_reference=reference, message_snapshots=[snapshot])

    def edit(self, message_id, text, **fields):
        with self.lock:
            message = self.find(message_id)
            message |= self._content(text) | fields | {"edited_timestamp": datetime.now(UTC).isoformat()}
            self.emit("MESSAGE_UPDATE", {key: value for key, value in message.items() if key != "reactions"})

    def delete(self, message_id):
        with self.lock:
            channel = self.find(message_id)["channel_id"]
            del self.messages[channel][message_id]
            self.emit("MESSAGE_DELETE", {"id": message_id, "channel_id": channel})

    def react(self, message_id, emoji, present=True):
        """As the bot, or as a moderator who takes the bot's reaction off."""
        with self.lock:
            message, (name, _, number) = self.find(message_id), emoji.partition(":")
            shown = {"name": name, "id": number or None}
            counts = {"count": 1, "count_details": {"burst": 0, "normal": 1}, "burst_colors": [], "me_burst": False}
            others = [reaction for reaction in message.get("reactions", []) if reaction["emoji"] != shown]
            message["reactions"] = others + ([{"emoji": shown, "me": True, **counts}] if present else [])
            event = {"user_id": BOT, "channel_id": message["channel_id"], "message_id": message_id, "emoji": shown}
            self.emit("MESSAGE_REACTION_ADD" if present else "MESSAGE_REACTION_REMOVE", event)

    def interact(self, channel, data, author=ANN):
        """Returns a record that gains `embed` with the bot's answer."""
        with self.lock:
            token, place = f"interaction-{uuid.uuid4().hex}", self._channel(channel)
            self.interactions[token] = {"at": time.monotonic()}
            event = {"id": self._snowflake(), "application_id": APP, "token": token, "member": {"user": user(author)}}
            self.emit("INTERACTION_CREATE", event | {"channel_id": channel, "channel": place, "data": data})
            return self.interactions[token]

    def find(self, message_id, channel=None):
        places = [self._readable(channel)] if channel else self.messages.values()
        found = next((place[message_id] for place in places if message_id in place), None)
        if not found:
            raise Failure(404, 10008, "Unknown Message")
        return found

    def replies(self, root):
        with self.lock:
            return list(self.messages.get(root, {}).values())

    def reactions(self, message_id):
        with self.lock:
            return {reaction["emoji"]["name"] for reaction in self.find(message_id).get("reactions", [])}

    # The Gateway.

    def emit(self, kind, data):
        if self.session:
            frame = {"op": 0, "t": kind, "s": len(self.events) + 1, "d": data | {"guild_id": GUILD}}
            self.events.append(self.cdn.signed(frame))
            if self.peer:
                self.peer.say(self.events[-1])

    def has_socket(self):
        return bool(self.peer)

    def drop(self, code=None):
        with self.lock:
            peer, self.peer = self.peer, None
            peer.end(code) if code else peer.cut()

    def opened(self, peer):
        assert peer.request.query == "v=10&encoding=json"
        peer.say({"op": 10, "d": {"heartbeat_interval": self.heartbeat_ms}, "s": None, "t": None})

    def received(self, peer, text):
        assert len(text) <= 4096
        op, data = (json.loads(text)[key] for key in ("op", "d"))
        self.received_ops.append(op)
        if op == 1:
            assert data is None or isinstance(data, int)
            if self.answers_heartbeats:
                peer.say({"op": 11})
        elif data["token"] != self.token:
            peer.end(4004)
        elif op == 2:
            self._identify(peer, data)
        elif data["session_id"] != self.session:
            peer.say({"op": 9, "d": False})
        else:
            assert op == 6 and peer.request.path == "/resume/"
            self.peer = peer
            for frame in self.events[data["seq"] :]:
                peer.say(frame)
            self.emit("RESUMED", {})

    def closed(self, peer):
        if peer is self.peer:
            self.peer = None
            self.session = None if peer.close_code in (1000, 1001) else self.session

    def _identify(self, peer, data):
        assert self.identifies_left > 0 and data["intents"] == 34305
        assert not self.identified or time.monotonic() - self.identified[-1] >= self.identify_seconds
        self.identified.append(time.monotonic())
        self.identifies_left -= 1
        if data["intents"] & CONTENT_INTENT and not self.content_intent:
            peer.end(4014)
            return
        self.peer, self.session, self.events = peer, uuid.uuid4().hex, []
        self.emit("READY", {"session_id": self.session, "resume_gateway_url": f"{self._sockets.url}/resume"})

    # REST.

    def handle(self, request):
        assert request.headers["User-Agent"].startswith("DiscordBot (")
        operation = self.spec.check_request(replace(request, path=request.path.removeprefix(ROOT)))
        (name, values), headers = route(ROUTES, request, ROOT), {}
        try:
            if not re.search("/interactions/|/webhooks/", request.path):
                if request.headers["Authorization"] != f"Bot {self.token}":
                    raise Failure(401, 0, "401: Unauthorized")
                if isinstance(headers := self._admit((name, *values[:1])), Response):
                    return headers
            answer = getattr(self, name)(*values, **request.query, **(request.json or {}))
            response = answer if isinstance(answer, Response) else Response(answer, 204 if answer is None else 200)
        except Failure as failure:
            response = Response({"code": failure.args[1], "message": failure.args[2]}, failure.args[0])
        self.spec.check_response(operation, response)
        body = self.cdn.signed(response.body)
        for message in body if isinstance(body, list) else [body or {}]:
            if message.get("id") in self.spoiled:
                message["author"] = None
        return Response(body, response.status, headers)

    def fault_rate_limit(self, request, wait=0.01, **fields):
        self.refused += 1
        body = {"message": "You are being rate limited.", "retry_after": wait, "global": False} | fields
        return Response(body, 429, {"Retry-After": "60"})  # The body's is the exact one.

    def fault_global_limit(self, request):
        return self.fault_rate_limit(request, 0.5, **{"global": True})

    def fault_proxy_not_found(self, request):
        return Response({"message": "404: Not Found", "code": 0}, 404)

    def fault_bad_cursor(self, request):
        request.query.pop("before", None)
        return self.serve(request)

    def _admit(self, bucket):
        now = time.monotonic()
        self._recent = [at for at in self._recent if at > now - 1]
        if len(self._recent) >= 50:
            return self.fault_rate_limit(None, self._recent[0] + 1 - now, **{"global": True})
        used, ends = self._buckets[bucket] if self._buckets[bucket][1] > now else (0, now + self.bucket_seconds)
        if used >= self.bucket_limit:
            return self.fault_rate_limit(None, ends - now)
        self._recent.append(now)
        self._buckets[bucket] = used + 1, ends
        figures = {"Limit": self.bucket_limit, "Remaining": self.bucket_limit - used - 1, "Reset-After": ends - now}
        return {f"X-RateLimit-{name}": f"{value:g}" for name, value in figures.items()}

    def get_channel(self, channel):
        self._readable(channel)
        return self._channel(channel)

    def list_messages(self, channel, limit, before=None, after=None):
        ids = [one for one in self._readable(channel) if int(after or 0) < int(one) < int(before or 1 << 64)]
        page = ids[: int(limit)] if after else ids[-int(limit) :]
        return [] if channel in self.without_history else [self.get_message(channel, one) for one in reversed(page)]

    def get_message(self, channel, message_id):
        if channel in self.without_history:
            raise Failure(403, 50001, "Missing Access")
        thread = {"thread": self._channel(message_id), "flags": 32} if message_id in self.threads else {}
        return self.find(message_id, channel) | thread

    def create_message(self, channel, nonce, enforce_nonce, allowed_mentions=None, content="", **fields):
        self._readable(channel)
        fields = self._checked(content, allowed_mentions, fields)
        if nonce not in self.nonces or not enforce_nonce:
            self.nonces[nonce] = self.say(content.strip(), channel, BOT, **fields)
        return self.find(self.nonces[nonce])

    def update_message(self, channel, message_id, allowed_mentions=None, **fields):
        self.find(message_id, channel)
        if channel in self.archived:
            raise Failure(400, 50083, "Thread is archived")
        self.edit(message_id, "", **self._checked("", allowed_mentions, fields))
        return self.find(message_id)

    def create_thread_from_message(self, channel, message_id, name, auto_archive_duration):
        self.find(message_id, channel)
        if message_id in self.threads:
            raise Failure(400, 160004, "A thread has already been created for this message")
        self._open_thread(message_id, name)
        return Response(self._channel(message_id), 201)

    def add_my_message_reaction(self, channel, message_id, emoji):
        self.react(message_id, emoji)

    def delete_my_message_reaction(self, channel, message_id, emoji):
        self.react(message_id, emoji, present=False)

    def get_user(self, user_id):
        if user_id not in NAMES:
            raise Failure(404, 10013, "Unknown User")
        return user(user_id)

    def get_my_user(self):
        return user(BOT) | {"mfa_enabled": False, "locale": "en-US"}

    def list_guild_roles(self, guild):
        role = {"id": ROLE, "name": "Lorenz", "permissions": "0", "position": 1, "color": 0, "flags": 0}
        role |= {"colors": {"primary_color": 0, "secondary_color": None, "tertiary_color": None}}
        role |= {"hoist": False, "managed": True, "mentionable": False, "icon": None, "unicode_emoji": None}
        return [role | {"tags": {"bot_id": BOT}}, role | {"id": GUILD}]

    def get_my_oauth2_application(self):
        counts = ("guild_count", "user_install_count", "user_authorization_count")
        blanks = ("icon", "type", "interactions_endpoint_url", "role_connections_verification_url", "team")
        return {
            "id": APP,
            "name": "Lorenz",
            "description": "",
            "verify_key": "",
            "owner": user(ANN),
            "flags": self.content_intent << 19,
            "flags_new": "0",
            "explicit_content_filter": 0,
            **{f"approximate_{name}": 1 for name in counts},
            **dict.fromkeys(blanks) | {"redirect_uris": [], "eligible_oauth2_scopes": []},
        }

    def list_guild_application_commands(self, application, guild):
        return list(self.commands.values())

    def create_guild_application_command(self, application, guild, **command):
        assert bool(command.get("description")) == (command["type"] == 1)
        added = {"id": self._snowflake(), "application_id": APP, "version": APP, "default_member_permissions": None}
        self.commands[command["name"]] = added | {"description": ""} | command
        return Response(self.commands[command["name"]], 201)

    def create_interaction_response(self, interaction, token, **answer):
        record = self.interactions[token]
        if "deferred" in record:
            raise Failure(400, 40060, "Interaction has already been acknowledged.")
        if time.monotonic() - record["at"] > 3:
            raise Failure(404, 10062, "Unknown interaction")
        record["deferred"] = answer

    def update_original_webhook_message(self, application, token, embeds, allowed_mentions):
        assert self.interactions[token]["deferred"] == {"type": 5, "data": {"flags": 64}}
        self.interactions[token]["embed"] = embeds[0]
        return next(iter(self.messages[CHANNEL].values()))

    def get_bot_gateway(self):
        limit = {"total": 1000, "remaining": self.identifies_left, "reset_after": 86_400_000, "max_concurrency": 1}
        return {"url": self._sockets.url, "shards": 1, "session_start_limit": limit}

    def _checked(self, content, allowed_mentions, fields):
        components = list(parts(fields.get("components", ())))
        shown = "".join(part.get("content", "") for part in components)
        if len(content) > 2000 or len(shown) > 4000 or len(components) > 40:
            raise Failure(400, 50035, "Invalid Form Body")
        if not (content + shown).strip():
            raise Failure(400, 50006, "Cannot send an empty message")
        if allowed_mentions != {"parse": []}:
            self.pings += re.findall(r"@everyone|@here|<@&?\d+>", content + shown)
        return fields | {"components": list(map(as_stored, fields.get("components", ())))}

    def _content(self, text):
        mentions = [user(one) for one in dict.fromkeys(re.findall(r"<@!?(\d+)>", text))]
        return {"content": text, "mentions": mentions, "mention_roles": re.findall(r"<@&(\d+)>", text)}

    def _readable(self, channel):
        if channel in self.hidden:
            raise Failure(403, 50001, "Missing Access")
        if channel not in self.messages:
            raise Failure(404, 10003, "Unknown Channel")
        return self.messages[channel]

    def _open_thread(self, root, name):
        self.threads[root], self.messages[root] = {"name": name, "parent_id": self.find(root)["channel_id"]}, {}

    def _channel(self, channel):
        common = {"id": channel, "flags": 0, "guild_id": GUILD}
        if channel not in self.threads:
            return common | {"type": 0, "name": "general", "position": 0, "parent_id": None}
        counts = dict.fromkeys(("message_count", "total_message_sent", "member_count"), len(self.messages[channel]))
        kept = {"archived": False, "archive_timestamp": None, "auto_archive_duration": 10080, "locked": False}
        last = {"last_message_id": next(reversed(self.messages[channel]), None)}
        return common | self.threads[channel] | counts | last | {"type": 11, "owner_id": BOT, "thread_metadata": kept}

    def _snowflake(self):
        self._clock = max(self._clock + 1, (time.time_ns() // 10**6 - 1_420_070_400_000) << 22)
        return str(self._clock)
