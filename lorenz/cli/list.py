"""`lorenz list`."""

from collections.abc import Iterator, Sequence

import click

from lorenz.cli.pulls import forge_alert, pull_heading
from lorenz.cli.styled import VERDICTS, echo_lines
from lorenz.cli.target import Target, operator_command
from lorenz.cli.text import abridged, echo_json, harmless
from lorenz.model.json_values import Json
from lorenz.model.task import FINISHED

TITLE_WIDTH, QUOTE_WIDTH = 40, 200
SUBMITTED = ("checking", "review", "landing")


@operator_command
def list(target: Target, as_json: bool) -> None:
    """List every task: first those that need you, and last those finished in the past week. It needs no daemon."""
    reply = target.source().tasks()
    if as_json:
        echo_json(reply)
        return
    if error := reply.get("forge_error"):
        echo_lines([forge_alert(error), []])
    if not (issues := reply["issues"]):
        click.echo("No issue is in hand.")
        return
    groups = {
        "Needs you": [each for each in issues if each["needs_you"]],
        "In hand": [each for each in issues if not each["needs_you"] and each["phase"] not in FINISHED],
        "Finished in the past week": [each for each in issues if each["phase"] in FINISHED],
    }
    click.echo("\n\n".join(_group(heading, rows) for heading, rows in groups.items() if rows))


def _group(heading: str, issues: Sequence[Json]) -> str:
    name_width, title_width = (max(len(_cell(each[key])) for each in issues) for key in ("identifier", "title"))
    lines = [click.style(f"{heading} ({len(issues)})", bold=True)]
    for each in issues:
        name, title = _cell(each["identifier"]).ljust(name_width), _cell(each["title"]).ljust(title_width)
        lines.append(f"  {name}  {each['phase']:<8}  {title}  {_figures(each)}".rstrip())
        detail = abridged(each["detail"] or "") if each["phase"] in ("parked", "queued") else each["detail"]
        remarks = (detail, _pull(each), *_for_reviewer(each), each["needs_you"] and each["fix"])
        lines += [f"  {'':<{name_width}}  {harmless(' '.join(text.split()))}" for text in remarks if text]
    if sum(bool(each.get("can_land") and each["change"]) for each in issues if each["phase"] == "review") > 1:
        by_pull_request = any(each.get("pull_request") for each in issues)
        effect = "approves all the work in review" if by_pull_request else "lands the work in review as one batch"
        lines.append(f"  `lorenz land --all` {effect}.")
    return "\n".join(lines)


def _cell(text: str, width: int = TITLE_WIDTH) -> str:
    text = harmless(" ".join(text.split()))
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _figures(issue: Json) -> str:
    parts = [*_size(issue), *(_standing(issue) if issue["phase"] in SUBMITTED else ())]
    if rounds := issue.get("rounds"):
        parts.append(f"{rounds} round{'' if rounds == 1 else 's'}")
    if issue["cost_usd"] is not None:
        parts.append(f"${issue['cost_usd']:,.2f}")
    return ", ".join(parts)


def _size(slot: Json) -> Iterator[str]:
    if change := slot["change"]:
        yield f"{change['files']} file{'' if change['files'] == 1 else 's'} +{change['added']} -{change['removed']}"


def _standing(slot: Json) -> Iterator[str]:
    """A daemon of an earlier release may be answering, which knows only `verified`."""
    if slot["verified"]:
        yield "verified"
    if slot.get("conflicts") or slot.get("clashes"):
        yield "conflicts" if slot["conflicts"] else "clashes"
    elif slot.get("merges_cleanly"):
        yield "merges cleanly"
    if slot.get("stacked_on"):
        yield "stacked"
    if verdict := slot.get("verdict"):
        yield f"{slot['reviewer']} {VERDICTS[verdict]}"


def _pull(issue: Json) -> str | None:
    pull = issue.get("pull_request")
    return "".join(text for text, _ in pull_heading(pull)) if pull else None


def _for_reviewer(issue: Json) -> Iterator[str]:
    """What a person who decides about the work would ask first."""
    slots = issue["slots"] if issue["phase"] == "review" else ()
    for slot in slots:
        if len(slots) > 1:
            chosen = ["chosen"] if slot["slot"] == issue.get("choice") else []
            facts = filter(None, [*chosen, slot.get("agent"), *_size(slot), *_standing(slot)])
            yield f"Slot {slot['slot']}: {', '.join(facts)}"
        texts = {"Summary": slot.get("summary"), "Reviewer": slot.get("notes")}
        yield from (f"{label}: {_cell(text, QUOTE_WIDTH)}" for label, text in texts.items() if text)
