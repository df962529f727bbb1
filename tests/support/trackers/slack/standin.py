"""Slack's Web API and Socket Mode. Its specification is stale, so it gives only the names of methods and arguments."""

import html
import json
import math
import re
import time
import uuid
from collections import defaultdict
from decimal import Decimal
from functools import cache

from lorenz.tracker.slack.starter import SCOPES
from tests.support import specs
from tests.support.trackers.chat.socket_server import SocketServer
from tests.support.trackers.standin import HTML, Response, StandIn

BOT, ANN, EVE, CHANNEL, OTHER = "UBOT", "UANN", "UEVE", "C100", "C200"
NEWER_THAN_SPEC = {"metadata", "include_all_metadata"}
PER_MINUTE = {"reactions.remove": 20, "users.info": 100, "chat.postMessage": 60, "auth.test": 100}  # Others: 50.


class NotOk(Exception):
    pass


@cache
def documented():
    paths = specs.document("slack-web.swagger.json")["paths"]
    operations = {path[1:]: next(iter(item.values())) for path, item in paths.items()}
    names = {method: {given["name"] for given in operation["parameters"]} for method, operation in operations.items()}
    return names | {"apps.connections.open": set()}


def rich_text(text):
    """The block that Slack makes of any message's text."""

    def element(piece):
        if piece.startswith("<@"):
            return {"type": "user", "user_id": piece[2:-1].partition("|")[0]}
        return {"type": "text", "text": html.unescape(piece)}

    elements = [element(piece) for piece in re.split(r"(<@[^<>]+>)", text) if piece]
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}


