"""GitHub's GraphQL API over a `Repository`. Queries are validated against the schema, and replies are typed by it."""

import functools
from collections import Counter

import graphql

from tests.support import graphs

SCHEMA = "github.graphql"
WEB = "https://github.example/acme/shop"
MAX_NODES = 500_000  # GitHub refuses a query that could return more.


class Failure(Exception):
    """Its arguments are the error's `type` and its message."""

    def __str__(self):
        return self.args[1]


@functools.cache
def cost(query):
    """In points, by GitHub's published formula."""
    operation, *fragments = graphs.parse(SCHEMA, query).definitions
    lists = list(_lists(operation, {fragment.name.value: fragment for fragment in fragments}, 1))
    assert sum(times * size for times, size in lists) <= MAX_NODES
    return max(1, int(sum(times for times, _ in lists) / 100 + 0.5))


def _lists(node, fragments, times):
    """For each paged list, how often it may have to be fetched, and its size."""
    if isinstance(node, graphql.FragmentSpreadNode):
        node = fragments[node.name.value]
    for argument in getattr(node, "arguments", None) or ():
        if argument.name.value in ("first", "last"):
            yield times, int(argument.value.value)
            times *= int(argument.value.value)
    for child in node.selection_set.selections if node.selection_set else ():
        yield from _lists(child, fragments, times)


def connection(items, show=lambda item: item, **more):
    def resolve(first=None, last=None, after=None, **filters):
        assert 0 < (first or last) <= 100
        start = max(0, len(items) - last) if last else int(after or 0)
        end = start + (first or last)
        page = {"hasNextPage": end < len(items), "endCursor": str(end)}
        return {"nodes": list(map(show, items[start:end])), "pageInfo": page, "totalCount": len(items)} | more

    return resolve


def called(value, arguments):
    return value(**arguments) if callable(value) else value


def progress(result):
    is_running = result in ("QUEUED", "IN_PROGRESS", "WAITING")
    return {"status": result if is_running else "COMPLETED", "conclusion": None if is_running else result}


