"""What the terminal view needs beyond a snapshot. Both functions block, and raise LedgerError."""

from pathlib import Path

from lorenz.git.delivering import read_patch
from lorenz.git.repository import HomeRepository
from lorenz.ledger.schema import reading
from lorenz.ledger.tasks import task_by_name


def count_finished(ledger: Path) -> dict[str, int]:
    """The issues in the history, by their last phase."""
    query = "SELECT phase, sum(issues) FROM issue_counts WHERE phase IN ('landed', 'closed') GROUP BY phase"
    with reading(ledger) as db:
        return {"landed": 0, "closed": 0} | dict(db.execute(query).fetchall())


def submitted_patch(ledger: Path, state_folder: Path, name: str, commit: str) -> str | None:
    """That commit's own change, not yet masked. None unless one of the issue's kept branches is at it."""
    with reading(ledger) as db:
        task = task_by_name(db, name)
    for work in (slot.work for slot in task.slots.values()) if task else ():
        if work and work.commit == commit and work.foundation:
            return read_patch(HomeRepository(str(state_folder)), work.foundation, commit)
    return None
