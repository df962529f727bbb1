"""Reading pull requests, with what git and the logs add to that."""

from contextlib import suppress

from msgspec.structs import replace

from lorenz.delivery.errors import GIT_ERRORS, printable
from lorenz.delivery.pulls import filtering
from lorenz.delivery.pulls.connection import Connection
from lorenz.git.delivering import measured, report
from lorenz.git.merging import Conflict, merged_tree
from lorenz.model.forge import PullRequest
from lorenz.model.forge_requests import Excerpt, ForgeAnswer, PullReading, TrackedPull, WatchPulls
from lorenz.model.pull import CONFLICT
from lorenz.model.workspaces import KeptWork

MAX_EXCERPTS = 5  # Of one pull request.


def watch(connection: Connection, request: WatchPulls) -> ForgeAnswer:
    numbers = [subject.pull.number for subject in request.subjects if subject.pull.number]
    found = {pull.number: pull for pull in connection.forge.poll(numbers)} if numbers else {}
    # The branches are listed after that, so the mirror has every base that a verdict is about.
    connection.refresh_mirror(*(pull.base for pull in found.values()))
    still_open = {number for number, pull in found.items() if pull.state == "open"}
    tips = (connection.tip(each.pull.branch) for each in request.subjects if each.pull.number in still_open)
    connection.download(*filter(None, tips))  # Together, so that a quiet poll runs no git for each.
    readings = (read_pull(connection, subject, found.get(subject.pull.number or 0)) for subject in request.subjects)
    return ForgeAnswer(request.id, readings=tuple(readings))


def read_pull(connection: Connection, subject: TrackedPull, pull: PullRequest | None) -> PullReading:
    known, issue_id = subject.pull, subject.proposal.issue_id
    if pull is None:
        return PullReading(issue_id=issue_id, pull=None)
    shown = filtering.cleaned(
        pull, {*known.handled_comments}, connection.project.settings.review_bots, connection.redactor
    )
    reading = PullReading(issue_id=issue_id, pull=shown, digest=filtering.digest_of(pull))
    if pull.state != "open" or not (tip := connection.tip(known.branch)):
        return reading
    connection.download(tip)
    if tip != known.pushed:
        return _with_new_tip(connection, subject, tip, reading)
    reading = replace(reading, pushed=tip)
    is_at_the_submission = pull.head == tip == subject.proposal.commit
    if not (subject.is_waiting and is_at_the_submission):
        return reading
    reported = known.reported_failures if known.head == pull.head else ()
    conflicts = _conflicts(connection, subject, pull) if CONFLICT not in reported else ()
    return replace(reading, excerpts=_excerpts(connection, issue_id, pull, shown, reported), conflicts=conflicts)


def _with_new_tip(connection: Connection, subject: TrackedPull, tip: str, reading: PullReading) -> PullReading:
    if tip in (*subject.pull.pushing, subject.proposal.commit):
        return replace(reading, pushed=tip)
    if subject.is_waiting and subject.proposal.commit == subject.pull.pushed:
        with suppress(*GIT_ERRORS):  # Then the agent is asked to merge that push, as below.
            if edited := _keep(connection, subject, tip):
                return replace(reading, pushed=tip, edited=edited)
    return replace(reading, incoming=tip)


def _keep(connection: Connection, subject: TrackedPull, tip: str) -> KeptWork | None:
    """Put a person's push on the kept branch, as if they had made it there."""
    pushed = subject.pull.pushed
    with (repositories := connection.repositories(subject.proposal)).slot(subject.proposal) as slot:
        record, kept = slot.record, slot.store.tip(slot.record.branch)
        if not kept or kept not in (pushed, tip):
            return None  # A person has changed the kept branch too.
        if record.beside or slot.store.is_checked_out(record.branch):
            return None
        theirs = slot.home.commits(tip, "--no-merges", without=[pushed, repositories.base(slot).target])
        record.by_people = list(dict.fromkeys([*record.by_people, *theirs]))
        slot.save()
        if not slot.home.contains(tip, kept):
            slot.store.save(record.branch, "commits", kept)
        slot.store.move(record.branch, tip, kept)
        return measured(slot, replace(report(slot), branch=record.branch), tip)


def _conflicts(connection: Connection, subject: TrackedPull, pull: PullRequest) -> tuple[str, ...]:
    """A forge may say so while it is still finding out. A stacked one's conflicts show when it is restacked."""
    is_stacked = pull.base != subject.pull.own_base
    if pull.mergeability != "conflict" or is_stacked:
        return ()
    if not (base := connection.tip(pull.base)):
        return ()
    with connection.home.opened():
        merged = merged_tree(connection.home, base, pull.head)
    return tuple(map(printable, merged.files)) if isinstance(merged, Conflict) else ()


def _excerpts(
    connection: Connection, issue_id: str, pull: PullRequest, shown: PullRequest, reported: tuple[str, ...]
) -> dict[str, Excerpt]:
    checks = zip(pull.checks, (each.name for each in shown.checks), strict=True)
    failed = [(check, name) for check, name in checks if check.state == "failed" and name not in reported]
    forge, folder = connection.forge, connection.project.state_folder
    return {
        name: connection.logs.excerpt(forge, connection.strict_redactor, folder, issue_id, check)
        for check, name in failed[:MAX_EXCERPTS]
    }