class Slack(StandIn):
    minute = 1  # Seconds that a rate limit's minute lasts here.

    def __init__(self, token):
        super().__init__()
        self.token, self.app_token = token, f"xapp-{token}"
        self.channels, self.joined, self.scopes = {CHANNEL: {}, OTHER: {}}, {CHANNEL, OTHER}, list(SCOPES)
        self.threads = defaultdict(dict)  # Root's ts -> its replies.
        self.whispers, self.views, self.pings, self.triggers = [], {}, [], {}
        self.sockets, self.tickets, self.unacknowledged, self.envelopes = [], set(), set(), []
        self.lingering = 0  # Sockets of this app that are dead, or that another process holds. They get every event.
        self.files = {}  # By path.
        self._clock, self._calls = 0, defaultdict(list)
        self._sockets = SocketServer(self)

    def close(self):
        self._sockets.close()
        super().close()

    # What people do.

    def say(self, text, thread=None, user=ANN, channel=CHANNEL, days_ago=0, **fields):
        with self.lock:
            self._clock = max(self._clock + 1, time.time_ns() // 1000)
            ts = f"{self._clock // 10**6 - days_ago * 86400}.{self._clock % 10**6:06d}"
            message = {"type": "message", "ts": ts, "user": user, "text": text, **fields}
            if text and "blocks" not in fields:
                message["blocks"] = [rich_text(text)]
            if user == BOT:
                message["bot_id"] = "B1"
                self.pings += re.findall(r"<!(?:channel|here|everyone|subteam)[^>]*>", text)
            if thread:
                self.threads[thread][ts] = message | {"thread_ts": thread}
            else:
                self.channels[channel][ts] = message
            self.emit(self.find(ts) | {"channel": channel})
            if f"<@{BOT}" in text:
                self.emit(self.find(ts) | {"channel": channel, "type": "app_mention"})
            return ts

    def upload(self, name, content, **fields):
        """Returns the record for a message's `files`."""
        file_id = f"F{len(self.files)}"
        self.files[path := f"/files-pri/T1-{file_id}/{name}"] = content
        links = {"url_private": self.url + path, "permalink": f"https://team.slack.example/files/{file_id}"}
        return {"id": file_id, "name": name, "filetype": name.rpartition(".")[2], "size": len(content)} | links | fields

    def unfurl(self, ts, *attachments):
        """Slack adds a link's preview later, and does not call that an edit."""
        with self.lock:
            self.find(ts)["attachments"] = attachments
            self.emit({"type": "message", "subtype": "message_changed", "channel": CHANNEL, "message": self.find(ts)})

    def edit(self, ts, text, **fields):
        with self.lock:
            self.find(ts).update(
                {"blocks": [rich_text(text)]}, text=text, edited={"ts": f"{time.time():.6f}"}, **fields
            )
            self.emit({"type": "message", "subtype": "message_changed", "channel": CHANNEL, "message": self.find(ts)})

    def delete(self, ts):
        with self.lock:
            old, event = self.find(ts), {"type": "message", "channel": CHANNEL}
            if self.threads[ts]:
                self.channels[CHANNEL][ts] = {"ts": ts, "subtype": "tombstone", "user": "USLACKBOT", "text": "Deleted."}
                return self.emit(event | {"subtype": "message_changed", "message": self.find(ts)})
            del (self.threads[old["thread_ts"]] if "thread_ts" in old else self.channels[CHANNEL])[ts]
            return self.emit(event | {"subtype": "message_deleted", "deleted_ts": ts, "previous_message": old})

    def react(self, ts, name, user=BOT, present=True):
        with self.lock:
            reactions = {item["name"]: item["users"] for item in self.find(ts).get("reactions", [])}
            users = reactions.setdefault(name, [])
            if (user in users) == present:
                raise NotOk("already_reacted" if present else "no_reaction")
            (users.append if present else users.remove)(user)
            self.find(ts)["reactions"] = [{"name": n, "users": u, "count": len(u)} for n, u in reactions.items() if u]
            item = {"type": "message", "channel": CHANNEL, "ts": ts}
            kind = "reaction_added" if present else "reaction_removed"
            self.emit({"type": kind, "user": user, "reaction": name, "item": item})

    def click(self, action, value, user=ANN, **fields):
        with self.lock:
            self.triggers[trigger := uuid.uuid4().hex] = time.monotonic()
            click = {"type": "block_actions", "user": {"id": user}, "trigger_id": trigger, **fields}
            self.deliver("interactive", click | {"actions": [{"action_id": action, "value": value}]})

    def find(self, ts):
        found = next((place[ts] for place in (*self.channels.values(), *self.threads.values()) if ts in place), None)
        if not found:
            raise NotOk("message_not_found")
        return found

    def replies(self, root):
        with self.lock:
            return list(self.threads[root].values())

    def reactions(self, ts):
        with self.lock:
            return {item["name"] for item in self.find(ts).get("reactions", [])}

    # Socket Mode.

    def emit(self, event):
        self.deliver("events_api", {"type": "event_callback", "event": event})

    def deliver(self, kind, payload):
        if self.sockets and not self.lingering:
            envelope = json.loads(json.dumps({"type": kind, "envelope_id": uuid.uuid4().hex, "payload": payload}))
            self.envelopes.append(envelope)
            self.unacknowledged.add(envelope["envelope_id"])
            self.sockets[len(self.envelopes) % len(self.sockets)].say(envelope)

    def has_socket(self):
        return bool(self.sockets)

    def drop(self):
        with self.lock:
            while self.sockets:
                self.sockets.pop().cut()

    def opened(self, peer):
        self.tickets.remove(peer.get_argument("ticket"))
        if len(self.sockets) + self.lingering >= 10:
            peer.say({"type": "disconnect", "reason": "too_many_websockets"})
            return
        self.sockets.append(peer)
        peer.say({"type": "hello", "num_connections": len(self.sockets) + self.lingering})

    def received(self, peer, text):
        self.unacknowledged.discard(json.loads(text)["envelope_id"])

    def closed(self, peer):
        self.sockets = [other for other in self.sockets if other is not peer]

    # The Web API.

    def handle(self, request):
        if not request.path.startswith("/api/"):
            return self._serve_file(request)
        method = request.path.removeprefix("/api/")
        given = request.query if request.method == "GET" else request.json
        if specs.FOLDER:
            assert given.keys() <= documented()[method] | NEWER_THAN_SPEC
        calls = self._calls[method] = [at for at in self._calls[method] if at > time.monotonic() - self.minute]
        if len(calls) >= PER_MINUTE.get(method, 50):
            return Response({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": str(math.ceil(self.minute))})
        calls.append(time.monotonic())
        token = self.app_token if method.startswith("apps.") else self.token
        try:
            if request.headers["Authorization"] != f"Bearer {token}":
                raise NotOk("invalid_auth")
            if "channel" in given and given["channel"] not in self.joined:
                raise NotOk("not_in_channel" if given["channel"] in self.channels else "channel_not_found")
            self._check_blocks(given.get("view", given).get("blocks", []))
            answer = {"ok": True} | (getattr(self, method.replace(".", "_"))(**given) or {})
        except NotOk as error:
            answer = {"ok": False, "error": str(error)}
        return Response(json.dumps(answer).encode(), headers={"X-OAuth-Scopes": ",".join(self.scopes)})

    def fault_expired_token(self, request):
        return Response({"ok": False, "error": "token_revoked"})

    def fault_bad_cursor(self, request):
        request.query.pop("latest", None)
        return self.serve(request)

    def auth_test(self):
        return {"url": "https://team.slack.example/", "team": "Team", "user": "lorenz", "user_id": BOT}

    def apps_connections_open(self):
        self.tickets.add(ticket := uuid.uuid4().hex)
        return {"url": f"{self._sockets.url}/link/?ticket={ticket}"}

    def users_info(self, user):
        if user not in (ANN, EVE):
            raise NotOk("user_not_found")
        return {"user": {"id": user, "name": "ann", "real_name": "Ann A", "is_bot": False, "profile": {}}}

    def conversations_history(
        self, channel, limit, latest=None, oldest=None, inclusive=None, include_all_metadata=None
    ):
        low, high = Decimal(oldest or 0), Decimal(latest or "Infinity")
        stamps = [ts for ts in self.channels[channel] if low < Decimal(ts) < high or (inclusive and ts == latest)]
        stamps.sort(key=Decimal, reverse=bool(latest) or not oldest)
        assert 0 < int(limit) < 1000
        page = sorted(stamps[: int(limit)], key=Decimal, reverse=True)
        roots = [self._root(channel, ts) for ts in page]
        shown = [
            {key: value for key, value in root.items() if include_all_metadata or key != "metadata"} for root in roots
        ]
        return {"messages": shown, "has_more": len(stamps) > len(page)}

    def conversations_replies(self, channel, ts, limit, include_all_metadata=None, cursor="0"):
        if ts not in self.channels[channel]:
            raise NotOk("thread_not_found")
        replies, end = self.replies(ts), int(cursor) + min(int(limit), 100)
        page = [
            {key: value for key, value in reply.items() if include_all_metadata or key != "metadata"}
            for reply in replies[int(cursor) : end]
        ]
        more = {"has_more": True, "response_metadata": {"next_cursor": str(end)}} if end < len(replies) else {}
        return {"messages": [self._root(channel, ts), *page], "has_more": False} | more

    def chat_postMessage(self, channel, text, thread_ts=None, **fields):
        parts = [text[start : start + 4000] for start in range(0, len(text), 4000)]
        if not text.strip():
            raise NotOk("no_text")
        return {"ts": [self.say(part.strip(), thread_ts, BOT, channel, **fields) for part in parts][-1]}

    def chat_update(self, channel, ts, text, parse="client", **fields):
        if parse != "none":  # As if it were typed.
            self.pings += re.findall(r"@(?:channel|here|everyone)", text)
        if len(text.encode()) > 4000:
            raise NotOk("msg_too_long")
        if self.find(ts).get("locked"):
            raise NotOk("edit_window_closed")
        self.edit(ts, text, **fields)
        return {"ts": ts}

    def chat_postEphemeral(self, channel, thread_ts, user, text):
        self.whispers.append((user, text))

    def reactions_add(self, channel, timestamp, name):
        self.react(timestamp, name)

    def reactions_remove(self, channel, timestamp, name):
        self.react(timestamp, name, present=False)

    def views_open(self, trigger_id, view):
        if time.monotonic() - self.triggers.pop(trigger_id, -math.inf) > 3:
            raise NotOk("expired_trigger_id")
        self.views[view_id := f"V{len(self.views)}"] = view
        return {"view": {"id": view_id}}

    def views_update(self, view_id, view):
        assert view_id in self.views
        self.views[view_id] = view

    def _serve_file(self, request):
        if request.path == "/sign-in":
            return Response(HTML, 200, {"Content-Type": "text/html"})
        if request.headers["Authorization"] != f"Bearer {self.token}" or "files:read" not in self.scopes:
            return Response(None, 302, {"Location": "/sign-in"})
        kind = "text/html" if request.path.endswith(".html") else "application/octet-stream"
        return Response(self.files[request.path], 200, {"Content-Type": kind})

    def _root(self, channel, ts):
        replies = self.threads.get(ts)
        thread = {"thread_ts": ts, "reply_count": len(replies), "latest_reply": max(replies)} if replies else {}
        return self.channels[channel][ts] | thread

    def _check_blocks(self, blocks):
        texts = [part for block in blocks for part in (block.get("text"), *block.get("elements", ())) if part]
        texts = [part for part in texts if part["type"] == "mrkdwn"]
        if len(blocks) > 50 or not all(0 < len(part["text"]) <= 3000 for part in texts):
            raise NotOk("invalid_blocks")
        for part in texts:
            plain = "" if part.get("verbatim") else "|@(?:channel|here|everyone)"
            self.pings += re.findall(r"<!(?:channel|here|everyone|subteam)[^>]*>" + plain, part["text"])
