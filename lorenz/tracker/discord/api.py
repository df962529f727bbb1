"""Discord's REST API."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from lorenz import __version__
from lorenz.model.json_values import dig
from lorenz.remote.errors import RemoteError
from lorenz.remote.http import HttpClient, Reply
from lorenz.remote.limiter import Pacer, Quota, Refusal
from lorenz.remote.paging import Page
from lorenz.tracker.chat.posts import File, Key, Post, order
from lorenz.tracker.chat.source import History, Unreadable, history_from, post_from, typed, whole_thread
from lorenz.tracker.discord.messages import Channel, Id, Message, Named, to_post

T = TypeVar("T")
PAGE = 100
PER_SECOND = 50
UNKNOWN_CHANNEL, UNKNOWN_MESSAGE = 10003, 10008
USER_AGENT = {"User-Agent": f"DiscordBot (lorenz-orchestrator, {__version__})"}
ACCESS_FIX = "Check the id, and that the bot may view the channel, read its history, react, and write in threads."


class Tags(Struct):
    bot_id: str | None = None


class Role(Struct):
    id: Id
    tags: Tags | None = None


class Application(Struct):
    id: Id
    flags: int = 0


class DiscordHttp(HttpClient):
    def refusal(self, reply: Reply) -> Refusal | None:
        if reply.status != 429:
            return None
        wait = dig(reply.data, "retry_after")
        return Refusal(wait if isinstance(wait, int | float) else reply.retry_after, dig(reply.data, "global") is True)

    def quotas(self, reply: Reply) -> Iterable[Quota]:
        limit, left, reset = (reply.number(f"X-RateLimit-{name}") for name in ("Limit", "Remaining", "Reset-After"))
        return () if limit is None or left is None or reset is None else (Quota(limit, left, reset),)


class DiscordApi:
    def __init__(self, endpoint: str, token: str, guild: str, bot: str) -> None:
        fix = "Check that tracker.api_key is the bot's current token."
        self._http = DiscordHttp("discord", endpoint, {"Authorization": f"Bot {token}"} | USER_AGENT, fix)
        # An interaction has a token of its own, and is outside the bot's limits.
        self._interactions = DiscordHttp("discord", endpoint, USER_AGENT)
        self.guild, self.bot = guild, bot
        self.bot_roles: frozenset[str] | None = None
        self._pacer = Pacer("discord", PER_SECOND, 1.05)

    def call(self, method: str, path: str, *, accept: Sequence[int] = (), **options: Any) -> Reply:
        """Every call is safe to repeat: a message has a nonce, and the rest say what should be, not what to add."""
        self._pacer.wait()
        bucket = method + re.sub(r"(messages|reactions|users)/[^/]+", r"\1", path)
        options |= {"write": False, "subject": f"discord {method} {path} failed:"}
        reply = self._http.request(method, path, accept=(403, 404, *accept), bucket=bucket, **options)
        if reply.status in (403, 404) and reply.status not in accept:
            raise _refused(method, path, reply)
        return reply

    def get(self, path: str, kind: type[T]) -> T:
        return typed(self.call("GET", path).data, kind, f"discord GET {path}")

    def application(self) -> Application:
        return self.get("/oauth2/applications/@me", Application)

    def channel(self, channel_id: str) -> Channel:
        return self.get(f"/channels/{channel_id}", Channel)

    def answer(self, method: str, path: str, token: str, **options: Any) -> None:
        """`path` holds `{token}`, which no error shows."""
        options |= {"write": False, "subject": f"discord {method} {path} failed:"}
        try:
            self._interactions.request(method, path.format(token=token), **options)
        except RemoteError as error:
            raise RemoteError(str(error).replace(token, "{token}")) from None

    def download(self, file: File) -> Iterator[bytes]:
        """Downloads a file. Its address is signed, so no token is sent."""
        return self._http.download(file.url, f"discord: the file {file.name}", may_be_html=file.may_be_html)

    def load_roles(self) -> frozenset[str]:
        """Reads the bot's own roles. Typing the bot's name often mentions the role that Discord made for it."""
        if self.bot_roles is None:
            roles = self.get(f"/guilds/{self.guild}/roles", list[Role])
            self.bot_roles = frozenset(role.id for role in roles if role.tags and role.tags.bot_id == self.bot)
        return self.bot_roles

    def post(self, data: Any, root: str | None = None) -> Post:
        def read(message: Message) -> Post:
            return to_post(message, root, self.bot, self.load_roles() if message.mention_roles else ())

        return post_from(data, Message, read)

    def history(self, channel: str, before: str | None) -> History:
        page = self.span(channel, PAGE, before=before)
        if not (before or page.posts or page.unreadable):
            # Without Read Message History a channel is listed as empty, but asking for any one message is refused.
            self.root(Key(channel, channel))
        return page

    def span(self, channel: str, limit: int, **bounds: str | None) -> History:
        path = f"/channels/{channel}/messages"
        messages = self.call("GET", path, params={"limit": limit, **bounds}).data
        return history_from(_ids(messages, path), messages, len(messages) == limit, self.post)

    def root(self, key: Key) -> Post | None:
        path = f"/channels/{key.channel}/messages/{key.root}"
        reply = self._get_unless(UNKNOWN_MESSAGE, path)
        return self.post(reply.data) if reply and _ids([reply.data], path) else None

    def thread(self, key: Key) -> Sequence[Post]:
        root, path = self.root(key), f"/channels/{key.root}/messages"
        if not root or not root.activity:
            return [root] if root else []

        def page(before: str | None) -> Page:
            reply = self._get_unless(UNKNOWN_CHANNEL, path, limit=PAGE, before=before)
            messages = reply.data if reply else []
            oldest = min(_ids(messages, path), key=order, default=None)
            return Page(messages, len(messages) == PAGE, oldest)

        return [root, *(self.post(message, key.root) for message in whole_thread("discord", path, page))]

    def _get_unless(self, absent: int, path: str, **params: Any) -> Reply | None:
        """Reads something that may be gone.

        Only Discord's own error code shows that, since any proxy can answer 404.
        """
        reply = self.call("GET", path, params=params, accept=(404,))
        if reply.status == 404 and dig(reply.data, "code") != absent:
            raise _refused("GET", path, reply)
        return None if reply.status == 404 else reply


def _refused(method: str, path: str, reply: Reply) -> Exception:
    what = f"discord {method} {path} failed: status {reply.status}"
    if not dig(reply.data, "code"):
        return RemoteError(f"{what}. Check tracker.endpoint, and any proxy.", reply.status)
    return Unreadable(f"{what} ({reply.data.get('message')}). {ACCESS_FIX}")


def _ids(messages: Any, path: str) -> list[str]:
    return [message.id for message in typed(messages, list[Named], f"discord GET {path}")]
