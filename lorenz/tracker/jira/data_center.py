"""The `jira` tracker on Jira Data Center: version 2 of the REST API, user names, and wiki markup."""

from collections.abc import Sequence
from typing import Any

from lorenz.model.json_values import Json
from lorenz.remote.errors import RemoteError
from lorenz.remote.http import HttpClient, segment
from lorenz.remote.paging import Page, all_pages
from lorenz.sdk import Listing, TrackerSettings
from lorenz.tracker.jira import jql
from lorenz.tracker.jira.api import data_center_api
from lorenz.tracker.jira.from_adf import Node, from_adf
from lorenz.tracker.jira.from_wiki import from_wiki
from lorenz.tracker.jira.lag import RecentMoves
from lorenz.tracker.jira.records import FIELDS, missing
from lorenz.tracker.jira.rest import PAGE_SIZE, RestClient, offset_page
from lorenz.tracker.jira.to_wiki import to_wiki


class DataCenterClient(RestClient):
    user_key = "name"

    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        self._moves = RecentMoves()

    def sign_in(self) -> HttpClient:
        return data_center_api(self.settings)

    def search_page(self, query: str, cursor: str | None, is_strict: bool = True) -> Page:
        start = int(cursor or 0)
        body = {"jql": query, "startAt": start, "maxResults": PAGE_SIZE, "fields": FIELDS, "validateQuery": is_strict}
        return offset_page(self.ask_for_issues("search", body), "issues", start)

    def fetch(self, names: Sequence[str]) -> Listing:
        """A strict search fails if one issue is gone. A node's index may lag, so new and moved issues are read."""
        query = jql.by_names(names)
        records = all_pages("jira", "searchIssues", lambda cursor: self.search_page(query, cursor, is_strict=False))
        records = [record for record in records if not self._moves.has(record)]
        for name in missing(names, self.listing(records)):
            try:
                records.append(self.read(name))
            except RemoteError as error:
                if error.status not in (403, 404):  # With 403, it has moved to where this account may not look.
                    raise
        return self.listing(records)

    def transition(self, name: str, status: str, given: Json | None = None) -> None:
        self._moves.add(name)
        super().transition(name, status, given)

    def markdown(self, value: Any) -> str:
        return from_adf(from_wiki(value or ""))

    def rich_text(self, document: Node) -> Any:
        return to_wiki(document)

    def file_url(self, attachment: Json) -> str:
        site = self.settings.options["base_url"]
        return f"{site}/secure/attachment/{segment(attachment['id'])}/{segment(attachment['filename'])}"

    def unknown_account(self, name: str) -> str:
        return name  # A user name may look like an email address.
