"""The `slack` tracker, and the records that it keeps in threads."""

import math
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from lorenz.model.json_values import first_text
from lorenz.model.time import now_ms
from lorenz.remote.checks import run_checks
from lorenz.remote.errors import OutcomeUnknown, acknowledgement
from lorenz.sdk import Finding, TrackerError, TrackerSettings
from lorenz.tracker.chat.client import ChatClient
from lorenz.tracker.chat.fold import Reading, is_marked
from lorenz.tracker.chat.posts import NOTICE, PART, STATUS, TRACKING, WORKPAD, File, Key, Post
from lorenz.tracker.chat.rules import Rules
from lorenz.tracker.slack import blocks, mrkdwn
from lorenz.tracker.slack.api import Refused, SlackApi
from lorenz.tracker.slack.files import Storage
from lorenz.tracker.slack.messages import TS, escaped, without_broadcasts
from lorenz.tracker.slack.socket_mode import SocketMode
from lorenz.tracker.slack.starter import SCOPES

HELP = (
    "That is not a command I know, so nothing changed. After my name, put one of these alone on the first line: "
    "`!done`, `!cancel`, `!reopen`, `!start`, `!todo`, or `!status` with one of: {states}. "
    "For work that waits for review, write `!land`, or `!rework` and what to change."
)
REWRITTEN = "note: an edited `!` command was ignored. Post the command as a new reply."
NAME_FIELDS = ("user.profile.display_name", "user.real_name", "user.name")
HELP_WITHIN_MS = 3_600_000  # Older mistyped commands get no answer, or a first scan would reply to old threads.