class Graph:
    def __init__(self, server):
        self._server, self._repo = server, server.repository
        self.points = 0

    def answer(self, query, variables):
        self.points += cost(query)
        root = {"repository": self._repository, "node": self._node, "enqueuePullRequest": self._enqueue}
        result = graphs.execute(SCHEMA, query, variables, root, called)
        errors = result.errors or ()
        assert all(isinstance(error.original_error, Failure) for error in errors), errors
        shown = [{"type": each.original_error.args[0], "path": each.path, "message": each.message} for each in errors]
        return {"data": result.data} | ({"errors": shown} if shown else {})

    def _needs(self, permission, value):
        def refuse(**arguments):
            raise Failure("FORBIDDEN", "Resource not accessible by personal access token")

        return refuse if permission in self._server.lacks else value

    def _repository(self, owner, name, followRenames=True):
        if f"{owner}/{name}" != self._server.name:
            raise Failure("NOT_FOUND", f"Could not resolve to a Repository with the name '{owner}/{name}'.")
        return {
            "isArchived": self._server.is_archived,
            "defaultBranchRef": {"name": "main"},
            "pullRequest": self._pull_request,
            "object": lambda oid: self._commit(oid) if oid in self._repo.parents else None,
        }

    def _node(self, id):
        kind, _, key = id.partition("_")
        if kind == "PR":
            return self._pull_request(int(key))
        if kind == "COMMIT":
            return self._commit(key)
        if kind == "CS":
            return next(self._suite(suite) for suite in self._repo.suites if suite.id == int(key))
        if kind == "T":
            threads = (thread for pull in self._repo.pulls.values() for thread in pull.threads)
            return next(self._thread(thread) for thread in threads if thread["id"] == id)
        if attempt := self._repo.attempt(int(key)):
            found = self._needs("checks", lambda: self._check_run(attempt))
            return found()
        raise Failure("NOT_FOUND", f"Could not resolve to a node with the global id of '{id}'")

    def _enqueue(self, input):
        assert not input.get("jump")
        pull = self._repo.pulls[int(input["pullRequestId"].removeprefix("PR_"))]
        if objection := self._repo.objection(pull, input.get("expectedHeadOid")):
            raise Failure("UNPROCESSABLE", objection)
        self._repo.enqueue(pull)
        return {"mergeQueueEntry": {"id": "MQE"}}

    def _pull_request(self, number):
        if not (pull := self._repo.pulls.get(number)):
            raise Failure("NOT_FOUND", f"Could not resolve to a PullRequest with the number of {number}.")
        state = "UNKNOWN" if pull.unsettled_reads > 0 else self._repo.merge_state(pull)
        pull.unsettled_reads -= 1
        return {
            "__typename": "PullRequest",
            "id": f"PR_{number}",
            "number": number,
            "url": f"{WEB}/pull/{number}",
            "state": pull.state,
            "isDraft": pull.is_draft,
            "headRefOid": pull.head,
            "baseRefName": pull.base,
            "mergeCommit": pull.merge_commit and {"oid": pull.merge_commit},
            "mergeable": {"DIRTY": "CONFLICTING", "UNKNOWN": "UNKNOWN"}.get(state, "MERGEABLE"),
            "mergeStateStatus": state,
            "reviewDecision": self._repo.review_decision(pull),
            "isInMergeQueue": pull.is_queued,
            "isMergeQueueEnabled": self._repo.rules_of(pull.base).queue,
            "updatedAt": "2026-01-01T00:00:00Z",  # It never moves, so that nothing can rest on it alone.
            "totalCommentsCount": len(pull.comments) + sum(len(thread["comments"]) for thread in pull.threads),
            "comments": connection(pull.comments),
            "reviews": connection(pull.reviews),
            "reviewThreads": connection(pull.threads, self._thread),
            "timelineItems": connection(pull.timeline),
            "commits": connection([pull.head], lambda commit: {"commit": self._commit(commit)}),
        }

    def _thread(self, thread):
        return thread | {"__typename": "PullRequestReviewThread", "comments": connection(thread["comments"])}

    def _commit(self, commit):
        suites, statuses = self._repo.suites_of(commit), list(self._repo.statuses.get(commit, {}).values())
        results = Counter(attempt["result"] for suite in suites for attempt in suite.latest)
        counts = [{"state": result, "count": number} for result, number in sorted(results.items())]
        rollup = {"contexts": connection([], checkRunCountsByState=counts)}
        # A permission is missed only where there is something to withhold.
        return {
            "__typename": "Commit",
            "id": f"COMMIT_{commit}",
            "status": self._needs("statuses", {"contexts": statuses}) if statuses else None,
            "checkSuites": self._needs("checks", connection(suites, self._suite)) if suites else connection([]),
            "statusCheckRollup": self._needs("checks", rollup) if results else None,
        }

    def _suite(self, suite):
        workflow = {"id": f"W_{suite.workflow}", "name": suite.workflow}
        run = {"databaseId": suite.id, "event": suite.event, "url": f"{WEB}/actions/runs/{suite.id}"}

        def check_runs(filterBy=None, **paging):
            attempts = suite.latest if (filterBy or {}).get("checkType") == "LATEST" else suite.attempts
            return connection(attempts, self._check_run)(**paging)

        return progress(suite.result) | {
            "__typename": "CheckSuite",
            "id": f"CS_{suite.id}",
            "updatedAt": suite.updated_at,
            "workflowRun": suite.workflow and self._needs("actions", run | {"workflow": workflow}),
            "checkRuns": check_runs,
        }

    def _check_run(self, attempt):
        number, output = attempt["id"], attempt["output"]
        ids = {"__typename": "CheckRun", "id": f"CR_{number}", "databaseId": number, "url": f"{WEB}/runs/{number}"}
        notes = {"annotations": connection(output.get("annotations", []))}
        return ids | {"name": attempt["name"]} | progress(attempt["result"]) | output | notes
