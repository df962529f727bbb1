import os
import shutil
from types import SimpleNamespace

from lorenz.coordinator.storage import retention
from lorenz.model.traces import TraceFolder
from tests.support.world import World


def test_a_trace_that_cannot_be_removed_is_reported_and_the_others_still_go(tmp_path, monkeypatch):
    for name in ("stuck", "old"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "trace.jsonl").touch()
        os.utime(tmp_path / name / "trace.jsonl", (1, 1))
    rmtree = shutil.rmtree

    def refuse_one(path):
        if path.name == "stuck":
            raise PermissionError("not yours")
        rmtree(path)

    monkeypatch.setattr(shutil, "rmtree", refuse_one)
    store = SimpleNamespace(issues_run_before=lambda _: ["stuck", "old", "gone"], prune=lambda _: False)
    traces = SimpleNamespace(owned=lambda issue_id: TraceFolder(tmp_path / issue_id))
    world = World().start()

    remove_traces, _ = retention.prune(store, world.state, traces, world.now)
    notice = remove_traces()

    assert notice.type == "trace_cleanup_failed" and str(tmp_path / "stuck") in notice.message
    assert os.listdir(tmp_path) == ["stuck"]
