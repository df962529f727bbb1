"""Merges a pull request, or puts it in the merge queue."""

import time

from lorenz.forges.github import queries
from lorenz.forges.github.api import ForgeApi
from lorenz.forges.github.reader import Reader
from lorenz.forges.github.records import RULES_MET
from lorenz.model.json_values import Json, dig, first_value
from lorenz.remote.errors import excerpt
from lorenz.remote.http import segment
from lorenz.remote.limiter import timing
from lorenz.sdk import ForgeError, MergeMethod, PullRequest

WAITS = (1, 1, 2, 2, 4, 5, 5, 10)  # Between looks at background work, in units of `timing.first_retry`.


def merge(api: ForgeApi, reader: Reader, pull: PullRequest, method: MergeMethod, title: str, body: str) -> None:
    state = _settled_state(reader, pull.number)
    if state["baseRefName"] != pull.base:  # The merge call names the head, but can't name the base.
        raise _refused(pull, f"its base has changed to {state['baseRefName']}")
    if not reader.ci.sees_every_check and state["mergeStateStatus"] in ("UNKNOWN", "UNSTABLE"):
        raise _refused(pull, "a check that the token may not read may not have passed")
    direct = {"sha": pull.head, "merge_method": method, "commit_title": title, "commit_message": body}
    # A queue has a method and a message of its own.
    how = {"sha": pull.head, "merge_action": "merge_queue"} if state["isMergeQueueEnabled"] else direct
    reply = api.send("PUT", f"pulls/{pull.number}/merge-async", how | {"bypass_rules": False}, accept=(400, 404, 409))
    if reply.status != 404:
        _await_result(api, pull, reply.data)
    elif state["isMergeQueueEnabled"]:
        api.mutate(queries.ENQUEUE, id=state["id"], head=pull.head)
    # The classic route lets an admin's token past the rules, so it is called only if GitHub says that they are met.
    elif (status := _settled_state(reader, pull.number)["mergeStateStatus"]) not in RULES_MET:
        raise _refused(pull, f"its merge state is {status.lower()}, and Lorenz bypasses no rule")
    else:
        reply = api.send("PUT", f"pulls/{pull.number}/merge", direct, accept=(405, 409, 422))
        if dig(reply.data, "merged") is not True:
            raise _refused(pull, api.redact(str(dig(reply.data, "message"))))


def _settled_state(reader: Reader, number: int) -> Json:
    """GitHub works out the merge state in the background, each time that the base has moved."""
    state = reader.state(number)
    for wait in WAITS[:4]:
        if state["state"] != "OPEN" or state["mergeStateStatus"] != "UNKNOWN":
            break
        time.sleep(wait * timing.first_retry)
        state = reader.state(number)
    return state


def _await_result(api: ForgeApi, pull: PullRequest, result: Json) -> None:
    """Waits for the result of a merge. It may be that of an earlier request, which was still running."""
    for wait in WAITS:
        if result.get("status") != "pending":
            break
        if result["details"]["expected_head_sha"] != pull.head:
            raise _refused(pull, "a request to merge another of its commits is under way")
        time.sleep(wait * timing.first_retry)
        result = api.get(f"pulls/{pull.number}/merge-async/{segment(result['details']['uuid'])}").data
    if result.get("status") == "pending":
        raise ForgeError(f"github is still merging pull request {pull.number}. Lorenz looks again at the next poll.")
    if result.get("status") not in ("merged", "enqueued"):
        raise _refused(pull, api.redact(str(first_value(result, "details.message", "message") or "it gave no reason")))


def _refused(pull: PullRequest, cause: str) -> ForgeError:
    return ForgeError(f"github did not merge pull request {pull.number}: {excerpt(cause).rstrip('.')}. See {pull.url}")
