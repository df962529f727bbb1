import threading

import pytest

from actors.jobs import Job
from lorenz.dispatcher import launcher
from lorenz.dispatcher.launcher import Launcher, LaunchError
from tests.support import samples


@pytest.mark.parametrize(("hangs", "cause"), [(True, "its preparation took over"), (False, "RecursionError: deep")])
def test_user_files_that_hang_or_break_their_reader_fail_that_job_alone(tmp_path, monkeypatch, hangs, cause):
    released = threading.Event()

    def in_files(_):
        if hangs:
            released.wait()
        raise RecursionError("deep")

    monkeypatch.setattr(launcher, "in_files", in_files)
    monkeypatch.setattr(launcher, "TICK_SECONDS", 0.001 if hangs else 10)
    job = Job(tmp_path / "run-1")
    with pytest.raises(LaunchError, match=cause):
        Launcher(tmp_path, "", tmp_path).launch(None, job, samples.run_spec())
    released.set()
    assert not job.folder.exists()
