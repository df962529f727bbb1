import json
import queue
import subprocess
import threading
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from actors.wire import Letter
from lorenz.dispatcher import actor, packing
from lorenz.dispatcher.forwarding import Forwarder
from lorenz.dispatcher.output_store import OutputStore
from lorenz.dispatcher.remote_job import RemoteJob, RemoteJobRecord, is_worth_storing, sanitized_report
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.jobs import RemovalResult, RemovalSpec, WrapUpResult, WrapUpSpec
from lorenz.model.messages import EndedJob, ListWorkspaces, Report, RestoreWorkspace, WorkspaceRestored, Workspaces
from lorenz.model.runs import Approval, Ending, Event, Progress, Worker
from lorenz.model.settings import (
    Hooks,
    Profile,
    ServerSettings,
    TrackerSettings,
    WorkerSettings,
    Workflow,
    WorkspaceSettings,
)
from lorenz.model.time import now_ms
from lorenz.model.traces import usual_trace_folder
from lorenz.model.uplink import JobDelivery, LeaseTerms, TraceLines
from lorenz.model.workspaces import KeptWork
from tests.support.fleet import remote_run

SECRET = "lin_api_0123456789"


def line(run, text):
    return json.dumps({"message": text, "issueId": "i", "runId": run}).encode() + b"\n"


@given(
    kinds=st.lists(st.sampled_from(["own", "secret", "torn", "forged"]), max_size=12),
    steps=st.lists(st.tuples(st.integers(1, 4), st.sampled_from(["fine", "repeat", "crash", "neighbour"]))),
)
def test_a_trace_arrives_whole_and_once_whatever_is_repeated_or_crashes(tmp_path_factory, kinds, steps):
    folder = tmp_path_factory.mktemp("state")
    texts = [f"{number} {SECRET if kind == 'secret' else ''}" for number, kind in enumerate(kinds)]
    odd = {"torn": b'{"message": "cut sh\n', "forged": line("run-2", "forged")}
    spool = b"".join(odd.get(kind) or line("run-1", text) for kind, text in zip(kinds, texts, strict=True))
    trace = usual_trace_folder(folder, "i").trace
    trace.parent.mkdir()
    trace.touch()
    output = OutputStore(str(folder), [SECRET])
    job = RemoteJob(folder, RemoteJobRecord(id="run-1", worker="w", issue_id="i", slot=0, terms=LeaseTerms(1, 1)))
    job.commit()

    for size, mishap in [*steps, *[(4, "fine")] * len(kinds)]:
        offset = output.stored(job)
        chunk = TraceLines("run-1", offset, b"".join(spool[offset:].splitlines(keepends=True)[:size]))
        output.store_lines(job, chunk)
        if mishap == "crash":
            (job,) = RemoteJob.all_in(folder)
        elif mishap == "neighbour":
            with trace.open("ab") as file:
                file.write(line("run-3", "another slot's"))
        if mishap in ("repeat", "crash"):
            output.store_lines(job, chunk)

    stored = [each["message"] for each in map(json.loads, trace.read_bytes().splitlines()) if each["runId"] != "run-3"]
    wanted = [text for kind, text in zip(kinds, texts, strict=True) if kind not in odd]
    assert stored == [text.replace(SECRET, "[REDACTED]********") for text in wanted]
    assert output.stored(job) == len(spool)


def spec(repo=None, **settings):
    workflow = Workflow(
        path="WORKFLOW.md",
        source=f"api_key: {SECRET}",
        digest="",
        prompt="",
        tracker=TrackerSettings(provider="linear", api_key=SECRET, options={"a": SECRET}, packs={"p": {"b": SECRET}}),
        workspace=WorkspaceSettings(root="/w", repo=repo),
        base=Profile(),
        worker=WorkerSettings(options={"token": SECRET}),
        server=ServerSettings(trace_dir=""),
        log_file="",
        secrets=(SECRET, "for-the-hook"),
        **settings,
    )
    return remote_run(workflow, "run-1", "far", repo)


def test_a_worker_is_told_no_secret_that_its_run_does_not_use():
    assignment = packing.pack(spec(hooks=Hooks(scripts={"before_run": "login for-the-hook"})))
    assert SECRET.encode() not in msgspec.json.encode(assignment)
    assert assignment.run.workflow.secrets == ("for-the-hook",)


def test_no_kind_of_job_takes_the_repository_s_credentials_to_its_worker():
    run = spec(f"https://ci:{SECRET}@git.invalid/app.git")
    shared = {key: getattr(run, key) for key in ("id", "issue", "owner", "location", "checkout")}
    shared |= {"hooks": Hooks(), "secrets": run.workflow.secrets}
    for job in (run, WrapUpSpec(**shared, slot=0, after_run=True), RemovalSpec(**shared)):
        assignment = packing.pack(job)
        assert SECRET.encode() not in msgspec.json.encode(assignment)
        assert assignment.spec.checkout.source == "https://git.invalid/app.git"
        assert assignment.spec.worker == Worker("far", "", "agent")
        assert assignment.terms.stop_ms > packing.terms_for(replace(job, checkout=None)).stop_ms


