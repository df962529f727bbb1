"""What a person needs to know of a row to decide about it, in words."""

from collections.abc import Iterator, Sequence

from lorenz.cli.pulls import pull_facts, pull_lines, would_waive_checks
from lorenz.cli.styled import NAMES_SHOWN, VERDICTS
from lorenz.cli.text import Line, Span, cell, spelled_out
from lorenz.cli.top.view import Row
from lorenz.model.json_values import Json
from lorenz.model.task import Submission
from lorenz.web.views.pulls import pull_view

REFUSALS_SHOWN = 3


def work_facts(row: Row) -> Iterator[Span]:
    """Short facts about submitted work. What is wrong with it comes first, since a narrow column cuts the end."""
    submission, work = row.submission, row.offer and row.offer.work
    facts: list[Span] = []
    if row.is_one_of_several and row.slot == row.task.choice:
        facts.append(("chosen", "cyan"))
    if work and work.branch:
        facts.append((f"{work.files} file{'' if work.files == 1 else 's'} +{work.added} -{work.removed}", ""))
    else:
        facts.append(("no branch", "yellow"))
    facts.append(("verified", "green") if submission and submission.verified else ("not verified", "yellow"))
    if submission:
        facts += _judgements(submission)
    elif work and work.branch:
        facts.append(("not handed off", "yellow"))
        facts += [("its uncommitted work would not land", "red")] if work.has_uncommitted else []
    if pull := _pull_of(row):
        (first, style), *others = pull_facts(pull)
        facts += [(f"#{pull['number']} {first}", style), *others]
    if row.offer and row.offer.has_moved_on:
        facts.append(("its agent's later work would not land", "red"))
    if row.offer and (waiting := len(row.task.undelivered)):
        facts.append((f"{waiting} message{'s wait' if waiting > 1 else ' waits'} for its agent", "yellow"))
    if row.blockers:
        facts.append((f"stacked on {' and '.join(map(cell, row.blockers))}", "cyan"))
    if (cost := row.task.usage.cost_usd) is not None:
        facts.append((f"${cost:,.2f}{' for all slots' if row.is_one_of_several else ''}", ""))
    yield from sorted(facts, key=lambda fact: fact[1] != "red")


def _pull_of(row: Row) -> Json | None:
    is_another_slots = row.is_one_of_several and row.task.pull and row.task.pull.slot != row.slot
    return None if is_another_slots else pull_view(row.task)


def _judgements(submission: Submission) -> Iterator[Span]:
    if verdict := submission.verdict:
        yield f"{cell(verdict.agent)} {VERDICTS[verdict.verdict]}", "green" if verdict.verdict == "approve" else "red"
    if submission.conflicts or submission.clashes:
        yield "conflicts" if submission.conflicts else "clashes", "red"
    elif submission.conflicts is not None:
        yield "merges cleanly", "green"


def lines(row: Row) -> list[Line]:
    """One for each thing to say, the most important first. Their texts may hold line breaks."""
    if row.kind == "gone":
        return []
    pull = _pull_of(row)
    return [*_about_the_work(row), *(pull_lines(pull) if pull else ())]


def _about_the_work(row: Row) -> list[Line]:
    task, submission = row.task, row.submission
    if row.question:
        return [_labelled("Asks", row.question)]
    if asked := row.approval:
        rule = [_labelled("Rule", asked.rule)] if asked.rule else []
        return [_labelled("Asks to run", spelled_out(asked.command or asked.title)), *rule]
    if not row.offer:
        return [[(row.activity, "")], *([_labelled("Next", task.fix)] if task.fix else [])]
    found = [_listed(work_facts(row))]
    if submission and submission.summary:
        found.append(_labelled("Summary", submission.summary))
    if submission and submission.verdict and submission.verdict.notes:
        found.append(_labelled("Reviewer", submission.verdict.notes))
    # In review it only says where the work is, and what the figures above say in short.
    found.insert(len(found) if task.phase == "review" else 0, _labelled("Status", task.detail))
    keys_say_it = row.landable and submission
    return found if keys_say_it or not task.fix else [*found, _labelled("Next", task.fix)]


def whole(row: Row) -> Iterator[Line]:
    """The full report. Later lines are indented, so that someone's text can't pass for one of ours."""
    for line in lines(row):
        yield from ([(text.replace("\n", "\n  "), style) for text, style in line], [])


def caption(row: Row, commit: str | None) -> list[Line]:
    """The heading over the diff of that commit."""
    if commit is None:
        return []
    if row.offers(commit):
        return [[(f"Commit {commit[:8]}  ", "bold"), *_listed(work_facts(row))]]
    news = (
        f"{row.landable[:8]} has replaced it. Press f to read that." if row.landable else "It no longer waits to land."
    )
    return [[(f"Commit {commit[:8]}  ", "bold"), (news, "yellow")]]


def landing(rows: Sequence[Row], asked_for: Sequence[Row]) -> Iterator[Line]:
    """The question before these land."""
    added = len(rows) - len(asked_for)
    what = cell(asked_for[0].name) if len(asked_for) == 1 else f"these {len(asked_for)} issues"
    company = f", with {added} blocker{'s' * (added > 1)} that must land first" if added else ""
    yield from ([(f"Land {what}{company}?", "bold")], [])
    for row in rows:
        yield [(f"{cell(row.name)} at {(row.landable or '')[:8]}", "bold"), (f"  {cell(row.issue.title)[:200]}", "")]
        yield [("  ", ""), *_listed(work_facts(row))]
        if (pull := _pull_of(row)) and would_waive_checks(pull):
            yield [("  It will be merged without its checks.", "red")]


def approvals(reply: Json) -> list[Line]:
    """What `/api/v1/land` answered."""
    refused = [each for each in reply["issues"] if each["outcome"] == "refused"]
    names = [cell(each["identifier"]) for each in reply["issues"] if each["outcome"] != "refused"]
    more = f" and {len(names) - NAMES_SHOWN} more" if names[NAMES_SHOWN:] else ""
    found: list[Line] = [[(f"Approved: {', '.join(names[:NAMES_SHOWN])}{more}.", "green")]] if names else []
    for each in refused[:REFUSALS_SHOWN]:
        found.append([(f"{cell(each['identifier'])} was refused. {cell(each['message'])}", "red")])
    if others := refused[REFUSALS_SHOWN:]:
        found.append([(f"So were {len(others)} more.", "red")])
    return found


def _labelled(label: str, text: str) -> Line:
    return [(f"{label}: ", "dim"), (text.strip(), "")]


def _listed(facts: Iterator[Span]) -> Line:
    return [part for fact in facts for part in ((", ", ""), fact)][1:]
