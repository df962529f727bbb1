"""`lorenz list`."""

from collections.abc import Sequence

import click

from lorenz.cli.target import Target, operator_command
from lorenz.cli.text import Json, echo_json, harmless
from lorenz.model.task import FINISHED

TITLE_WIDTH = 40


@operator_command
def list(target: Target, as_json: bool) -> None:
    """List every task: first those that need you, and last those finished in the past week. It needs no daemon."""
    reply = target.source().tasks()
    if as_json:
        echo_json(reply)
        return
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
        remarks = (each["detail"], each["needs_you"] and each["fix"])
        lines += [f"  {'':<{name_width}}  {harmless(' '.join(text.split()))}" for text in remarks if text]
    return "\n".join(lines)


def _cell(text: str) -> str:
    text = harmless(" ".join(text.split()))
    return text if len(text) <= TITLE_WIDTH else f"{text[: TITLE_WIDTH - 1]}…"


def _figures(issue: Json) -> str:
    parts = []
    if change := issue["change"]:
        parts.append(
            f"{change['files']} file{'' if change['files'] == 1 else 's'} +{change['added']} -{change['removed']}"
        )
    if issue["verified"] and issue["phase"] == "review":
        parts.append("verified")
    if issue["cost_usd"] is not None:
        parts.append(f"${issue['cost_usd']:,.2f}")
    return ", ".join(parts)
