"""Converts GitHub's records of a pull request to Lorenz's. Pure."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec.structs import replace

from lorenz.forges.github.checks import with_required
from lorenz.model.forge import Mergeability, PullState, Standing
from lorenz.model.json_values import Json, dig
from lorenz.sdk import ForgeCheck, PullRequest, Review, ReviewComment

STATES: dict[str, PullState] = {"OPEN": "open", "MERGED": "merged", "CLOSED": "closed"}
VERDICTS: dict[str, Literal["approve", "changes"]] = {"APPROVED": "approve", "CHANGES_REQUESTED": "changes"}
RULES_MET = ("CLEAN", "HAS_HOOKS", "UNSTABLE")  # Of `mergeStateStatus`. UNSTABLE: an optional check has not passed.
REVIEW_BLOCKS = {"REVIEW_REQUIRED": "an approving review is required", "CHANGES_REQUESTED": "changes were requested"}


class Details(NamedTuple):
    """The parts of an open pull request that cost much to read."""

    comments: Sequence[Json]
    reviews: Sequence[Json]
    threads: Sequence[tuple[Json, Sequence[Json]]]  # Each with its comments.
    last_queue_event: Json | None
    checks: Sequence[ForgeCheck]
    has_every_check: bool  # False: the token may not read check runs, so those of other Apps than Actions are missing.


def outline(state: Json) -> PullRequest:
    """From `queries.STATE`. It is all that a pull request needs once it is not open."""
    return PullRequest(
        number=state["number"],
        url=state["url"],
        state=STATES[state["state"]],
        head=state["headRefOid"],
        base=state["baseRefName"],
        merge_commit=dig(state, "mergeCommit", "oid") if state["state"] == "MERGED" else None,
        is_draft=state["isDraft"],
        is_queued=state["isInMergeQueue"],
    )


def pull_request(
    state: Json, details: Details, required: Collection[str], may_write: Callable[[str], bool]
) -> PullRequest:
    def standing(record: Json) -> Standing:
        if dig(record, "author", "__typename") == "Bot":
            return "bot"
        return "writer" if _is_by_person(record) and may_write(_login(record)) else "outsider"

    # Lorenz would wait for ever for a required check that the token can't see, so it trusts GitHub's merge state.
    passed_unseen = not details.has_every_check and state["mergeStateStatus"] in RULES_MET
    checks = with_required(details.checks, () if passed_unseen else required)
    unmet = [check.name for check in checks if check.name in required and check.state != "passed"]
    mergeability, blocked_by = _mergeability(state, details, unmet)
    removal = _removal_reason(state, details)
    # The queue also removes what it has merged, and the pull request's state may follow a moment later.
    dropped = f"the merge queue dropped it: {removal}" if removal not in (None, "merged") else ""
    return replace(
        outline(state),
        is_queued=state["isInMergeQueue"] or removal == "merged",
        mergeability=mergeability,
        blocked_by="; ".join(filter(None, (dropped, blocked_by))),
        checks=checks,
        reviews=_verdicts(details.reviews, standing),
        comments=tuple(sorted(_comments(details, standing), key=lambda comment: comment.at)),
    )


def _mergeability(state: Json, details: Details, unmet_checks: Sequence[str]) -> tuple[Mergeability, str]:
    status, has_queue = state["mergeStateStatus"], state["isMergeQueueEnabled"]
    if state["mergeable"] == "CONFLICTING" or status == "DIRTY":
        return "conflict", ""
    if state["isDraft"]:
        return "blocked", "it is a draft"
    if status == "BEHIND" and not has_queue:  # A queue brings it up to date by itself.
        return "behind", f"it must be up to date with {state['baseRefName']}"
    if status == "BLOCKED":
        causes = [REVIEW_BLOCKS[state["reviewDecision"]]] if state["reviewDecision"] in REVIEW_BLOCKS else []
        if unmet_checks:
            causes.append(f"required checks have not passed: {', '.join(unmet_checks)}")
        if has_queue and not causes:
            # The only unmet rule may be that it must go through the queue, and the queue will report any other.
            return "unknown", ""
        has_open_thread = any(not thread["isResolved"] for thread, _ in details.threads)
        hint = ", perhaps that conversations be resolved" if has_open_thread else ""
        return "blocked", "; ".join(causes) or f"a rule of {state['baseRefName']} is not met{hint}"
    all_seen_passed = all(check.state == "passed" for check in details.checks)
    if status == "UNSTABLE" and all_seen_passed and not details.has_every_check:
        return "blocked", "a check that the token may not read has not passed"
    return "clean" if status in RULES_MET else "unknown", ""


def _removal_reason(state: Json, details: Details) -> str | None:
    """None unless the merge queue has removed it since the last push."""
    event = details.last_queue_event
    if state["isInMergeQueue"] or not event or event["__typename"] != "RemovedFromMergeQueueEvent":
        return None
    return str(event["reason"] or "no reason given").replace("_", " ").lower()


def _verdicts(reviews: Sequence[Json], standing: Callable[[Json], Standing]) -> tuple[Review, ...]:
    """A review that only comments leaves its author's verdict as it was."""
    judged = [review for review in reviews if review["state"] in (*VERDICTS, "DISMISSED")]
    latest = {_login(review): review for review in sorted(judged, key=lambda review: review["submittedAt"])}
    return tuple(
        Review(author=login, verdict=VERDICTS[review["state"]], commit=dig(review, "commit", "oid"))
        for login, review in latest.items()
        if review["state"] in VERDICTS and standing(review) == "writer"
    )


def _comments(details: Details, standing: Callable[[Json], Standing]) -> Iterator[ReviewComment]:
    def comment(record: Json, at: str, is_settled: bool = False) -> ReviewComment:
        return ReviewComment(
            id=record["id"],
            at=round(datetime.fromisoformat(at).timestamp() * 1000),
            author=_login(record),
            text=record["body"],
            standing=standing(record),
            is_settled=is_settled or record["isMinimized"],
        )

    for record in details.comments:
        yield comment(record, record["createdAt"])
    for review in details.reviews:
        if review["state"] != "PENDING" and review["body"].strip():
            yield comment(review, review["submittedAt"], review["state"] in ("APPROVED", "DISMISSED"))
    for thread, records in details.threads:
        for record in records:
            if record["state"] != "PENDING":
                at = record["publishedAt"] or record["createdAt"]
                yield replace(
                    comment(
                        record, at, thread["isResolved"] or dig(record, "pullRequestReview", "state") == "DISMISSED"
                    ),
                    path=thread["path"],
                    line=thread["line"] or thread["originalLine"],
                    thread=str(records[0]["fullDatabaseId"]),  # A reply must name the thread's first comment.
                )


def _login(record: Json) -> str:
    return str(dig(record, "author", "login") or "ghost").removesuffix("[bot]")


def _is_by_person(record: Json) -> bool:
    """A deleted account has no author, and an imported one is a `Mannequin`, whose login may be someone else's."""
    return dig(record, "author", "__typename") in ("User", "EnterpriseUserAccount")
