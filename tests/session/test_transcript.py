import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lorenz.model.runs import Usage
from lorenz.model.traces import usual_trace_folder
from lorenz.session.trace_writer import MAX_MESSAGE_BYTES
from lorenz.session.transcript import Transcript
from lorenz.workflow.redaction import Redactor
from tests.support.agents.harness import ISSUE, SECRET


@pytest.fixture
def path(tmp_path):
    return usual_trace_folder(tmp_path / "traces", ISSUE.id).trace


@pytest.fixture
def make(tmp_path):
    def make(slot=0, on_change=lambda _: None):
        return Transcript(
            usual_trace_folder(tmp_path / "traces", ISSUE.id).trace, ISSUE, "run-7", slot, Redactor([SECRET]), on_change
        )

    return make


def update(transcript, kind, **fields):
    transcript.record("session_notification", {"update": {"sessionUpdate": kind, **fields}})


def say(transcript, text):
    update(transcript, "agent_message_chunk", content={"text": text})


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def events(transcript):
    return [event.message for event in transcript.take_events()]


def test_a_line_says_whose_it_is(make, path):
    transcript = make(slot=1)
    transcript.workspace_prepared("/w")
    transcript.set_progress(session_id="s", executor_pid=42, usage=Usage(3, 2, 5))
    transcript.record("turn_started", {"prompt": f"use {SECRET}"})

    first, second = lines(path)
    assert (first["message"], first["usage"], first["turnId"]) == ("workspace prepared at /w", None, None)
    assert second.pop("timestamp").endswith("Z")
    assert second == {
        "type": "turn_started",
        "issueId": "id-1",
        "issueIdentifier": "ENG-1",
        "message": {"prompt": "use [REDACTED]"},
        "usage": {"inputTokens": 3, "outputTokens": 2, "totalTokens": 5},
        "workspacePath": "/w",
        "sessionId": "s",
        "executorPid": "42",
        "runId": "run-7",
        "slot": 1,
        "turnId": "s-1",
    }
    assert [place.stat().st_mode & 0o077 for place in (path, *path.parents[:2])] == [0, 0, 0]


def test_the_summary_says_what_the_agent_is_doing():
    changes = []
    transcript = Transcript(None, ISSUE, "run-1", 0, Redactor([SECRET]), changes.append)
    transcript.record("turn_started", {})
    for chunk in ("I will\n use ", SECRET[:6], SECRET[6:], "\x1b[2J now"):
        say(transcript, chunk)
    transcript.record("stderr", "a warning")
    assert transcript.progress.last_message == "I will use [REDACTED] now"
    assert changes == [True] + [False] * 5

    update(transcript, "tool_call", title="make test")
    update(transcript, "tool_call_update", status="completed")
    assert transcript.progress.last_message == "make test"

    say(transcript, "word " * 5000 + "the end")
    assert len(transcript.progress.last_message) == 140 and transcript.progress.last_message.endswith("the end")
    assert events(transcript) == ["ENG-1 turn_started", "ENG-1 stderr a warning"]


def test_an_event_keeps_both_ends_of_a_long_error(make):
    transcript, error = make(), f"hook failed with status 1: {'noise ' * 600}no disk for {SECRET}"
    transcript.record("hook_execution", {"status": "failed", "hookName": "after_run", "command": "x", "error": error})
    (event,) = events(transcript)
    assert 'error="hook failed with status 1: noise' in event and event.endswith('no disk for [REDACTED]"')
    assert len(event) < 1100


def test_a_hook_event_has_its_command_and_output(make):
    transcript = make()
    hook = {"status": "failed", "hookName": "before_run", "command": 'echo "a"\nfalse', "exitCode": 1, "output": SECRET}
    transcript.record("hook_execution", hook)
    assert events(transcript) == [
        'ENG-1 before_run hook failed command="echo \\"a\\" false" exit_code=1 output="[REDACTED]"'
    ]


def test_a_chatty_bridge_cannot_flood_the_event_log(make):
    transcript, logged = make(), []
    for number in range(5000):
        transcript.record("stderr", f"line {number}")
        if number % 2:
            logged += events(transcript)
    assert logged[0] == "ENG-1 stderr line 0 | line 1"
    assert len(logged) == 22 and "only in the trace" in logged[-2] and "trace_limit" in logged[-1]


