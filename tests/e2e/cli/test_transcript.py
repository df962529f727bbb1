"""What `lorenz logs ISSUE` and `lorenz why` make of a real run's trace and events."""

import json
import subprocess

from lorenz.model.traces import usual_trace_folder
from tests.support.rig import until
from tests.support.stage import ask, stage_agent
from tests.support.traces import append, chunk, turn


def test_automatic_approvals_hide_no_denial_and_a_follower_starts_again_with_a_replaced_trace(quick_rig):
    rig = quick_rig()
    rig.configure({"agents": {"probe": stage_agent(rig)}, "approvals": {"deny": ["*rm -rf*"]}})
    rig.issue(1, ask("rm -rf __pycache__"), *[ask("ls")] * 25, "say Old words", "wait never")
    rig.serve()

    def logged():
        return rig.run("logs", "BOARD-1", "--events").stdout

    until("all requests are on record", lambda: logged().count("approval_auto_approved") >= 25, 60)
    decisions = [each["event"] for each in json.loads(rig.run("why", "BOARD-1", "--json").stdout)["decisions"]]
    assert "approval_denied" in decisions and "approval_auto_approved" not in decisions

    followed = rig.root / "followed"
    with (
        followed.open("w") as output,
        subprocess.Popen([rig.lorenz, "logs", "BOARD-1", "-f"], cwd=rig.root, env=rig.env, stdout=output) as follower,
    ):
        try:
            until("the transcript", lambda: "Old words" in followed.read_text(), 60)
            assert "denied" in followed.read_text() and "approved" not in followed.read_text()
            trace = usual_trace_folder(rig.home / ".lorenz/issues", "BOARD-1").trace
            append(new := trace.with_name("new"), turn("New start"), chunk("." * trace.stat().st_size))
            new.replace(trace)
            until("the new trace, from its start", lambda: "New start" in followed.read_text(), 60)
        finally:
            follower.terminate()
