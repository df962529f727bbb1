"""Which failures of a run are its worker's."""

import pytest

from actors.jobs import Job
from actors.link import Link
from actors.signals import SignalFlag
from actors.wire import Letter
from lorenz.dispatcher.session_spec import session_spec
from lorenz.ledger.reports import load_report
from lorenz.model.messages import Orders
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.session import JobEnvironment
from lorenz.model.workspaces import WorkspaceLocation
from lorenz.session import attachments
from lorenz.session.actor import Session
from lorenz.workflow.load import load_workflow
from tests.support import samples
from tests.support.rig import free_port

pytestmark = pytest.mark.ssh


class AgreeingLink(Link):
    """It answers each report with Orders to go on."""

    def run(self, deliver):
        self.deliver = deliver
        super().run(deliver)

    def send(self, to, message, ref=""):
        self.call_soon(lambda: self.deliver(Letter(to, ref, Orders(run=message.run))))


@pytest.fixture
def perform(make_rig, sshd, monkeypatch):
    def perform(config=None, *, root="~/work", worker=sshd.worker, script=""):
        rig = make_rig(config)
        monkeypatch.setenv("HOME", str(rig.home))
        monkeypatch.setattr(attachments, "AWAY_SECONDS", 0)  # There is no daemon to list the issue's files.
        issue = samples.issue(description=f"@probe id A-1\n{script}")
        location = WorkspaceLocation(worker, root, *[f"{root}/A-1"] * 2)
        spec = session_spec(samples.run_spec(workflow=load_workflow(rig.workflow), issue=issue, location=location))
        url, job = f"http://127.0.0.1:{free_port()}/mcp", Job(rig.root)
        environment = JobEnvironment(bus="", mcp_url=url, trace_folder=str(rig.home / "traces"), secrets=())
        Session(AgreeingLink("session", rig.root, ()), job, environment, spec, SignalFlag()).serve()
        return load_report(job).ending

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
