"""Signs in with tokens that expire, and that an app's own secret obtains. They stay in this process's memory."""

import threading
import time
from collections.abc import Callable
from typing import Any

from lorenz.remote.errors import RemoteError
from lorenz.remote.http import HttpClient, Reply

RENEW_BEFORE_SECONDS = 600  # A token that git is given must last through its push.


class Tokens:
    """An app's present token. Safe from several threads, of which only one fetches the next."""

    def __init__(self, fetch: Callable[[], tuple[str, float]]) -> None:
        """`fetch` returns a new token, and the seconds for which it is valid."""
        self._fetch = fetch
        self._token, self._renew_at = "", 0.0
        self._lock = threading.Lock()

    def current(self) -> str:
        with self._lock:
            if time.time() >= self._renew_at:
                self._token, lifetime = self._fetch()
                self._renew_at = time.time() + lifetime - min(RENEW_BEFORE_SECONDS, lifetime / 2)
            return self._token

    def discard(self, token: str) -> None:
        """Drops this token, unless another thread has replaced it already.

        A further renewal could revoke that replacement.
        """
        with self._lock:
            if token == self._token:
                self._renew_at = 0


class RenewingClient(HttpClient):
    """With `tokens`, it signs in with those, in place of the credential that it was made with."""

    tokens: Tokens | None = None
    _last_token = ""

    def token(self) -> str:
        if not self.tokens:
            return self._headers.get("Authorization", "").rpartition(" ")[2]
        if (token := self.tokens.current()) != self._last_token:
            self.keep_secret(token)
            self._last_token = token
        return token

    def refuses_token(self, status: int | None, body: str) -> bool:
        """Override it if the service has other ways to say that a token is no longer valid."""
        return status == 401

    def request(self, method: str, path: str = "", **options: Any) -> Reply:
        def signed_with(token: str) -> dict[str, Any]:
            return options | {"headers": {**(options.get("headers") or {}), "Authorization": f"Bearer {token}"}}

        if not self.tokens:
            return super().request(method, path, **options)
        token = self.token()
        try:
            reply = super().request(method, path, **signed_with(token))
            if reply.status < 400 or not self.refuses_token(reply.status, reply.text):
                return reply
        except RemoteError as error:
            if not self.refuses_token(error.status, error.body):
                raise
        self.tokens.discard(token)  # It was revoked. The request had no effect, so even a write may go again.
        return super().request(method, path, **signed_with(self.token()))
