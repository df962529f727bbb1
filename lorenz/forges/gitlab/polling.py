"""Polls many merge requests with few requests.

One GraphQL query gives a short summary of each of a page of them, and only those whose summary has changed are read.
The REST listing can't do this: it has no pipelines or approvals, and GitLab caches its rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lorenz.forges.gitlab.merge_status import STILL_COMPUTING
from lorenz.model.forge import PullRequest
from lorenz.model.json_values import Json, dig
from lorenz.remote.errors import excerpt
from lorenz.remote.gitlab import Api
from lorenz.remote.paging import chunks
from lorenz.sdk import ForgeError

PAGE_SIZE = 50  # GitLab works out each one's merge status, and gives a query 30 seconds.
STATUS = "detailedMergeStatus"
# A note moves `updatedAt` at most once a minute, hence the last one's id. Each approval leaves a note too.
QUERY = """query($project: ID!, $iids: [String!], $count: Int) {
  project(fullPath: $project) {
    mergeRequests(iids: $iids, first: $count) {
      pageInfo { hasNextPage }
      nodes {
        iid state updatedAt diffHeadSha targetBranch draft autoMergeEnabled detailedMergeStatus
        resolvedDiscussionsCount notes(last: 1) { nodes { id } }
        headPipeline { id status updatedAt }
        approvedBy { nodes { id } }
        reviewers { nodes { id mergeRequestInteraction { reviewState } } }
      }
    }
  }
}"""


@dataclass(frozen=True)
class Known:
    summary: Json  # From just before `pull` was read, so that a change in between shows at the next poll.
    pull: PullRequest

    @classmethod
    def of(cls, summary: Json, pull: PullRequest) -> "Known":
        """If it was read while GitLab was checking it, any outcome counts as a change, even the same one as before."""
        awaits_status = pull.state == "open" and pull.mergeability == "unknown"
        return cls(summary | {STATUS: None} if awaits_status else summary, pull)


class Poller:
    def __init__(self, api: Api, read: Callable[[int], PullRequest | None]) -> None:
        self._api, self._read = api, read
        self._known: dict[int, Known] = {}  # The one that was read longest ago comes first.

    def poll(self, numbers: Sequence[int]) -> list[PullRequest]:
        summaries = self._summaries(numbers)
        self._ask_for_merge_status([number for number, each in summaries.items() if _status(each) == "unchecked"])
        self._known = {number: known for number, known in self._known.items() if number in summaries}
        for number, known in self._known.items():
            # Each push to a base has GitLab check all its merge requests anew. Only another outcome counts as a change.
            if _status(summaries[number]) in STILL_COMPUTING:
                summaries[number][STATUS] = known.summary.get(STATUS)
        unchanged = [number for number, known in self._known.items() if known.summary == summaries[number]]
        for number in [*(number for number in summaries if number not in unchanged), *self._in_turn(unchanged)]:
            pull = self._read(number)
            self._known.pop(number, None)
            if pull:
                self._known[number] = Known.of(summaries[number], pull)
        return [self._known[number].pull for number in numbers if number in self._known]

    def update(self, pull: PullRequest) -> None:
        """Remembers a read, so that a later poll returns nothing older."""
        if known := self._known.get(pull.number):
            self._known[pull.number] = Known.of(known.summary, pull)

    def _in_turn(self, unchanged: list[int]) -> list[int]:
        """The next two to read anyway: one with a pending check and one without.

        A summary misses some changes, such as a child pipeline's end.
        """
        pulls = [self._known[number].pull for number in unchanged if self._known[number].pull.state == "open"]
        waiting = [pull.number for pull in pulls if any(check.state == "pending" for check in pull.checks)]
        return waiting[:1] + [pull.number for pull in pulls if pull.number not in waiting][:1]

    def _summaries(self, numbers: Sequence[int]) -> dict[int, Json]:
        url = self._api.base_url.removesuffix("/v4") + "/graphql"
        summaries: dict[int, Json] = {}
        for iids in chunks([str(number) for number in numbers], PAGE_SIZE):
            variables = {"project": self._api.project, "iids": iids, "count": PAGE_SIZE}
            reply = self._api.request("POST", url, json={"query": QUERY, "variables": variables}, write=False)
            summaries |= {int(node["iid"]): node for node in self._nodes(reply.data)}
        return summaries

    def _nodes(self, reply: Any) -> list[Json]:
        if errors := dig(reply, "errors"):
            raise ForgeError(f"gitlab graphql failed: {excerpt(self._api.redact(str(errors)))}")
        page = dig(reply, "data", "project", "mergeRequests")
        nodes = dig(page, "nodes")
        is_whole = isinstance(nodes, list) and dig(page, "pageInfo", "hasNextPage") is False
        if not is_whole or not all(str(dig(node, "iid")).isdecimal() for node in nodes):
            cause = f"gitlab graphql did not list the merge requests of {self._api.project}"
            raise ForgeError(f"{cause}. Check forge.repo. {self._api.credential_fix}")
        return list(nodes)

    def _ask_for_merge_status(self, numbers: Sequence[int]) -> None:
        """GitLab looks for conflicts only when asked, in the background."""
        for iids in chunks([str(number) for number in numbers], PAGE_SIZE):
            self._api.get("merge_requests", iids=",".join(iids), with_merge_status_recheck="true", per_page=PAGE_SIZE)


def _status(summary: Json) -> str:
    return str(summary.get(STATUS)).lower()
