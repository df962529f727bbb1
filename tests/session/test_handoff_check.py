import threading
from types import SimpleNamespace

from lorenz.model.messages import Checked
from lorenz.session.handoff_check import check_handoff


def test_a_check_that_breaks_in_an_unforeseen_way_fails_and_does_not_hang_the_run():
    workspace = SimpleNamespace(commit_all=lambda: int("not a number"))
    checked = check_handoff(None, workspace, (), 1, threading.Event())
    assert checked == Checked(1, "The check could not run: ValueError", "commit")
