"""GitHub's API as the forge uses it: with GraphQL, and signed in with a token or as an App."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from lorenz.model.json_values import Json, dig
from lorenz.remote.errors import excerpt
from lorenz.remote.github import PAGE_SIZE, Api
from lorenz.remote.github_app import sign_in_as_app
from lorenz.remote.github_settings import graphql_of, site_of
from lorenz.remote.http import Reply
from lorenz.remote.limiter import Refusal
from lorenz.remote.paging import Page, all_pages
from lorenz.sdk import ForgeError, ForgeSettings, GitAccess

PERMISSIONS = "write access to Contents and Pull requests, and read access to Actions and Commit statuses"


class Forbidden(ForgeError):
    """GitHub withheld an answer, or a part of one, for lack of a permission."""


@contextmanager
def expecting_complete_replies() -> Iterator[None]:
    """Turns a reply that lacks an expected part into a ForgeError, like any other failed call."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        fix = "If this lasts, check forge.endpoint, and whether a proxy answers in its place."
        raise ForgeError(f"github api: a reply can't be read ({excerpt(repr(error), 200)}). {fix}") from error


class ForgeApi(Api):
    def __init__(self, settings: ForgeSettings) -> None:
        super().__init__(settings)
        self.owner, _, self.repo_name = settings.repo.partition("/")
        if "app_id" in settings.options:
            sign_in_as_app(self, settings, PERMISSIONS)
        else:
            self.credential_fix = f"Check that forge.api_key (GITHUB_TOKEN) is current, and has {PERMISSIONS}."

    def git_access(self) -> GitAccess:
        return GitAccess(f"{site_of(self.base_url)}/{self.repo}.git", "x-access-token", self.token())

    def refusal(self, reply: Reply) -> Refusal | None:
        if any(str(error.get("type")).startswith("RATE_LIMIT") for error in _errors(reply)):
            reply = Reply(429, reply.headers, reply.content, reply.data, reply.links)  # GraphQL says it with a 200.
        return super().refusal(reply)

    def may_read(self, path: str) -> bool:
        """Whether the credential has the permission for a listing. GraphQL tells only if the listing has items."""
        return self.get(path, accept=(403,), per_page=1).status != 403

    def get_counted(self, path: str, key: str, **params: Any) -> list[Json]:
        """Every page of a listing that comes as `{"total_count": ..., key: [...]}`."""

        def fetch(cursor: str | None) -> Page:
            number = int(cursor or 1)
            page = self.get(path, per_page=PAGE_SIZE, page=number, **params).data
            has_more = number * PAGE_SIZE < page["total_count"]
            if (number - 1) * PAGE_SIZE + len(page[key]) < min(page["total_count"], number * PAGE_SIZE):
                raise ForgeError(f"github api: a page of {path} lacks some of its {key}. Lorenz asks again later.")
            return Page(page[key], has_more, str(number + 1))

        return all_pages("github", path, fetch)

    def query(self, text: str, may_lack: Collection[str] = (), **variables: Any) -> Json:
        """The whole answer, or an error. `may_lack` has the dotted paths of what is None if it doesn't exist."""
        reply = self._graphql(text, variables, write=False)
        absences = [path.split(".") for path in may_lack]
        errors = [each for each in _errors(reply) if each.get("type") != "NOT_FOUND" or each["path"] not in absences]
        return self._data(reply, errors)

    def repository(self, fields: str, fragments: str = "", may_lack: Collection[str] = ()) -> Json:
        text = f"query($owner: String!, $name: String!) {{ repository(owner: $owner, name: $name) {{ {fields} }} }}"
        paths = [f"repository.{field}" for field in may_lack]
        found: Json = self.query(text + fragments, paths, owner=self.owner, name=self.repo_name)["repository"]
        return found

    def mutate(self, text: str, **variables: Any) -> Json:
        self._writes.wait()
        reply = self._graphql(text, variables, write=True)
        return self._data(reply, _errors(reply))

    def all_nodes(self, parent: Json, kind: str, field: str, selection: Callable[[str], str]) -> list[Json]:
        """The nodes of `parent[field]`, and those of its later pages. `selection` takes the paging arguments."""
        later = selection("first: 100, after: $after")
        text = f"query($id: ID!, $after: String!) {{ node(id: $id) {{ ... on {kind} {{ {later} }} }} }}"

        def fetch(cursor: str | None) -> Page:
            page = (self.query(text, id=parent["id"], after=cursor)["node"] if cursor else parent)[field]
            return Page(page["nodes"], page["pageInfo"]["hasNextPage"], page["pageInfo"]["endCursor"])

        return all_pages("github", field, fetch)

    def _graphql(self, text: str, variables: Json, write: bool) -> Reply:
        body = {"query": text, "variables": variables}
        # Older Enterprise Servers have `mergeStateStatus` only as a preview.
        headers = {"Accept": "application/vnd.github.merge-info-preview+json"}
        url = graphql_of(self.base_url)
        return self.request("POST", url, json=body, headers=headers, write=write, bucket="graphql")

    def _data(self, reply: Reply, errors: list[Json]) -> Json:
        if not errors and isinstance(data := dig(reply.data, "data"), dict):
            return data
        said = "; ".join(dict.fromkeys(str(error.get("message")) for error in errors)) or "the reply has no data"
        what = f"github graphql: {excerpt(self.redact(said)).rstrip('.')}."
        kinds = {error.get("type") for error in errors}
        if kinds == {"FORBIDDEN"}:
            raise Forbidden(f"{what} {self.credential_fix}")
        if "NOT_FOUND" in kinds:
            raise ForgeError(f"{what} Check forge.repo and forge.endpoint, and that the token may read {self.repo}.")
        raise ForgeError(f"{what} If this lasts, check forge.endpoint and GitHub's status page.")


def _errors(reply: Reply) -> list[Json]:
    errors = dig(reply.data, "errors") or []
    listed = errors if isinstance(errors, list) else [errors]
    return [error if isinstance(error, dict) else {"message": error} for error in listed]
