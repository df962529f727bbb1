"""`lorenz` with no command: the daemon, in the foreground."""

import sys
from contextlib import closing
from typing import Any

import click

from lorenz import __version__
from lorenz.cli import importing
from lorenz.cli.options import startup_options, workflow_argument


@click.command()
@workflow_argument
@click.option("--once", is_flag=True, help="Poll once, wait for the runs that this starts, and exit.")
@click.option("--dry-run", is_flag=True, help="Start no agent and change nothing; say what would run.")
@click.option("--no-tui", is_flag=True, help="Print JSON snapshots in place of the terminal view.")
@startup_options
@click.version_option(__version__, message="lorenz %(version)s")
def daemon(workflow_path: str | None, once: bool, dry_run: bool, no_tui: bool, no_dashboard: bool, **given: Any) -> int:
    """Lorenz turns tracker issues into coding-agent runs.

    With no command it runs the daemon for WORKFLOW (by default $LORENZ_WORKFLOW, else ./WORKFLOW.md) until Ctrl-C.
    """
    # Imported here because `lorenz --help` comes through this module too.
    with importing.without_collection():
        importing.load_jobs_first()
        from lorenz.cli.board import reserve_past_numbers
        from lorenz.cli.terminal import Terminal
        from lorenz.cli.workflows import load, locate, overrides_from
        from lorenz.daemon import StartupError, run_daemon
        from lorenz.model.daemon import Options
        from lorenz.sandbox.protection import describe_protection

    with closing(Terminal(wants_view=not (no_tui or once or dry_run))) as terminal:
        overrides = overrides_from(**given)
        workflow = load(locate(workflow_path), overrides)
        for notice in workflow.deprecations.values():
            click.echo(f"Lorenz config deprecation: {notice}", err=True)
        for notice in workflow.warnings:
            click.echo(f"warning: {notice}", err=True)
        click.echo(f"Workflow: {workflow.path} (tracker: {workflow.tracker.provider})", err=True)
        click.echo(f"Sandbox: {describe_protection(workflow)[1]}", err=True)
        if not dry_run:
            reserve_past_numbers(workflow)
        shows_plan = dry_run and not no_tui and sys.stdout.isatty()  # Snapshots would scroll it away.
        options = Options(
            once=once,
            dry_run=dry_run,
            dashboard=not no_dashboard,
            print_snapshots=not (terminal.has_view or shows_plan),
        )
        try:
            return run_daemon(workflow, overrides, options, terminal.on_daemon_ready)
        except StartupError as error:
            raise click.ClickException(str(error)) from None