class SlackClient(ChatClient):
    prefix = "SLK"
    key_pattern = rf"\w+:{TS}"
    message_limit = 4000  # Slack would split a longer one itself, and a part of it could read as a status.
    history_name = "slack conversations.history"
    bad_id = "issueId must be in '<channel>:<ts>' form"
    no_issue = "message is not a tracked bot-mention issue"

    def __init__(self, settings: TrackerSettings) -> None:
        endpoint, app_token = settings.endpoint or "", settings.options["app_token"]
        self.bot: str = settings.options["bot_user_id"]
        self.api = SlackApi(endpoint, settings.api_key or "", self.bot)
        super().__init__(Rules("slack", settings), self.api)
        app = app_token and SlackApi(endpoint, app_token, self.bot, "app_token")
        self._socket = SocketMode(self, self.api, app) if app else None
        self._storage = Storage(endpoint, settings.api_key or "")
        self._site: str | None = None
        self._site_tried_at = -math.inf
        self._names: dict[str, str] = {}  # By user id.

    def url(self, key: Key) -> str | None:
        if not self._site and time.monotonic() - self._site_tried_at > 60:
            with suppress(TrackerError):
                self._site = str(self.api.get("auth.test", retries=0).data.get("url") or "").rstrip("/") or None
            self._site_tried_at = time.monotonic()
        return self._site and f"{self._site}/archives/{key.channel}/p{key.root.replace('.', '')}"

    def listen(self, changed: Callable[..., None], stop: threading.Event) -> None:
        if not self._socket:
            raise NotImplementedError
        self._socket.run(changed, stop)

    def mark_pickup(self, key: Key) -> bool:
        self._mark(key, self.current(key))
        return True

    def post(self, key: Key, text: str) -> None:
        self._send(key, text)

    def display_name(self, post: Post) -> str:
        user = post.author
        if not user:
            return str(post.wire.username or "a bot")
        if user not in self._names:
            with suppress(TrackerError):  # An id will do, as for an app without `users:read`.
                found = self.api.get("users.info", retries=0, user=user).data
                self._names[user] = first_text(found, *NAME_FIELDS) or user
        return self._names.get(user, user)

    def markdown(self, post: Post) -> str:
        # Lorenz and its agents mostly write Markdown, in which Slack changes only the addresses.
        return mrkdwn.with_links(blocks.unclipped(post)) if post.source == "lorenz" else mrkdwn.to_markdown(post.words)

    def stores(self, file: File) -> bool:
        return self._storage.holds(file.url)

    def download(self, file: File) -> Iterable[bytes]:
        return self._storage.read(file)

    def literal(self, text: str) -> str:
        return escaped(text)

    def post_part(self, channel: str, title: str, origin: str, replies: Sequence[str]) -> Key:
        # Slack rewrites addresses and emoji in a message's text, so the title is kept as it is in the metadata.
        metadata = {"event_type": PART, "event_payload": {"title": title}}
        fields = {"channel": channel, "text": escaped(f"{title}\n{origin}"), "metadata": metadata}
        sent = self.api.send("chat.postMessage", **fields)
        with acknowledgement():
            key = Key(channel, self.api.post({"ts": sent.get("ts")}).id)
        for reply in replies:
            self._send(key, reply)
        return key

    def post_status(self, key: Key, state: str, actor: str | None) -> None:
        self._track(key, self.current(key))
        credit = f"\n(requested by <@{actor}> via the workpad Cancel button)" if actor else ""
        payload = {"issue": str(key), "state": state} | ({"actor": actor} if actor else {})
        self._record(key, f"status: {escaped(state)}{credit}", STATUS, payload)

    def send_reaction(self, key: Key, emoji: str, present: bool) -> None:
        try:
            method = "reactions.add" if present else "reactions.remove"
            self.api.send(method, channel=key.channel, timestamp=key.root, name=emoji)
        except Refused as error:
            if error.code not in ("already_reacted", "no_reaction"):
                raise

    def update_display(self, key: Key) -> None:
        reading = self.current(key)
        for post in reading.rewritten:
            self._record(key, REWRITTEN, NOTICE, {"about": post.id})
        for post in reading.mistyped:
            if post.at > now_ms() - HELP_WITHIN_MS:
                self._record(key, HELP.format(states=escaped(", ".join(self.rules.states))), NOTICE, {"about": post.id})
        if reading.transitions or reading.request is not reading.root or reading.latest(TRACKING):
            self._track(key, reading)
            self._mark(key, self.current(key))
        elif self.settings.is_active(reading.state) and is_marked(reading.root, self.rules):
            self._mark(key, reading)
        if is_marked(self.current(key).root, self.rules):
            super().update_display(key)

    def set_workpad(self, key: Key, plan: str | None, note: str | None) -> str:
        """None keeps a part as it is."""
        with self.writing(key):
            old = self.fresh(key).workpad
            kept = old.payload if old else {}
            parts = blocks.workpad_parts(
                str(kept.get("plan", "")) if plan is None else plan, str(kept.get("note", "")) if note is None else note
            )
            text, payload = blocks.within_bytes(blocks.workpad_text(parts)), {"issue": str(key), **parts}
            shown = blocks.workpad(str(key), parts, with_buttons=bool(self._socket))
            try:
                if old:
                    return self._record(key, text, WORKPAD, payload, blocks=shown, ts=old.id)
            except Refused as error:
                if error.code not in ("message_not_found", "cant_update_message", "edit_window_closed"):
                    raise
            return self._record(key, text, WORKPAD, payload, blocks=shown)

    def check(self) -> Sequence[Finding]:
        def credential() -> str:
            found = self.api.get("auth.test").data
            if found.get("user_id") != self.bot:
                raise TrackerError(f"tracker.bot_user_id is {self.bot}, but the token's is {found.get('user_id')}")
            return f"the token is that of {found.get('user')} in {found.get('team')}"

        def scope() -> Finding | str:
            granted = self.api.get("auth.test").headers.get("X-OAuth-Scopes", "").replace(" ", "").split(",")
            if missing := [scope for scope in SCOPES if scope not in granted]:
                message = f"the app lacks {', '.join(missing)}. Add them under OAuth & Permissions, and reinstall it."
                return Finding("scope", "error" if any("write" in scope for scope in missing) else "warning", message)
            return "the app has every scope"

        def channels() -> str:
            for channel in self.channels:
                try:
                    self.api.span(channel, limit=1)
                except TrackerError as error:
                    raise TrackerError(f"channel {channel}: {error}") from None
            return f"the bot is in {', '.join(self.channels)}"

        def states() -> Finding | str:
            if self.settings.is_active("Todo"):
                return "a new mention is Todo, which is active"
            message = "a new mention is Todo, which is not in tracker.active_states, so it waits for a `!` command"
            return Finding("states", "warning", message)

        def push() -> str:
            if not self._socket:
                return "there is no app_token, so mentions are found by polling"
            if others := self._socket.try_socket():
                return f"a Socket Mode socket opens. Slack counts {others} more, and a running Lorenz holds one"
            return "a Socket Mode socket opens"

        return run_checks(credential=credential, scope=scope, channels=channels, states=states, push=push)

    def _mark(self, key: Key, reading: Reading) -> None:
        """Adds the marker. That changes how a thread reads, so whatever it would hide is recorded first."""
        if self.rules.marker in reading.root.own_reactions:
            return
        if reading.request is not reading.root:
            self._track(key, reading)
        elif is_marked(reading.root, self.rules) and not reading.transitions and self.rules.resolve(reading.state):
            self.post_status(key, reading.state, None)
        self.react(key, self.rules.marker, True)

    def _track(self, key: Key, reading: Reading) -> None:
        if not reading.latest(TRACKING):
            is_root = reading.request is reading.root
            origin = {"origin": "root"} if is_root else {"origin": "reply", "request_ts": reading.request.id}
            self._record(key, "Lorenz tracking record.", TRACKING, origin)

    def _record(self, key: Key, text: str, kind: str, payload: dict[str, str], **fields: Any) -> str:
        """A post of unknown outcome is never sent again, but its `seq` shows whether it arrived."""
        seq = f"{_base36(now_ms())}-{secrets.token_hex(4)}"
        metadata = {"event_type": kind, "event_payload": payload | {"seq": seq}}
        try:
            return self._send(key, text, metadata=metadata, **fields)
        except OutcomeUnknown:
            self.mirror.mark_stale(key)  # If this read fails too, the next writer must not take the record for missing.
            with suppress(TrackerError):
                reading = self.mirror.read(key)
                for post in reading.replies if reading else ():
                    if post.payload.get("seq") == seq:
                        return post.id
            raise

    def _send(self, key: Key, text: str, **fields: Any) -> str:
        """With a `ts`, it edits that message."""
        fields |= {"channel": key.channel, "text": without_broadcasts(text)}
        if "ts" in fields:
            sent = self.api.send("chat.update", parse="none", **fields)  # Only a new post has that by default.
        else:
            sent = self.api.send("chat.postMessage", thread_ts=key.root, **fields)
        post = self.api.post(fields | {"ts": sent.get("ts"), "thread_ts": key.root, "user": self.bot})
        self.mirror.wrote(key, post)
        return post.id


def _base36(number: int) -> str:
    return (_base36(number // 36) if number >= 36 else "") + "0123456789abcdefghijklmnopqrstuvwxyz"[number % 36]
