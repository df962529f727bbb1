"""`lorenz import`: a workflow from one of OpenAI Symphony's."""

import os
import shlex
import stat
from pathlib import Path

import click

from lorenz.cli.text import harmless
from lorenz.workflow import credentials
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import load_workflow
from lorenz.workflow.redaction import Redactor
from lorenz.workflow.source import read_source
from lorenz.workflow.symphony.convert import Conversion, convert
from lorenz.workflow.symphony.draft import Topic
from lorenz.workflow.template_checks import check_templates

HEADINGS: dict[Topic, str] = {
    "wider": "Agents may do more than under Symphony:",
    "left_out": "Not carried over:",
    "different": "Works differently:",
}


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Where to write it; - is stdout. By default, WORKFLOW.lorenz.md beside WORKFLOW.md.",
)
@click.option("--force", is_flag=True, help="Replace that file. If it is FILE, the original is kept beside it.")
def import_workflow(file: Path, output: Path | None, force: bool) -> None:
    """Convert an OpenAI Symphony workflow to a Lorenz one, and list what could not be carried over."""
    try:
        source = read_source(file)
        conversion = convert(file, source)
    except WorkflowError as error:
        raise click.ClickException(str(error)) from None
    output = output or file.with_stem(f"{file.stem}.lorenz")
    to_stdout = str(output) == "-"
    if to_stdout:
        click.echo(conversion.text.encode(), nl=False)
    else:
        original = _save(conversion.text, output, file, force)
        click.echo(f"Wrote {output}. The original is {original}, and the notes below have its line numbers.")
    redactor = Redactor(credentials.in_text(source))
    for line in _report(conversion, output):
        click.echo(harmless(redactor.exact(line)), err=to_stdout)
    if not to_stdout:
        name = shlex.quote(str(output))
        click.echo(f"\nNext, with Symphony stopped:\n  lorenz doctor --live {name}\n  lorenz --once --dry-run {name}")
        click.echo(f"  lorenz {name}")


def _save(text: str, output: Path, original: Path, force: bool) -> Path:
    """Returns where the original now is."""
    mode = stat.S_IMODE(original.stat().st_mode) | stat.S_IWUSR  # It may hold a token.
    if os.path.lexists(output) and not force:
        raise click.ClickException(f"{output} already exists. --force replaces it, and --output names another file.")
    if output.exists() and output.samefile(original):
        kept = original.with_stem(f"{original.stem}.symphony")
        if os.path.lexists(kept):
            raise click.ClickException(f"{kept} already exists, and the original would go there. Move it away.")
        _write(kept, original.read_bytes(), mode)
        original = kept
    _write(output, text.encode(), mode)
    return original


def _write(path: Path, data: bytes, mode: int) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)


def _report(conversion: Conversion, output: Path) -> list[str]:
    lists = {
        heading: [
            f"line {note.line}, {note.text}" if note.line else note.text
            for note in conversion.notes
            if note.topic == topic
        ]
        for topic, heading in HEADINGS.items()
    }
    try:
        workflow = load_workflow(output, source=conversion.text, resolve_secrets=False)
        lists["Runs would fail on:"] = [problem.describe(output) for problem in check_templates(workflow)]
        lists["It loads, with warnings:"] = list(workflow.warnings)
    except WorkflowError as error:
        lists["It does not load yet:"] = [problem.describe(output) for problem in error.problems]
    return [line for heading, items in lists.items() if items for line in ("", heading, *(f"  - {i}" for i in items))]
