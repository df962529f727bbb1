"""GitLab's REST API for one project: its rate limits, paging, members and quick actions."""

import re
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode

from lorenz.model.forge import Standing
from lorenz.model.json_values import dig
from lorenz.remote.errors import RemoteError, ServiceError
from lorenz.remote.http import HttpClient, Reply, segment
from lorenz.remote.limiter import Quota, Refusal, limiter_for
from lorenz.remote.paging import Page, all_pages
from lorenz.remote.recent import Recent

PAGE_SIZE = 100
DEVELOPER = 30  # The lowest access level that may push.
MEMBER_SECONDS = 120  # How long a user's access level is remembered.
REMEMBERED_USERS = 2000
MARKDOWN_FIELDS = ("body", "description", "note")  # GitLab runs the quick actions in these.
# No command has a slash in its name, so paths and `// comments` are left alone.
_COMMAND = re.compile(r"(?P<indent>\s*)/\w[^\s/]*(?!\S)")
_FENCE = re.compile(r" {0,3}(?P<fence>`{3,}+(?!.*`)|~{3,}+)(?P<info>.*)")


def without_quick_actions(markdown: str) -> str:
    """The text with no line that GitLab could run, such as `/merge`. Doing it twice changes nothing more.

    GitLab runs only a line whose first character is the slash. In prose the slash gets a backslash, which is not
    shown. In a code block, where it would be, the line gets a space. Either one disarms the line, so it does no harm
    if GitLab sees the block's ends elsewhere than we do.
    """
    lines, fence = [], ""
    # GitLab also drops each \r before it looks, and its database can't hold a NUL.
    for line in markdown.replace("\r", "").replace("\0", "").split("\n"):
        if command := _COMMAND.match(line):
            indent = command["indent"]
            if fence:
                line = line if indent else f" {line}"
            elif len(indent.expandtabs(4)) < 4:  # A deeper indent makes it code too.
                line = f"{indent}\\{line.removeprefix(indent)}"
        elif mark := _FENCE.match(line):
            if not fence:
                fence = mark["fence"]
            elif mark["fence"].startswith(fence) and not mark["info"].strip():
                fence = ""
        lines.append(line)
    return "\n".join(lines)


