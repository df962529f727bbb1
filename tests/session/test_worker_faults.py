"""Which failures of a run are its worker's."""

import pytest

from lorenz.git.home import DirectLink
from lorenz.hosts.open import open_host
from lorenz.model.jobs import RunSpec
from lorenz.model.messages import Orders
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.traces import TraceFolder
from lorenz.model.workspaces import Owner, WorkspaceLocation
from lorenz.session.acp.approvals import ApprovalQueue
from lorenz.session.control import RunControl
from lorenz.session.transcript import Transcript
from lorenz.session.work import Work
from lorenz.session.workspace import JobContext
from lorenz.workflow.load import load_workflow
from lorenz.workflow.redaction import Redactor
from tests.support import samples
from tests.support.rig import free_port

pytestmark = pytest.mark.ssh


@pytest.fixture
def perform(make_rig, sshd, monkeypatch):
    def perform(config=None, *, root="~/work", worker=sshd.worker, script=""):
        rig = make_rig(config)
        monkeypatch.setenv("HOME", str(rig.home))
        issue, control = samples.issue(description=f"@probe id A-1\n{script}"), RunControl(lambda: None)
        place = {"owner": Owner("shop", "A-1"), "location": WorkspaceLocation(worker, root, *[f"{root}/A-1"] * 2)}
        spec = RunSpec(
            id="run-1", workflow=load_workflow(rig.workflow), issue=issue, slot=0, ensemble_size=1, attempt=0, **place
        )
        control.obey(Orders(run="run-1"))
        transcript = Transcript(None, issue, "run-1", 0, Redactor(()), lambda _: None)
        approvals, url = ApprovalQueue(spec.workflow.approvals, transcript), f"http://127.0.0.1:{free_port()}/mcp"
        host, traces = open_host(worker, spec.workflow.worker), TraceFolder(rig.home / "traces")
        context = JobContext(
            host, spec.workflow.hooks, spec.workflow.sandbox, "machine", transcript, Redactor(()), traces, DirectLink
        )
        return Work(spec, context, control, approvals, url, "a-token").perform()

    return perform


def test_a_host_that_is_down_is_unreachable_and_costs_no_conversation(perform, sshd):
    sshd.stop()
    ending = perform()
    assert (ending.outcome, ending.worker_fault, ending.interrupted) == ("failed", "unreachable", True)
    assert ending.error.startswith(f"ssh_unreachable: {sshd.destination}")


def test_a_hook_that_loses_its_connection_did_not_fail_by_itself(perform):
    # Its parents are the shell that watches it and, above that, this connection's sshd.
    hook = "kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat); sleep 600"
    ending = perform({"hooks": {"before_run": hook}})
    assert (ending.worker_fault, ending.error.partition(":")[0]) == ("unreachable", "ssh_connection_lost")


@pytest.mark.parametrize(
    ("config", "root", "error"),
    [
        ({"hooks": {"after_create": "echo no git; exit 3"}}, "~/work", "workspace hook failed with status 3: no git"),
        ({}, "~/.bash_profile/work", "Not a directory"),
        ({}, "$NO_SUCH_ROOT", "$NO_SUCH_ROOT is not set on the worker"),
    ],
)
def test_a_workspace_that_cannot_be_prepared_is_the_host_s_fault(perform, config, root, error):
    ending = perform(config, root=root)
    assert (ending.worker_fault, ending.interrupted) == ("setup", False) and error in ending.error


def test_this_machine_is_not_blamed_for_a_hook_nor_any_for_a_missing_skill(perform, tmp_path):
    for ending in (
        perform({"hooks": {"before_run": "exit 3"}}, worker=THIS_MACHINE),
        perform({"agent": {"skills": [str(tmp_path / "missing")]}}),
    ):
        assert (ending.outcome, ending.worker_fault) == ("failed", None)


def test_a_stall_counts_against_any_worker(perform, sshd):
    for worker in (THIS_MACHINE, sshd.worker):
        ending = perform({"agents": {"probe": {"stall_timeout_ms": 300}}}, worker=worker, script="@probe wait never")
        assert (ending.outcome, ending.worker_fault) == ("stalled", "stall")
