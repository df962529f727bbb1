"""The `discord` tracker."""

import secrets
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from lorenz.model.json_values import dig
from lorenz.remote.checks import run_checks
from lorenz.remote.errors import RemoteError, outcome_unknown
from lorenz.remote.http import segment
from lorenz.sdk import Finding, ToolError, TrackerError, TrackerSettings
from lorenz.tracker.chat.client import ChatClient
from lorenz.tracker.chat.posts import WORKPAD, File, Key, Post
from lorenz.tracker.chat.rules import Rules
from lorenz.tracker.chat.text import first_line
from lorenz.tracker.discord import workpad
from lorenz.tracker.discord.api import DiscordApi
from lorenz.tracker.discord.gateway import CONTENT_INTENT_FIX, Gateway
from lorenz.tracker.discord.interactions import Interactions
from lorenz.tracker.discord.messages import COMPONENTS_ONLY, HUMAN_TYPES, ID, User

NO_PINGS: dict[str, Any] = {"allowed_mentions": {"parse": []}}
THREAD_EXISTS = 160004
CONTENT_INTENT_FLAGS = 1 << 18 | 1 << 19
TEXT_CHANNELS = (0, 5)


class DiscordClient(ChatClient):
    prefix = "DSC"
    key_pattern = f"{ID}:{ID}"
    message_limit = 2000
    history_name = "discord channel history"
    bad_id = "issueId must be '<channel>:<message>' with two Discord ids"
    no_issue = "message is not a tracked Discord issue"

    def __init__(self, settings: TrackerSettings) -> None:
        self.guild: str = settings.options["guild_id"]
        self.bot: str = settings.options["bot_user_id"]
        self.api = DiscordApi(settings.endpoint or "", settings.api_key or "", self.guild, self.bot)
        super().__init__(Rules("discord", settings), self.api)
        self.interactions = Interactions(self, self.api, self.track)
        self._gateway = Gateway(self, self.api, self.interactions)

    def url(self, key: Key) -> str:
        return f"https://discord.com/channels/{self.guild}/{key.channel}/{key.root}"

    def listen(self, changed: Callable[..., None], stop: threading.Event) -> None:
        self._gateway.run(changed, stop)

    def mark_pickup(self, key: Key) -> bool:
        rules = self.rules
        emoji = rules.emoji_for(rules.working)
        if not emoji or not self.settings.is_active(rules.working) or self.current(key).state != rules.first_active:
            return False
        self.react(key, emoji[0], True)
        return True

    def post(self, key: Key, text: str) -> None:
        self._send(key, content=text)

    def display_name(self, post: Post) -> str:
        author: User = post.wire.author
        return author.global_name or author.username or author.id

    def markdown(self, post: Post) -> str:
        if post.record == WORKPAD:
            return str(post.payload["text"])
        return post.words if post.wire.type in HUMAN_TYPES else ""

    def download(self, file: File) -> Iterable[bytes]:
        return self.api.download(file)

    def post_part(self, channel: str, title: str, origin: str, replies: Sequence[str]) -> Key:
        key = Key(channel, self.api.post(self._create_message(channel, content=f"{title}\n{origin}")).id)
        self._create_thread(key, title)
        for reply in replies:
            self._create_message(key.root, content=reply)
        return key

    def post_status(self, key: Key, state: str, actor: str | None) -> None:
        self._send(key, content=f"status: {state}")

    def send_reaction(self, key: Key, emoji: str, present: bool) -> None:
        path = f"/channels/{key.channel}/messages/{key.root}/reactions/{segment(emoji)}/@me"
        self.api.call("PUT" if present else "DELETE", path)

    def set_workpad(self, key: Key, pad: workpad.Workpad) -> str:
        body = {"flags": COMPONENTS_ONLY, "components": workpad.components(pad, self.rules.states)}
        with self.writing(key):
            if old := self.fresh(key).workpad:
                path = f"/channels/{key.root}/messages/{old.id}"
                # An archived thread takes no edit, but a new message opens it again.
                edited = self.api.call("PATCH", path, json=body | NO_PINGS, accept=(400, 404))
                if edited.status == 200:
                    return old.id
            return self._send(key, **body)

    def track(self, key: Key) -> bool:
        """Make an issue of a message that mentions nobody. False if it is one already."""
        with self.writing(key):
            root = self.api.root(key)
            if not root or not self.rules.listens_to(root):
                raise ToolError("only a message by someone in tracker.users can be tracked")
            is_new = not self.mirror.read(key)
            self.react(key, self.rules.marker, True)
            if is_new:
                self.set_status(key, self.rules.first_active)
            else:
                self._open_thread(key)
            return is_new

    def check(self) -> Sequence[Finding]:
        def credential() -> str:
            user = self.api.get("/users/@me", User)
            if user.id != self.bot:
                raise TrackerError(f"tracker.bot_user_id is {self.bot}, but the token's is {user.id}")
            return f"the token is that of {user.username}"

        def scope() -> Finding | str:
            if self.api.application().flags & CONTENT_INTENT_FLAGS:
                return "the bot may read messages"
            return Finding("scope", "error", f"the bot can't read messages. {CONTENT_INTENT_FIX}")

        def channels() -> str:
            for channel in map(self.api.channel, self.channels):
                if channel.guild_id != self.guild or channel.type not in TEXT_CHANNELS:
                    raise TrackerError(f"tracker.channels: {channel.id} is not a text channel of server {self.guild}")
                self.api.history(channel.id, None)
            return f"the bot sees {', '.join(self.channels)}"

        def push() -> Finding | str:
            try:
                self._gateway.try_socket()
            except TrackerError as error:
                return Finding("push", "warning", f"{error} Until then polls find mentions, but no command works.")
            return "the Gateway's socket opens"

        return run_checks(credential=credential, scope=scope, channels=channels, push=push)

    def _open_thread(self, key: Key) -> None:
        root = self.current(key).root
        if not root.activity:
            self._create_thread(key, first_line(root.words))
            self.mirror.wrote(key, replace(root, activity=(0, "")))

    def _create_thread(self, key: Key, title: str) -> None:
        name = title[:100] or f"Lorenz issue {key.root}"
        path = f"/channels/{key.channel}/messages/{key.root}/threads"
        made = self.api.call("POST", path, json={"name": name, "auto_archive_duration": 10080}, accept=(400, 409))
        if made.status == 400 and dig(made.data, "code") != THREAD_EXISTS:
            raise RemoteError(f"discord POST {path} failed: status 400 ({made.text[:200]})", 400)

    def _send(self, key: Key, **body: Any) -> str:
        self._open_thread(key)
        post = self.api.post(self._create_message(key.root, **body), key.root)
        self.mirror.wrote(key, post)
        return post.id

    def _create_message(self, channel: str, **body: Any) -> Any:
        once = {"nonce": secrets.token_hex(12), "enforce_nonce": True}
        try:
            return self.api.call("POST", f"/channels/{channel}/messages", json=body | once | NO_PINGS).data
        except RemoteError as error:
            if error.status is None or error.status >= 500:
                raise outcome_unknown(str(error).rstrip(".")) from None
            raise
