from unittest.mock import Mock

from lorenz.model.runs import Progress
from lorenz.model.task import Slot
from lorenz.web.views.attaching import attachment_view
from tests.support.records import run_record, snapshot, task_record, write_ledger


def test_during_a_review_the_workspace_is_the_authors(tmp_path):
    author = run_record(1, outcome="success", progress=Progress(workspace_path="/w/ENG-1"))
    reviewer = run_record(2, role="reviewer", progress=Progress(workspace_path="/w/review"))
    ledger = write_ledger(tmp_path / "ledger.db", [author])
    task = task_record(phase="checking", slots={0: Slot(location=Mock())})

    assert attachment_view(ledger, task, None, snapshot(running=(reviewer,)), Mock()).workspace == "/w/ENG-1"
