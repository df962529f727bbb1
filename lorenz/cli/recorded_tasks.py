"""The tasks in a ledger, for when no daemon is running. It imports little, so that `lorenz list` is quick."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click

from lorenz.cli.workflows import peek
from lorenz.ledger import schema
from lorenz.model.settings import Overrides
from lorenz.model.state_paths import StatePaths
from lorenz.model.time import now_ms
from lorenz.web.views.tasks import tasks_json
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.flags import read_ledger_path
from lorenz.workflow.keys import WORKFLOW
from lorenz.workflow.reader import Report, Section
from lorenz.workflow.source import read_source, split_source


def recorded_tasks_json(workflow: Path) -> bytes:
    """Raises LedgerError."""
    ledger_path, has_delivery = _ledger_and_delivery(workflow)
    with reading_tasks(StatePaths(workflow.resolve()).ledger(ledger_path), workflow) as db:
        return tasks_json(db, None, has_delivery, now_ms())


@contextmanager
def reading_tasks(ledger: Path, workflow: Path) -> Iterator[sqlite3.Connection]:
    """A ledger of the last release is left as it is, since only a daemon may change one."""
    with schema.reading(ledger) as db:
        if schema.is_current(db):
            yield db
            return
        from lorenz.coordinator.storage.upgrade import make_tasks

        with closing(schema.migrated_copy(ledger)) as copy:
            make_tasks(copy, peek(workflow), StatePaths(workflow.resolve()).key)
            yield copy


def _ledger_and_delivery(path: Path) -> tuple[str | None, bool]:
    """From the front matter alone, unless that has a mistake. A whole load imports the templates and the tracker."""
    path = Path(os.path.abspath(path))
    try:
        front_matter, _, _ = split_source(path, read_source(path))
    except WorkflowError as error:
        raise click.ClickException(str(error)) from None
    root = Section(WORKFLOW, "", front_matter, None, Report())
    ledger_path = read_ledger_path(root, Overrides(), os.environ)
    if root.report.problems:
        peek(path)  # It raises the error that the daemon would give, if the mistake matters without one.
    return ledger_path, "delivery" in root.given
