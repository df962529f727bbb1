"""The `jira` tracker on Jira Cloud: version 3 of the REST API, account ids, and ADF."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from lorenz.model.json_values import Json, dig, first_text
from lorenz.remote.http import HttpClient, segment
from lorenz.remote.paging import Page
from lorenz.sdk import Listing, TrackerError
from lorenz.tracker.jira.api import cloud_api
from lorenz.tracker.jira.from_adf import Node
from lorenz.tracker.jira.records import FIELDS
from lorenz.tracker.jira.rest import PAGE_SIZE, RestClient


class CloudClient(RestClient):
    user_key = "accountId"

    def sign_in(self) -> HttpClient:
        return cloud_api(self.settings)

    def search_page(self, query: str, cursor: str | None) -> Page:
        body = {"jql": query, "maxResults": PAGE_SIZE, "fields": FIELDS} | ({"nextPageToken": cursor} if cursor else {})
        data = self.ask_for_issues("search/jql", body)
        token = dig(data, "nextPageToken")
        return Page(data["issues"], token is not None or dig(data, "isLast") is False, token)

    def fetch(self, names: Sequence[str]) -> Listing:
        """Reads the issues directly, since the index of searches lags behind writes."""
        data = self.ask_for_issues("issue/bulkfetch", {"issueIdsOrKeys": names, "fields": FIELDS})
        listing = self.listing(data["issues"])
        failed = {
            str(first_text(error, "id")): f"Jira could not fetch it: {first_text(error, 'errorMessage')}"
            for error in data.get("issueErrors") or ()
        }
        return replace(listing, unreadable=listing.unreadable | failed)

    def rich_text(self, document: Node) -> Any:
        return document

    def file_url(self, attachment: Json) -> str:
        return f"{self.http.base_url}/attachment/content/{segment(attachment['id'])}"

    def find_account(self, name: str) -> str | None:
        is_own_address = name.lower() == self.settings.options["email"].lower()
        return self.own_account() if is_own_address else super().find_account(name)

    def unknown_account(self, name: str) -> str:
        raise TrackerError(f"no issue is assigned to {name}, so its account is unknown. Give the account id.")
