"""What the installed code checks before `lorenz restart` replaces a healthy daemon with it."""

from contextlib import closing
from pathlib import Path

from lorenz.daemon.errors import StartupError
from lorenz.daemon.sockets import try_address
from lorenz.ledger import schema
from lorenz.model.daemon import Options
from lorenz.model.settings import Workflow
from lorenz.model.state_paths import StatePaths


def check_restart(workflow: Workflow, options: Options, paths: StatePaths, ledger: Path) -> None:
    """By now it has been imported, and has loaded the workflow in the daemon's own environment."""
    if ledger.exists():
        try:
            with closing(schema.open_for_reading(ledger)) as db:
                schema.check_pages(db, ledger)
        except schema.LedgerError as error:
            raise StartupError(str(error)) from None
    if options.dashboard:
        try_address(workflow.server, paths)
