"""The REST API of one repository on Gitea or Forgejo: its paging, and who may write to it."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

from lorenz.model.json_values import Json, dig, first_text
from lorenz.remote.errors import RemoteError
from lorenz.remote.http import HttpClient, Reply, segment
from lorenz.remote.paging import Page, all_pages
from lorenz.remote.recent import Recent

PAGE_SIZE = 50  # The server's default for the most that it sends. Its admin may have set less.
LISTING_TRIES = 3
PERMISSION_SECONDS = 60
WRITE_OR_MORE = ("write", "admin", "owner")

T = TypeVar("T")


class _ListChanged(RemoteError):
    """Rows came or went between two pages, so one may have slipped past."""


class Api(HttpClient):
    """A `path` here is below the repository, except in `request`. Safe from several threads."""

    def __init__(self, endpoint: str, token: str, repo: str, credential_fix: str) -> None:
        super().__init__("gitea", endpoint, {"Authorization": f"token {token.strip()}"}, credential_fix)
        self.repo = repo
        self._permissions = Recent[tuple[float, Any]](1000)  # When it was read, and the answer.

    def below(self, path: str) -> str:
        return f"repos/{self.repo}/{path}".rstrip("/")

    def get(self, path: str, accept: Collection[int] = (), **params: Any) -> Reply:
        return self._get(self.below(path), accept, params)

    def get_all(self, path: str, hides_rows: bool = False, **params: Any) -> list[Json]:
        """Every row of a list, each of which has an `id`. Some routes ignore paging, and send them all at once.

        `hides_rows`: the route counts rows that it does not show, as it does other people's pending reviews.
        """
        return self._whole_list(self.below(path), hides_rows, params)

    def get_unpaged(self, path: str) -> list[Json]:
        """For a route that always sends its whole list, such as that of an issue's comments."""
        return _rows(self.below(path), self.get(path))

    def get_first(self, path: str, count: int, **params: Any) -> list[Json]:
        """The pages that hold the first `count` rows of a list, which may be too long to read whole."""
        rows: list[Json] = []
        for number in range(1, count + 1):
            reply = self.get(path, limit=PAGE_SIZE, page=number, **params)
            page = _rows(self.below(path), reply)
            rows += page
            if not page or len(rows) >= min(count, reply.number("X-Total-Count") or count):
                break
        return rows

    def write(self, method: str, path: str, body: Any = None, accept: Collection[int] = ()) -> Reply:
        """Sends a write. Every method but POST is repeated if its outcome is unknown."""
        return self.request(method, self.below(path), json=body, accept=accept, write=method == "POST")

    def may_write(self, login: str) -> bool:
        """Whether this user may push to the repository, as of a minute ago at most. If Gitea won't say, it raises.

        Only an admin may ask for another user's permission. Anyone may list the possible assignees, who are the
        writers and, in an organisation, also the members of teams that may only read.
        """
        login = login.lower()
        if login not in self._logins(self.below("assignees")):
            return False
        reading = [self._members(team) for team in self._teams() if not _writes_code(team)]
        if all(members is not None and login not in members for members in reading):
            return True
        return self._may_write_by_grant(login)

    def hidden_teams(self) -> list[str]:
        """The teams whose members `may_write` might need to know, and this token may not list."""
        teams = self._teams()
        if all(map(_writes_code, teams)):
            return []
        return [team["name"] for team in teams if not _is_owners(team) and self._members(team) is None]

    def teams_fix(self) -> str:
        teams = self.hidden_teams()
        if not teams:
            return "Make Lorenz's account an admin of the repository, or give that user their access through a team."
        return f"Give the token the scope read:organization, and add its account to these teams: {', '.join(teams)}."

    def _may_write_by_grant(self, login: str) -> bool:
        """Look at each way to have the right: a team, owning the organisation, or being a collaborator."""
        grants: list[bool | None] = []  # None: this token may not know.
        for team in filter(_writes_code, self._teams()):
            if _is_owners(team):
                route = f"users/{segment(login)}/orgs/{self.repo.partition('/')[0]}/permissions"
                grants.append(dig(self._remembered(route, "is_owner"), "is_owner"))
            else:
                members = self._members(team)
                grants.append(None if members is None else login in members)
        if login in self._logins(self.below("collaborators")):
            # It can't answer for the others, since it calls the members of most teams "none".
            answer = self._remembered(self.below(f"collaborators/{segment(login)}/permission"), "permission")
            grants.append(None if answer is None else answer["permission"] in WRITE_OR_MORE)
        if not any(grants) and None in grants:
            raise RemoteError(
                f"gitea does not tell this token whether {login} may write to {self.repo}. {self.teams_fix()}"
            )
        return any(grants)

    def _teams(self) -> list[Json]:
        return self._remembered_list(self.below("teams"), refusals=(405,)) or []  # 405: a person owns it.

    def _members(self, team: Json) -> set[str] | None:
        """None: Gitea shows them only to the team itself and to the organisation's owners."""
        users = self._remembered_list(f"teams/{segment(team['id'])}/members", refusals=(403, 404))
        return None if users is None else _logins(users)

    def _logins(self, route: str) -> set[str]:
        return _logins(self._remembered_list(route, refusals=()) or [])

    def _remembered_list(self, route: str, refusals: Collection[int]) -> list[Json] | None:
        return self._recall(route, refusals, lambda: self._whole_list(route, False, {}))

    def _remembered(self, route: str, field: str) -> Json | None:
        def read() -> Json:
            record: Json = self._get(route, (), {}).data
            if dig(record, field) is None:
                raise RemoteError(f"gitea api: {route} came without `{field}`. Check the endpoint.")
            return record

        return self._recall(route, (403, 404), read)

    def _recall(self, route: str, refusals: Collection[int], read: Callable[[], T]) -> T | None:
        """None: the answer was one of `refusals`."""
        known = self._permissions.get(route)
        if known is None or time.monotonic() - known[0] >= PERMISSION_SECONDS:
            try:
                known = time.monotonic(), read()
            except RemoteError as error:
                if error.status not in refusals:
                    raise
                known = time.monotonic(), None
            self._permissions.keep(route, known)
        answer: T | None = known[1]
        return answer

    def _get(self, route: str, accept: Collection[int], params: Json) -> Reply:
        reply = self.request("GET", route, params=params, accept=(404, *accept))
        if reply.status == 404 and 404 not in accept:
            fix = f"Check the repository's name and the endpoint, and that the token's account may read {self.repo}."
            raise RemoteError(f"gitea api status 404: {route} was not found. {fix}", 404)
        return reply

    def _whole_list(self, route: str, hides_rows: bool, params: Json) -> list[Json]:
        for _ in range(LISTING_TRIES - 1):
            with suppress(_ListChanged):
                return self._pages(route, hides_rows, params)
        return self._pages(route, hides_rows, params)

    def _pages(self, route: str, hides_rows: bool, params: Json) -> list[Json]:
        """Reads pages until the server's count of rows is reached.

        A short page is not the end, since the server may send less than was asked.
        """
        seen: set[str | None] = set()
        totals: set[float | None] = set()
        longest = 1

        def fetch(cursor: str | None) -> Page:
            nonlocal longest
            number = int(cursor or 1)
            reply = self._get(route, (), params | {"limit": PAGE_SIZE, "page": number})
            total = reply.number("X-Total-Count")
            rows = _rows(route, reply)
            new = [row for row in rows if first_text(row, "id") not in seen]
            seen.update(first_text(row, "id") for row in new)
            totals.add(total)
            longest = max(longest, len(rows))
            if total is None:
                has_more = bool(new)
            else:
                has_more = len(seen) < total and not (hides_rows and number * longest >= total)
            ends_early = has_more and not new and not hides_rows
            if len(totals) > 1 or ends_early:
                raise _ListChanged(
                    f"gitea api: the pages of {route} don't add up to its count. Lorenz asks again later."
                )
            return Page(new, has_more, str(number + 1))

        return all_pages("gitea", route, fetch)


def _rows(route: str, reply: Reply) -> list[Json]:
    rows = [] if reply.content.strip() == b"null" else reply.data  # Go's way to write some empty lists.
    if not isinstance(rows, list) or not all(first_text(row, "id") for row in rows):
        raise RemoteError(f"gitea api: {route} did not come as a list of records. Check the endpoint.")
    return rows


def _logins(users: list[Json]) -> set[str]:
    return {(first_text(user, "login") or "").lower() for user in users} - {""}


def _is_owners(team: Json) -> bool:
    return team.get("permission") == "owner"


def _writes_code(team: Json) -> bool:
    by_unit = (team.get("units_map") or {}).get("repo.code")
    return by_unit in WRITE_OR_MORE or team.get("permission") in ("admin", "owner")
