"""GitHub's REST API: its rate limits, conditional reads and paging."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any
from urllib.parse import urlencode

import orjson

from lorenz.model.json_values import dig
from lorenz.remote.errors import RemoteError, ServiceError
from lorenz.remote.http import Reply, segment
from lorenz.remote.limiter import Pacer, Quota, Refusal
from lorenz.remote.paging import Page, all_pages
from lorenz.remote.recent import Recent
from lorenz.remote.renewal import RenewingClient
from lorenz.sdk import ForgeSettings, TrackerSettings

PAGE_SIZE = 100
CACHED_REPLIES, CACHE_BYTES = 2000, 48 << 20
WRITE_GAP_SECONDS = 1.0  # GitHub's secondary limit asks for it.
REDIRECTS = (301, 302, 303, 307, 308)  # Never followed: they lead out of the repository.


class Api(RenewingClient):
    """For a tracker or a forge. A `path` here is below the repository, except in `request`."""

    def __init__(self, settings: TrackerSettings | ForgeSettings) -> None:
        # The workflow's section, and what it is about, are for the errors.
        if isinstance(settings, ForgeSettings):
            self.repo, self._section, self._item = settings.repo, "forge", "pull request"
            self.interval_key = "forge.interval_ms"
        else:
            self.repo, self._section, self._item = settings.options["repo"], "tracker", "issue"
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        if settings.api_key:  # An App has none.
            headers["Authorization"] = f"Bearer {settings.api_key.strip()}"
        fix = (
            f"Check that {self._section}.api_key (GITHUB_TOKEN) is current, "
            f"and may read and write the repository's {self._item}s. "
            "A fine-grained token must be made for the repository's owner, who may have to approve it."
        )
        super().__init__("github", settings.endpoint or "", headers, fix)
        self._cache = Recent[tuple[str, bytes, Mapping[str, str]]](CACHED_REPLIES, CACHE_BYTES)  # ETag, body, links.
        self._writes = Pacer("github", 1, WRITE_GAP_SECONDS)
        self._unexplained_refusals = 0

    def refusal(self, reply: Reply) -> Refusal | None:
        is_spent = reply.number("x-ratelimit-remaining") == 0
        has_limit_header = is_spent or reply.retry_after is not None
        is_limited_by_403 = reply.status == 403 and (has_limit_header or "rate limit" in reply.text.lower())
        if reply.status != 429 and not is_limited_by_403:
            self._unexplained_refusals = 0
            return None
        if reply.retry_after is not None:
            return Refusal(reply.retry_after)
        if is_spent and (reset := reply.number("x-ratelimit-reset")):
            return Refusal(reply.seconds_until(reset))
        self._unexplained_refusals += 1
        return Refusal(30 * 2**self._unexplained_refusals)

    def refusal_fix(self, reply: Reply) -> str:
        wanted = reply.headers.get("X-Accepted-GitHub-Permissions")
        if reply.status != 403 or not wanted:
            return self.credential_fix
        return f"The request needs these permissions: {wanted.replace(';', ' or')}. {self.credential_fix}"

    def quotas(self, reply: Reply) -> Iterable[Quota]:
        limit, remaining, reset = (reply.number(f"x-ratelimit-{name}") for name in ("limit", "remaining", "reset"))
        # Each of these two is a bucket of its own. A search's small quota must not hold up the other requests.
        is_tracked = reply.headers.get("x-ratelimit-resource", "core") in ("core", "graphql")
        if is_tracked and limit and remaining is not None and reset:
            yield Quota(limit, remaining, reply.seconds_until(reset))

    def get(self, path: str, accept: Collection[int] = (), **params: Any) -> Reply:
        """A conditional read: what has not changed comes from the cache, and costs no quota."""
        return self._get(self._below(path) + (f"?{urlencode(params)}" if params else ""), accept)

    def get_all(self, path: str, **params: Any) -> list[Any]:
        number = 0

        def fetch(url: str | None) -> Page:
            nonlocal number
            number += 1
            reply = self._get(url or f"{self._below(path)}?{urlencode(params | {'per_page': PAGE_SIZE})}", ())
            following = reply.links.get("next")
            # An ETag covers the body alone, so a full last page stays "not modified" when another comes after it.
            if not following and isinstance(reply.data, list) and len(reply.data) == PAGE_SIZE:
                following = f"{self._below(path)}?{urlencode(params | {'per_page': PAGE_SIZE, 'page': number + 1})}"
            return Page(reply.data, following is not None, following)

        return all_pages("github", path, fetch)

    def may_write(self, login: str) -> bool:
        """Asks for the user's permission.

        A comment's `author_association` is not enough: a member may have no access, or be a private one.
        """
        reply = self.get(f"collaborators/{segment(login)}/permission", accept=(404,))
        if reply.status == 404 and "is not a user" in reply.text:
            return False
        if not (permission := dig(reply.data, "permission")):
            cause = f"github api status {reply.status}: the reply does not say whether {login} may push"
            raise RemoteError(f"{cause} to {self.repo}. {self.credential_fix}", reply.status)
        return permission in ("write", "maintain", "admin")

    def write(self, method: str, path: str, body: Any = None, accept: Collection[int] = ()) -> Any:
        return self.send(method, path, body, accept, may_repeat=method != "POST").data

    def send(self, method: str, path: str, body: Any, accept: Collection[int] = (), may_repeat: bool = False) -> Reply:
        """A write, for a caller that needs the reply's status."""
        self._writes.wait()
        reply = self.request(method, self._below(path), json=body, accept=(*REDIRECTS, *accept), write=not may_repeat)
        return self._refuse_redirect(reply)

    def raw(self, method: str, path: str, params: Mapping[str, Any] | None, body: Any) -> Reply:
        if method != "GET":
            self._writes.wait()
        refusals = range(300, 500)
        return self.request(method, path, params=params, json=body, accept=refusals, expect_json=False)

    def _below(self, path: str) -> str:
        return f"repos/{self.repo}/{path}".removesuffix("/")

    def _get(self, url: str, accept: Collection[int]) -> Reply:
        known = self._cache.get(url)
        headers = {"If-None-Match": known[0]} if known else {}
        reply = self.request("GET", url, headers=headers, accept=(304, 404, *REDIRECTS, *accept))
        if reply.status in accept:
            return reply
        if reply.status == 404:
            raise ServiceError(
                f"github api status 404: {url.partition('?')[0]} was not found. "
                f"Check {self._section}.repo and {self._section}.endpoint, "
                f"and that the token may read the {self._item}s of {self.repo}."
            )
        if reply.status == 304 and known:
            etag, content, links = known
            reply = Reply(200, {"ETag": etag}, content, orjson.loads(content), links)
        if "ETag" in reply.headers and reply.status == 200 and reply.data is not None:
            self._cache.keep(url, (reply.headers["ETag"], reply.content, reply.links), len(reply.content))
        return self._refuse_redirect(reply)

    def _refuse_redirect(self, reply: Reply) -> Reply:
        if reply.status in REDIRECTS:
            raise ServiceError(
                f"github api status {reply.status}: {self.repo}, or this {self._item} of it, has moved. "
                f"If the repository was renamed or transferred, put its new name in {self._section}.repo."
            )
        return reply