def work(slot):
    return KeptWork(slot=slot, repository="/app", branch="lorenz/A-1")


@pytest.mark.parametrize(
    ("slot", "sent", "taken"),
    [
        (1, WrapUpResult(True, False, work(1)), WrapUpResult(True, False, work(1))),
        (1, WrapUpResult(True, False, work(0)), WrapUpResult(True, True, None)),
        (1, RemovalResult((work(0),)), None),
        (None, RemovalResult((work(0), work(1))), RemovalResult((work(0), work(1)))),
        (None, WrapUpResult(work=work(0)), None),
    ],
)
def test_a_result_speaks_only_of_its_own_slots_and_outlasts_its_worker(tmp_path, slot, sent, taken):
    first = Report(run="job", seq=1)
    job = RemoteJob(
        tmp_path, RemoteJobRecord(id="job", worker="w", issue_id="i", slot=slot, terms=LeaseTerms(1, 1), report=first)
    )
    report = sanitized_report(job.record, Report(run="job", seq=2, result=sent), 1)
    assert is_worth_storing(first, report) == bool(taken)
    job.update(report=report)
    job.end(Ending("failed", 2, worker_fault="unreachable"))
    assert RemoteJob.all_in(tmp_path)[0].record.ended.report.result == taken


def test_a_record_from_link_protocol_1_loads_and_keeps_its_conversation(tmp_path):
    (tmp_path / "run-1.remote").write_text("""{
        "id": "run-1", "worker": "near", "issue_id": "BOARD-1", "slot": 0,
        "terms": {"lease_ms": 15000, "stop_ms": 15000}, "home": "7591cfce",
        "report": {"run": "run-1", "seq": 5, "pid": null, "token_hash": "cadbff0b",
            "progress": {"workspace_path": "/w/BOARD-1/0", "session_id": "talk", "turns_started": 1},
            "between_turns": false, "events": {}, "heard": 0, "approvals": [], "checked": null, "ending": null},
        "calls": [], "trace_position": 0, "spool_offset": 0, "ended": null, "awaited_since": null, "forgotten": false
    }""")
    (job,) = RemoteJob.all_in(tmp_path)
    assert job.is_live and job.record.checkout is None
    job.end(Ending("failed", 2, interrupted=True, worker_fault="unreachable"))
    assert job.record.ended.report.progress.session_id == "talk"


def test_a_delivered_patch_that_held_a_secret_does_not_apply(tmp_path):
    def applies(line):
        patch = f"diff --git a/f b/f\nnew file mode 100644\n--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+{line}\n"
        record = RemoteJobRecord(id="run-1", worker="w", issue_id="i", slot=0, terms=LeaseTerms(1, 1))
        delivery = JobDelivery(EndedJob("run-1", 1, None, ""), 0, patch)
        OutputStore(str(tmp_path), [SECRET]).store_changes(record, delivery)
        path = usual_trace_folder(tmp_path, "i").patch(0)
        assert SECRET not in path.read_text()
        return subprocess.run(["git", "apply", "--check", path], cwd=tmp_path, capture_output=True).returncode == 0

    assert applies("token = read_token()") and not applies(f"key = {SECRET}")


def test_a_fresh_start_keeps_the_patch_before_once_and_only_the_latest_few(tmp_path):
    record, traces = (
        RemoteJobRecord(id="r", worker="w", issue_id="i", slot=0, terms=LeaseTerms(1, 1)),
        usual_trace_folder(tmp_path, "i"),
    )
    for patch in ["", *(f"change {number}\n" for number in range(12))]:
        delivery = JobDelivery(EndedJob("r", 1, None, ""), 0, patch, is_fresh_start=True)
        for _ in ("delivered", "repeated"):
            OutputStore(str(tmp_path), []).store_changes(record, delivery)
    kept = [path.read_text() for path in (*traces.earlier_patches(0), traces.patch(0))]
    assert kept == [f"change {number}\n" for number in range(6, 12)] and not traces.earlier_patches(1)


@pytest.mark.parametrize(("job_is_later_by", "is_set_aside"), [(60_000, True), (-60_000, False)])
def test_the_lines_of_a_fresh_start_set_aside_only_a_patch_from_before_it(tmp_path, job_is_later_by, is_set_aside):
    traces = usual_trace_folder(tmp_path, "i")
    traces.path.mkdir()
    traces.patch(0).write_text("change\n")
    record = RemoteJobRecord(
        id="r", worker="w", issue_id="i", slot=0, terms=LeaseTerms(1, 1), made_at=now_ms() + job_is_later_by
    )
    output, job = OutputStore(str(tmp_path), []), RemoteJob(tmp_path, record)
    for text in ("one", "two"):
        output.store_lines(job, TraceLines("r", output.stored(job), line("r", text), is_fresh_start=True))
    assert [path.read_text() for path in traces.earlier_patches(0)] == ["change\n"] * is_set_aside
    assert traces.patch(0).exists() != is_set_aside and len(traces.trace.read_text().splitlines()) == 2


