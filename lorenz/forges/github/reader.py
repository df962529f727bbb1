"""Reads pull requests. A poll asks for signs of change, a page at a time, and for details only where it sees one."""

import time
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from lorenz.forges.github import policy, queries, records
from lorenz.forges.github.api import ForgeApi
from lorenz.forges.github.ci import Ci
from lorenz.forges.github.records import Details
from lorenz.model.json_values import Json
from lorenz.sdk import ForgeError, PullRequest

# Pull requests in one query. GitHub gives up on a query after ten seconds.
SIGNS_PAGE, DETAILS_PAGE = 25, 10
# Some changes give no sign, such as an edit of an old comment. So each poll renews a page of details this old.
RENEW_AFTER_SECONDS = 300
# These change for every pull request whenever the base moves, and no detail changes with them.
NOT_SIGNS = ("mergeable", "mergeStateStatus")


class Known(NamedTuple):
    signs: Json  # As they were before the details were read, so that a change in between shows at the next poll.
    at: float
    details: Details


class Reader:
    def __init__(self, api: ForgeApi) -> None:
        self._api = api
        self.ci = Ci(api)
        self._may_write = policy.Remembered(api.may_write)
        self._required = policy.Remembered(partial(policy.required_checks, api))
        self._known: dict[int, Known] = {}

    def state(self, number: int, more_fields: str = "") -> Json:
        if state := self._pulls([number], queries.STATE + more_fields).get(number):
            return state
        raise ForgeError(f"github: {self._api.repo} has no pull request {number}. Check forge.repo.")

    def read(self, number: int) -> PullRequest:
        self._known.pop(number, None)  # No later poll may go back to older details.
        state = self.state(number, queries.DISCUSSION)
        if state["state"] != "OPEN":
            return records.outline(state)
        details = self._details({number: state})[number]
        # A merge may follow, so nothing that it depends on is taken from the cache.
        required = self._required.afresh(state["baseRefName"])
        return records.pull_request(state, details, required, cache(self._may_write.afresh))

    def poll(self, numbers: Sequence[int]) -> list[PullRequest]:
        states, signs = self._states_and_signs(numbers)
        self._known = {number: known for number, known in self._known.items() if known.signs == signs.get(number)}
        now = time.monotonic()
        old = [number for number, known in self._known.items() if now - known.at >= RENEW_AFTER_SECONDS]
        oldest = sorted(old, key=lambda number: self._known[number].at)[:DETAILS_PAGE]
        wanted = [number for number in signs if number not in self._known] + oldest
        for page in _pages(wanted, DETAILS_PAGE):
            newer = self._pulls(page, queries.STATE + queries.DISCUSSION)
            # Details belong to the head that came with them, which may be newer than the survey's.
            states = {number: state for number, state in states.items() if number not in page} | newer
            for number, details in self._details(newer).items():
                same_head = {"headRefOid": newer[number]["headRefOid"]}
                self._known[number] = Known(signs[number] | same_head, now, details)
        return [self._record(states[number]) for number in numbers if number in states]

    def _record(self, state: Json) -> PullRequest:
        if state["state"] != "OPEN":
            return records.outline(state)
        details = self._known[state["number"]].details
        return records.pull_request(state, details, self._required(state["baseRefName"]), self._may_write)

    def _states_and_signs(self, numbers: Sequence[int]) -> tuple[dict[int, Json], dict[int, Json]]:
        """The state of each pull request that exists, and the signs of change of each that is open."""

        def fetch(with_check_runs: bool) -> dict[int, Json]:
            fields = queries.STATE + queries.signs(with_check_runs)
            pages = _pages(numbers, SIGNS_PAGE)
            return {number: state for page in pages for number, state in self._pulls(page, fields).items()}

        states, saw_check_runs = self.ci.as_permitted(fetch)
        runs = {} if saw_check_runs or not states else self.ci.recent_runs()
        return states, {
            number: state | dict.fromkeys(NOT_SIGNS) | {"runs": runs.get(state["headRefOid"])}
            for number, state in states.items()
            if state["state"] == "OPEN"
        }

    def _pulls(self, numbers: Sequence[int], fields: str) -> dict[int, Json]:
        """The pull requests among these that exist."""
        aliases = {f"p{index}": int(number) for index, number in enumerate(numbers)}
        asked = " ".join(f"{alias}: pullRequest(number: {number}) {{ ...pull }}" for alias, number in aliases.items())
        found = self._api.repository(asked, f"fragment pull on PullRequest {{ {fields} }}", may_lack=aliases)
        return {number: found[alias] for alias, number in aliases.items() if found[alias] is not None}

    def _details(self, pulls: Mapping[int, Json]) -> dict[int, Details]:
        """The details of those that are open. Each has the first pages of `queries.DISCUSSION`."""
        still_open = {number: pull for number, pull in pulls.items() if pull["state"] == "OPEN"}
        if not still_open:
            return {}
        checks, has_every_check = self.ci.results([pull["headRefOid"] for pull in still_open.values()])
        all_nodes = self._api.all_nodes
        return {
            number: Details(
                comments=all_nodes(pull, "PullRequest", "comments", queries.comments),
                reviews=all_nodes(pull, "PullRequest", "reviews", queries.reviews),
                threads=[
                    (thread, all_nodes(thread, "PullRequestReviewThread", "comments", queries.thread_comments))
                    for thread in all_nodes(pull, "PullRequest", "reviewThreads", queries.threads)
                ],
                last_queue_event=next(iter(pull["timelineItems"]["nodes"]), None),
                checks=checks[pull["headRefOid"]],
                has_every_check=has_every_check,
            )
            for number, pull in still_open.items()
        }


def _pages(numbers: Sequence[int], size: int) -> list[Sequence[int]]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
