"""`lorenz diff`."""

import sys

import click

from lorenz.cli.options import number_option
from lorenz.cli.styled import echo_lines, patch_lines, slot_remarks
from lorenz.cli.target import Target, issue_argument, operator_command
from lorenz.cli.text import echo_json, harmless, spelled_out

CUT_LINE = "@@ -... the patch is cut short here\n"  # `git apply` refuses it, and so does not apply half a change.


@operator_command
@issue_argument()
@number_option("--slot", "Only this slot of an ensemble.")
def diff(target: Target, as_json: bool, issue: str, slot: int | None) -> None:
    """Show what ISSUE's agent changed, as a patch. It works without a daemon or the workspace."""
    slots = target.source().changes(issue)["slots"]
    if slot is not None and slots:
        known = ", ".join(str(each["slot"]) for each in slots)
        if not (slots := [each for each in slots if each["slot"] == slot]):
            raise click.ClickException(f"{issue} has no slot {slot}. It has: {known}.")
    if as_json:
        echo_json({"slots": slots})
        return
    if not slots:
        click.echo(f"No agent has worked on {issue} yet.", err=True)
    for each in slots:
        if len(slots) > 1:
            echo_lines([[(f"# Slot {each['slot']}", "yellow")]])
        _show(each["patch"] + (CUT_LINE if each["truncated"] else ""))
        for remark in slot_remarks(each):
            click.echo(harmless(remark), err=True)


def _show(patch: str) -> None:
    if sys.stdout.isatty():
        echo_lines(patch_lines(patch))
    else:  # `git apply` needs a file's own line ends.
        click.echo("\r\n".join(map(spelled_out, patch.split("\r\n"))).encode(), nl=False)