class Api(HttpClient):
    """A `path` here is below the project, except in `request`. The path "" is the project itself."""

    def __init__(self, endpoint: str, token: str | None, project: str, credential_fix: str, project_fix: str) -> None:
        """`endpoint` ends in /api/v4. `project` is a path such as group/subgroup/name.

        `credential_fix` ends the error of a 401 or 403, and `project_fix` that of a 404.
        """
        token = (token or "").strip()
        super().__init__("gitlab", endpoint, {"PRIVATE-TOKEN": token}, credential_fix)
        self.limiter = limiter_for("gitlab", endpoint, token)
        self.project, self._project_fix = project, project_fix
        self._levels = Recent[tuple[int, float]](REMEMBERED_USERS)  # With the time at which each was read.
        self._bots = Recent[bool](REMEMBERED_USERS)

    def refusal(self, reply: Reply) -> Refusal | None:
        if reply.status != 429:
            return None
        reset = reply.number("RateLimit-Reset")
        return Refusal(reply.seconds_until(reset) if reset and reply.retry_after is None else reply.retry_after)

    def quotas(self, reply: Reply) -> Iterable[Quota]:
        limit, remaining, reset = (reply.number(f"RateLimit-{name}") for name in ("Limit", "Remaining", "Reset"))
        if limit and remaining is not None and reset:
            yield Quota(limit, remaining, reply.seconds_until(reset))

    def request(self, method: str, path: str = "", **options: Any) -> Reply:
        """Every write passes here, so none can carry a quick action. GitLab reads fields from the query too."""
        if method not in ("GET", "HEAD"):
            route, _, query = path.partition("?")
            if query:
                path = f"{route}?{urlencode([(key, _disarmed(key, value)) for key, value in parse_qsl(query, True)])}"
            for part in ("params", "json"):
                if isinstance(fields := options.get(part), Mapping):
                    options[part] = {key: _disarmed(key, value) for key, value in fields.items()}
        return super().request(method, path, **options)

    def below(self, path: str) -> str:
        """The path as `request` takes it."""
        return f"projects/{segment(self.project)}/{path}".removesuffix("/")

    def get(self, path: str, accept: Collection[int] = (), **params: Any) -> Reply:
        """With 404 in `accept`, a project that is missing is still an error: it says nothing of what is in it."""
        return self._found(path, self.request("GET", self.below(path), params=params, accept=(404, *accept)), accept)

    def get_all(self, path: str, **params: Any) -> list[Any]:
        """A list goes in as `**{"iids[]": [1, 2]}`."""

        def fetch(cursor: str | None) -> Page:
            reply = self.get(path, **params, per_page=PAGE_SIZE, page=cursor or 1)
            # The page's number, since the address in `Link` is wrong behind some proxies.
            following = reply.headers.get("X-Next-Page")
            if following is None and isinstance(reply.data, list) and len(reply.data) == PAGE_SIZE:
                following = str(int(cursor or 1) + 1)
            is_number = bool(following and following.isdecimal())
            return Page(reply.data, bool(following), following if is_number else None)

        return all_pages("gitlab", path, fetch)

    def write(self, method: str, path: str, body: Any = None, accept: Collection[int] = (), **options: Any) -> Reply:
        """It is not repeated if its outcome is unknown. Pass `write=False` for one that is safe to repeat."""
        reply = self.request(method, self.below(path), json=body, accept=(404, *accept), **options)
        return self._found(path, reply, accept)

    def standing(self, user_id: int) -> Standing:
        """A bot never counts as a writer, whatever its role."""
        if self.is_bot(user_id):
            return "bot"
        return "writer" if self.access_level(user_id) >= DEVELOPER else "outsider"

    def access_level(self, user_id: int) -> int:
        """The user's level in the project, directly or through a group.

        0: not a member, blocked or not yet admitted.
        """
        known = self._levels.get(str(user_id))
        if known and time.monotonic() - known[1] < MEMBER_SECONDS:
            return known[0]
        reply, level = self.get(f"members/all/{segment(user_id)}", accept=(404,)), 0
        if reply.status != 404:
            given = _field(reply, "access_level", int)
            is_active = all(dig(reply.data, key) in (None, "active") for key in ("state", "membership_state"))
            level = given if is_active else 0
        self._levels.keep(str(user_id), (level, time.monotonic()))
        return level

    def forget_access_levels(self) -> None:
        self._levels = Recent(REMEMBERED_USERS)

    def is_bot(self, user_id: int) -> bool:
        """Whether it is a service account, or the user of an access token. An account never changes its kind."""
        if (known := self._bots.get(str(user_id))) is not None:
            return known
        path = f"users/{segment(user_id)}"
        reply = self._found(path, self.request("GET", path, accept=(404,)), (404,))
        if reply.status == 404:
            return False  # The account was deleted, and its memberships with it.
        is_bot: bool = _field(reply, "bot", bool)
        self._bots.keep(str(user_id), is_bot)
        return is_bot

    def _found(self, path: str, reply: Reply, accept: Collection[int]) -> Reply:
        if reply.status != 404:
            return reply
        message = dig(reply.data, "message")  # A proxy's 404 has none, nor has that of a route that GitLab lacks.
        lacks_project = not isinstance(message, str) or "project not found" in message.lower()
        if 404 in accept and not lacks_project:
            return reply
        what = f"the project {self.project}" if lacks_project or not path else f"{path} of {self.project}"
        error = f"gitlab api status 404: {what} was not found. {self._project_fix}"
        raise RemoteError(error, 404, self.redact(reply.text))


def _disarmed(key: str, value: Any) -> Any:
    if key in MARKDOWN_FIELDS and isinstance(value, list):  # In a query, it is sent as one field for each item.
        return [_disarmed(key, item) for item in value]
    return without_quick_actions(value) if key in MARKDOWN_FIELDS and isinstance(value, str) else value


def _field(reply: Reply, name: str, kind: type) -> Any:
    value = dig(reply.data, name)
    if not isinstance(value, kind):
        raise ServiceError(f"gitlab api sent a user without `{name}`. Check that no proxy answers in its place.")
    return value