def test_routine_steps_cannot_flood_the_event_log():
    transcript, logged = Transcript(None, ISSUE, "run-1", 0, Redactor(()), lambda _: None), []
    for _ in range(3000):
        transcript.record("approval_auto_approved", {})
        logged += events(transcript)
    assert len(logged) == 1000 and "only in the trace" in logged[-1]


@pytest.mark.parametrize("kind", ["approval_required", "approval_granted", "approval_denied"])
def test_a_request_keeps_its_code_and_loses_only_known_secrets(make, path, kind):
    command = f'TOKEN="$(any command)" git push {SECRET}'
    for raw in ({"command": command}, {"cmd": command}, {"command": ["sh", "-c", command]}):
        make().record(kind, {"request": {"toolCall": {"title": command, "rawInput": raw | {"password": "unknown"}}}})
        expected = {"title": command, "rawInput": raw | {"password": SECRET}}
        call = lines(path)[-1]["message"]["request"]["toolCall"]
        assert json.dumps(call) == json.dumps(expected).replace(SECRET, "[REDACTED]")


def test_slots_share_the_file_without_mixing_lines(make, path):
    def write(slot):
        transcript = make(slot)
        for number in range(300):
            transcript.record("session_notification", [number, "x" * 9000])
        return events(transcript)

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(write, range(3))) == [[], [], []]
    for slot in range(3):
        assert [line["message"][0] for line in lines(path) if line["slot"] == slot] == list(range(300))


def test_half_a_line_from_a_killed_run_spoils_no_other(make, path):
    path.parent.mkdir(parents=True)
    path.write_text('{"type":"session_no')
    transcript = make()
    say(transcript, "one")
    say(transcript, "two")
    half, *whole = path.read_text().splitlines()
    assert half == '{"type":"session_no' and [json.loads(line)["runId"] for line in whole] == ["run-7"] * 2
    assert [event.type for event in transcript.take_events()] == ["trace_repaired"]


def test_a_full_disk_is_reported_once_and_the_trace_goes_on_afterwards(make, path, monkeypatch):
    transcript, write = make(), os.write
    say(transcript, "before")
    room = iter([20])

    def fill(descriptor, data):
        if left := next(room, 0):
            return write(descriptor, data[:left])
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(os, "write", fill)
        for _ in range(3):
            say(transcript, "lost")
    say(transcript, "after")

    assert [event.type for event in transcript.take_events()] == ["trace_unavailable"]
    before, _half, after = path.read_text().splitlines()
    assert [json.loads(line)["message"]["update"]["content"]["text"] for line in (before, after)] == ["before", "after"]


def test_a_trace_that_cannot_be_opened_is_named(make, path, tmp_path):
    (tmp_path / "traces").write_text("a file")
    transcript = make()
    say(transcript, "one ")
    say(transcript, "two")
    (event,) = events(transcript)
    assert event.startswith(f"ENG-1 trace_unavailable {path}: ")
    assert transcript.progress.last_message == "one two"


def test_a_deleted_trace_starts_again(make, path):
    transcript = make()
    say(transcript, "one")
    path.unlink()
    say(transcript, "two")
    assert len(lines(path)) == 1


@pytest.mark.parametrize(
    "message",
    [{"text": "é" * 10**6}, list(range(200_000)), {str(key): 0 for key in range(100_000)}],
    ids=["text", "list", "keys"],
)
def test_a_huge_message_is_cut_with_a_mark(make, path, message):
    make().record("session_notification", message)
    assert path.stat().st_size < MAX_MESSAGE_BYTES + 1000
    assert "[truncated]" in str(lines(path)[0]["message"])


@given(st.text())
@example("..")
@example("../x")
@example("é" * 200)
def test_any_id_gets_one_folder_inside_the_trace_folder(issue_id):
    folder = usual_trace_folder("/traces", issue_id).path
    assert os.path.dirname(os.path.normpath(folder)) == "/traces" and len(folder.name) <= 255


def test_an_id_is_encoded_as_existing_traces_are():
    assert usual_trace_folder("/t", "C1:17.2/a b(é)").path.name == "C1%3A17.2%2Fa%20b(%C3%A9)"