def test_a_restore_goes_to_its_worker_without_the_driver_s_credentials_and_only_that_worker_answers():
    sent, replies, run = [], [], spec()
    link = SimpleNamespace(reply=lambda _, answer: replies.append(answer))
    forwarder = Forwarder(link, OutputStore("", []), lambda *message: sent.append(message))
    restore = RestoreWorkspace("q", run.owner, "A-1", run.location, run.workflow.worker)
    for is_online in (False, True):
        forwarder.ask(Letter("", "", restore), restore, lambda _, is_online=is_online: is_online)
    assert sent == [("far", replace(restore, workers=WorkerSettings()), "q")]
    forwarder.answer("other", "q", WorkspaceRestored("q", "/theirs"))
    forwarder.answer("far", "q", Workspaces("q"))
    forwarder.answer("far", "q", WorkspaceRestored("another", "/w/A-1"))
    assert replies == [WorkspaceRestored("q", error="worker far is offline"), WorkspaceRestored("q", "/w/A-1")]


def test_the_time_to_stop_covers_the_after_run_hook():
    hooks = Hooks(scripts={"after_run": "git push"}, timeout_ms=300_000)
    assert packing.terms_for(spec(hooks=hooks)).stop_ms > packing.terms_for(spec()).stop_ms + 300_000


def test_skills_past_the_limit_are_refused(tmp_path):
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(packing.MAX_SKILL_BYTES + 1)
    with pytest.raises(WorkspaceError, match="over 32 MiB"):
        packing.pack(spec(skills=(str(tmp_path),)))


@pytest.mark.parametrize("skew", [-3_600_000, 3_600_000, 10**18])
def test_a_worker_s_wrong_clock_decides_nothing(tmp_path, skew):
    now = 1_800_000_000_000
    job = RemoteJob(tmp_path, RemoteJobRecord(id="run-1", worker="w", issue_id="i", slot=0, terms=LeaseTerms(1, 1)))
    at = now + skew
    about = {"run": "run-1", "seq": 1, "progress": Progress(last_event_at=at), "events": {1: Event(at, "note", "")}}
    job.update(report=sanitized_report(job.record, Report(**about), now))
    request = Approval(id="a", kind="execute", title="", command="rm -r", asked_at=at)
    asking = sanitized_report(job.record, Report(**about, approvals=(request,)), now)
    assert asking.approvals[0].asked_at == now
    assert max(asking.events[1].at, asking.progress.last_event_at) <= now

    assert is_worth_storing(job.record.report, asking)
    job.update(report=asking)
    (adopted,) = RemoteJob.all_in(tmp_path)
    later = sanitized_report(
        adopted.record, Report(**about, approvals=(request,), ending=Ending("failed", at)), now + 5000
    )
    assert (later.approvals[0].asked_at, later.ending.at) == (now, now + 5000)


def test_a_slow_host_is_asked_once_for_its_workspaces_however_often_the_question_comes(tmp_path, monkeypatch):
    answered, replies, tries = threading.Event(), queue.SimpleQueue(), []
    monkeypatch.setattr(actor, "list_workspaces", lambda request: answered.wait(60) and Workspaces(request.id))
    dispatcher = actor.Dispatcher(SimpleNamespace(reply=lambda _, answer: replies.put(answer)), tmp_path, None)
    start = dispatcher.in_background
    dispatcher.in_background = lambda work: (tries.append(work), start(work))
    for _ in range(3):
        dispatcher.receive(
            Letter("", "", ListWorkspaces("q", "~/w", Worker("w", "far", "ssh"), WorkerSettings(), "p", 7))
        )
    answered.set()
    assert (replies.get(timeout=60), len(tries)) == (Workspaces("q"), 1)


@pytest.mark.parametrize("awkward", ["1800000000000", "unreachable"], ids=["a number", "a keyword"])
def test_a_report_is_masked_though_a_secret_is_also_part_of_its_structure(awkward):
    at, text = 1_800_000_000_000, f"{SECRET} and {awkward}"
    ending = Ending("failed", at, text, worker_fault="unreachable")
    report = Report(run="run-1", seq=1, ending=ending, events={1: Event(at, "agent_warning", text)})

    masked = OutputStore("", [SECRET, awkward]).masked(report)

    shown = masked.ending.error + masked.events[1].message
    assert SECRET not in shown and awkward not in shown
    assert replace(masked.ending, error=text) == ending


def test_a_record_that_cannot_be_written_or_read_is_reported(tmp_path, capfd):
    record = RemoteJobRecord(id="run-1", worker="w", issue_id="i", slot=0, terms=LeaseTerms(1, 1))
    (tmp_path / "run-2.remote").write_text("{")
    job = RemoteJob(tmp_path / "run-2.remote", record)  # No folder.

    job.update(calls=("a",))
    job.update(calls=("a", "b"))

    assert job.record.calls == ("a", "b") and RemoteJob.all_in(tmp_path) == []
    unwritten, damaged = capfd.readouterr().err.splitlines()
    assert "run-1.remote cannot be written" in unwritten and "run-2.remote is damaged" in damaged
