"""Replies as lines of styled text, which the commands and the terminal view both show."""

import re
from collections.abc import Iterable, Iterator

import click

from lorenz.cli.pulls import forge_alert, pull_lines
from lorenz.cli.text import Line, abridged, cell, clock, harmless, spelled_out
from lorenz.model.json_values import Json
from lorenz.model.patch import parse_patch

NAMES_SHOWN = 5
TROUBLE = ("fail", "error", "crash", "stall", "denied")
REASON_COLOURS = {"running": "green", "eligible": "green", "landed": "green", "not_found": "red", "malformed": "red"}
TELLING_PHASES = ("asking", "checking", "review", "landing", "landed")  # They say more than a gate's reason does.
VERDICTS = {"approve": "approves", "changes": "objects", "none": "gave no verdict"}
PATCH_STYLES = {"+": "green", "-": "red", "@": "cyan"}
CHANGE_SIGNS = ("+", "-")
FILE_START = re.compile(r"^(?=!*diff )", re.MULTILINE)


def echo_lines(lines: Iterable[Line]) -> None:
    for line in lines:
        click.echo("".join(_styled(harmless(text), style) for text, style in line))


def _styled(text: str, style: str) -> str:
    if style in ("bold", "dim"):
        return click.style(text, bold=style == "bold" or None, dim=style == "dim" or None)
    return click.style(text, fg=style) if style else text


def event_line(event: Json) -> Line:
    name = event["event"]
    style = "red" if any(word in name for word in TROUBLE) else "cyan"
    message = re.sub(rf"^(\S+) {re.escape(name)}(?= |$)", r"\1", event["message"])  # An agent's events repeat it.
    return [(f"{clock(event['at'])}  ", "dim"), (f"{name:<22} ", style), (_hanging(message, 4), "")]


def issue_why_lines(why: Json) -> Iterator[Line]:
    if issue := why["issue"]:
        yield [(cell(issue["identifier"]), "bold"), (f"  {cell(issue['title'])}  ", ""), (cell(issue["state"]), "dim")]
    verdict = why["phase"] if why.get("phase") in TELLING_PHASES else why["reason"]
    yield [(verdict, REASON_COLOURS.get(verdict, "yellow")), (f": {_hanging(why['detail'], 2)}", "")]
    if why["fix"]:
        yield [(_hanging(why["fix"], 2), "")]
    if pull := why.get("pull_request"):
        yield from ([], *pull_lines(pull))
    if error := why.get("forge_error"):
        yield from ([], forge_alert(error))
    for request in why.get("approvals", ()):
        yield from ([], *approval_lines(request))
    if gates := why["gates"]:
        yield from ([], [("Gates", "bold")])
    width = max((len(gate["gate"]) for gate in gates), default=0)
    for gate in gates:
        mark = ("  ok  ", "green") if gate["passed"] else ("  no  ", "yellow")
        setting = f"  ({gate['setting']})" if gate["setting"] else ""
        detail = _hanging(abridged(gate["detail"]), width + 8)
        yield [mark, (f"{gate['gate']:<{width}}  {detail}", ""), (setting, "dim")]
        if gate["fix"] and gate["fix"] != why["fix"]:
            yield [(" " * (width + 8) + gate["fix"], "")]
    if why["decisions"]:
        yield from ([], [("Recent decisions", "bold")])
    for decision in why["decisions"]:
        yield [("  ", ""), *event_line(decision | {"message": abridged(decision["message"])})]


def approval_lines(request: Json) -> Iterator[Line]:
    """All of a request that waits for a person."""
    yield [(f"{cell(request['issue_identifier'])} asks for permission", "bold"), (f"  {cell(request['id'])}", "dim")]
    yield [("  ", ""), (_hanging(spelled_out(request["command"] or request["title"]), 2), "")]
    if request["rule"]:
        yield [("Rule: ", "bold"), (cell(request["rule"]), "")]


def daemon_why_lines(why: Json) -> Iterator[Line]:
    yield [(why["summary"], "bold")]
    for finding in why["findings"]:
        detail = abridged(finding["detail"]) if finding["reason"] == "parked" else finding["detail"]
        yield from ([], [(finding["reason"], "yellow"), (f": {_hanging(detail, 2)}", "")])
        yield [(f"  {finding['fix']}", "")]
    if why["counts"]:
        yield from ([], [("Waiting", "bold"), (" (`lorenz why ISSUE` says more)", "dim")])
    width = max(map(len, why["counts"]), default=0)
    for reason, count in why["counts"].items():
        names = [cell(entry["identifier"]) for entry in why["waiting"] if entry["reason"] == reason]
        more = f" and {count - NAMES_SHOWN} more" if count > NAMES_SHOWN else ""
        yield [(f"  {count:>3}  {reason:<{width}}  ", "yellow"), (", ".join(names[:NAMES_SHOWN]) + more, "")]


def file_patches(patch: str) -> list[str]:
    return [part for part in FILE_START.split(patch) if part]


def patch_lines(patch: str) -> Iterator[Line]:
    for part in file_patches(patch):
        lines = part.removesuffix("\n").split("\n")
        first_hunk = next((index for index, line in enumerate(lines) if line.startswith("@@")), len(lines))
        yield from ([(spelled_out(line.removesuffix("\r")), "bold")] for line in lines[:first_hunk])
        yield from _hunk_lines(lines[first_hunk:])


def _hunk_lines(lines: list[str]) -> Iterator[Line]:
    """Of one file. Line endings are marked only where they may be the change, since some files have CRLF throughout."""
    signed = [(line.lstrip("!")[:1], line) for line in lines]
    endings_differ = len({line.endswith("\r") for sign, line in signed if sign in CHANGE_SIGNS}) > 1
    for sign, line in signed:
        text = spelled_out(line.removesuffix("\r")), PATCH_STYLES.get(sign, "")
        is_marked = endings_differ and sign in CHANGE_SIGNS and line.endswith("\r")
        yield [text, (" [CRLF]", "yellow")] if is_marked else [text]


def slot_remarks(slot: Json) -> list[str]:
    remarks = [slot["note"], "The patch is cut short: it was too large." if slot["truncated"] else None]
    if left_out := [cell(file.path) for file in parse_patch(slot["patch"]) if file.is_left_out]:
        more = f" and {len(left_out) - NAMES_SHOWN} more" if len(left_out) > NAMES_SHOWN else ""
        remarks.append(f"The patch is too large to hold the lines of {', '.join(left_out[:NAMES_SHOWN])}{more}.")
    return [*filter(None, remarks)] + ([] if slot["patch"] else ["No changes to show."])


def _hanging(text: str, indent: int) -> str:
    """So that a later line of someone's text can't pass for one of ours."""
    return text.strip().replace("\n", "\n" + " " * indent)
