"""Slack's Web API. Its limits are for each method, so each is a bucket."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from lorenz.remote.errors import RemoteError, outcome_unknown
from lorenz.remote.http import RETRIES, HttpClient, Reply
from lorenz.remote.paging import Page
from lorenz.tracker.chat.posts import Key, Post
from lorenz.tracker.chat.source import History, Unreadable, history_from, post_from, typed, whole_thread
from lorenz.tracker.slack.messages import Message, Timestamped, to_post

PAGE = 200
UNREPEATABLE = ("chat.postMessage", "chat.postEphemeral", "views.open")
TOKEN_ERRORS = ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive")
CHANNEL_FIX = "Check the id in tracker.channels, and type /invite with the bot's name in that channel."


class Refused(RemoteError):
    """Slack answered `ok: false`."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message, 200)
        self.code = code


class Paging(Struct):
    next_cursor: str | None = None


class Messages(Struct):
    messages: list[Any]
    has_more: bool = False
    response_metadata: Paging | None = None


class SlackApi:
    def __init__(self, endpoint: str, token: str, bot: str, token_key: str = "api_key") -> None:
        self._token_fix = f"Check that tracker.{token_key} is the app's current token of that kind."
        self._http = HttpClient("slack", endpoint, {"Authorization": f"Bearer {token}"}, self._token_fix)
        self.bot = bot

    def get(self, method: str, retries: int = RETRIES, **params: Any) -> Reply:
        return self._call("GET", method, params=params, retries=retries)

    def send(self, method: str, **body: Any) -> dict[str, Any]:
        headers = {"Content-Type": "application/json; charset=utf-8"}
        return dict(self._call("POST", method, json=body, headers=headers, write=method in UNREPEATABLE).data)

    def post(self, data: Any) -> Post:
        return post_from(data, Message, partial(to_post, bot=self.bot))

    def history(self, channel: str, before: str | None) -> History:
        return self.span(channel, latest=before, limit=PAGE, include_all_metadata="true")

    def span(self, channel: str, **bounds: Any) -> History:
        method = "conversations.history"
        page = self._page(method, channel=channel, **bounds)
        if page.has_more and not page.items:
            raise RemoteError(f"slack_pagination_malformed_page: {method} promised more, and sent nothing")
        ids = [stamp.ts for stamp in typed(page.items, list[Timestamped], f"slack {method}")]
        return history_from(ids, page.items, page.has_more, self.post)

    def thread(self, key: Key) -> Sequence[Post]:
        method = "conversations.replies"
        asked = {"channel": key.channel, "ts": key.root, "limit": PAGE, "include_all_metadata": "true"}
        try:
            messages = whole_thread("slack", method, lambda cursor: self._page(method, cursor=cursor, **asked))
        except Refused as error:
            if error.code == "thread_not_found":
                return ()
            raise
        return [post for post in map(self.post, messages) if post.thread == key.root]

    def _page(self, method: str, **params: Any) -> Page:
        found = typed(self.get(method, **params).data, Messages, f"slack {method}")
        cursor = found.response_metadata and found.response_metadata.next_cursor
        return Page(found.messages, found.has_more or bool(cursor), cursor)

    def _call(self, verb: str, method: str, **options: Any) -> Reply:
        reply = self._http.request(verb, method, bucket=method, subject=f"slack {method} failed:", **options)
        data = reply.data if isinstance(reply.data, dict) else {}
        if data.get("ok") is True:
            return reply
        code = str(data.get("error", "invalid_response"))
        message = self._http.redact(f"slack {method} failed: {code}")
        if options.get("write") and code in ("internal_error", "fatal_error", "invalid_response"):
            raise outcome_unknown(message)
        if code in ("channel_not_found", "not_in_channel"):
            raise Unreadable(f"{message}. {CHANNEL_FIX}")
        fixes = {
            **dict.fromkeys((*TOKEN_ERRORS, "not_allowed_token_type"), self._token_fix),
            "missing_scope": f"Give the app the scope {data.get('needed', 'for this method')}, and install it again.",
            "invalid_response": "Check tracker.endpoint.",
        }
        raise Refused(f"{message}. {fixes[code]}" if code in fixes else message, code)
