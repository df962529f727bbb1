import json
import queue
import threading
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.wire import Letter
from lorenz.dispatcher import actor, packing
from lorenz.dispatcher.intake import Intake
from lorenz.dispatcher.remote_job import Record, RemoteJob, matters, vetted
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.messages import ListWorkspaces, Report, RunSpec, Workspaces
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
from lorenz.model.traces import trace_path
from lorenz.model.uplink import Terms, TraceLines
from lorenz.workflow.templates import SAMPLE_ISSUE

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
    trace = trace_path(folder, "i")
    trace.parent.mkdir()
    trace.touch()
    intake = Intake(str(folder), [SECRET])
    job = RemoteJob(folder, Record(id="run-1", worker="w", issue_id="i", slot=0, terms=Terms(1, 1)))
    job.commit()

    for size, mishap in [*steps, *[(4, "fine")] * len(kinds)]:
        offset = intake.stored(job)
        chunk = TraceLines("run-1", offset, b"".join(spool[offset:].splitlines(keepends=True)[:size]))
        intake.store_lines(job, chunk)
        if mishap == "crash":
            (job,) = RemoteJob.all_in(folder)
        elif mishap == "neighbour":
            with trace.open("ab") as file:
                file.write(line("run-3", "another slot's"))
        if mishap in ("repeat", "crash"):
            intake.store_lines(job, chunk)

    stored = [each["message"] for each in map(json.loads, trace.read_bytes().splitlines()) if each["runId"] != "run-3"]
    wanted = [text for kind, text in zip(kinds, texts, strict=True) if kind not in odd]
    assert stored == [text.replace(SECRET, "[REDACTED]********") for text in wanted]
    assert intake.stored(job) == len(spool)


def spec(**settings):
    workflow = Workflow(
        path="WORKFLOW.md",
        source=f"api_key: {SECRET}",
        digest="",
        prompt="",
        tracker=TrackerSettings(provider="linear", api_key=SECRET, options={"a": SECRET}, packs={"p": {"b": SECRET}}),
        workspace=WorkspaceSettings(root="/w"),
        base=Profile(),
        worker=WorkerSettings(options={"token": SECRET}),
        server=ServerSettings(trace_dir=""),
        log_file="",
        secrets=(SECRET, "for-the-hook"),
        **settings,
    )
    place = {"worker": Worker("w", "far", "agent"), "root": "~/w", "workspace": "~/w/1"}
    return RunSpec(id="run-1", workflow=workflow, issue=SAMPLE_ISSUE, slot=0, ensemble_size=1, attempt=0, **place)


def test_a_worker_is_told_no_secret_that_its_run_does_not_use():
    assignment = packing.pack(spec(hooks=Hooks(scripts={"before_run": "login for-the-hook"})))
    assert SECRET.encode() not in msgspec.json.encode(assignment)
    assert assignment.run.workflow.secrets == ("for-the-hook",)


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
    job = RemoteJob(tmp_path, Record(id="run-1", worker="w", issue_id="i", slot=0, terms=Terms(1, 1)))
    at = now + skew
    about = {"run": "run-1", "seq": 1, "progress": Progress(last_event_at=at), "events": {1: Event(at, "note", "")}}
    job.note(report=vetted(job.record, Report(**about), now))
    request = Approval(id="a", kind="execute", title="", command="rm -r", asked_at=at)
    asking = vetted(job.record, Report(**about, approvals=(request,)), now)
    assert asking.approvals[0].asked_at == now
    assert max(asking.events[1].at, asking.progress.last_event_at) <= now

    assert matters(job.record.report, asking)
    job.note(report=asking)
    (adopted,) = RemoteJob.all_in(tmp_path)
    later = vetted(adopted.record, Report(**about, approvals=(request,), ending=Ending("failed", at)), now + 5000)
    assert (later.approvals[0].asked_at, later.ending.at) == (now, now + 5000)


def test_a_slow_host_is_asked_once_for_its_workspaces_however_often_the_question_comes(tmp_path, monkeypatch):
    answered, replies, tries = threading.Event(), queue.SimpleQueue(), []
    monkeypatch.setattr(actor, "_workspaces", lambda request: answered.wait(60) and Workspaces(request.id))
    dispatcher = actor.Dispatcher(SimpleNamespace(reply=lambda _, answer: replies.put(answer)), tmp_path)
    start = dispatcher.in_background
    dispatcher.in_background = lambda work: (tries.append(work), start(work))
    for _ in range(3):
        dispatcher.receive(Letter("", "", ListWorkspaces("q", "~/w", Worker("w", "far", "ssh"), WorkerSettings())))
    answered.set()
    assert (replies.get(timeout=60), len(tries)) == (Workspaces("q"), 1)
