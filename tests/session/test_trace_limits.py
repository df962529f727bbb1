import json

import pytest

from lorenz.dispatcher.output_store import OutputStore
from lorenz.dispatcher.remote_job import RemoteJob, RemoteJobRecord
from lorenz.model.traces import FULL_TRACE_BYTES, ISSUE_TRACE_BYTES, usual_trace_folder
from lorenz.model.uplink import LeaseTerms, TraceLines
from lorenz.session.trace_writer import NOISE_BYTES, OUTLINE_BYTES, RUN_BYTES
from lorenz.session.transcript import Transcript
from lorenz.workflow.redaction import Redactor
from tests.support.agents.harness import ISSUE


@pytest.fixture
def path(tmp_path):
    path = usual_trace_folder(tmp_path, ISSUE.id).trace
    path.parent.mkdir()
    yield path
    path.unlink(missing_ok=True)


def start(path):
    return Transcript(path, ISSUE, "run-1", 0, Redactor(()), lambda _: None)


def say(transcript, text, **fields):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"text": text}, **fields}
    transcript.record("session_notification", {"update": update})


def lines(path, offset=0):
    with path.open("rb") as file:
        file.seek(offset)
        return [json.loads(line) for line in file]


def fill(path, size):
    """As earlier runs would, but with a hole in place of their lines."""
    with path.open("wb") as file:
        file.seek(size - 1)
        file.write(b"\n")


def one_turn(transcript):
    transcript.record("turn_started", {})
    transcript.record("stderr", "noise")
    say(transcript, "All ")
    say(transcript, "done.")
    transcript.record("turn_completed", {})


def test_a_burst_of_noise_shares_a_line_and_keeps_its_place(path):
    transcript = start(path)
    for kind, text in (("stderr", "a"), ("stderr", "b"), ("malformed", "c"), ("agent_warning", "d"), ("stderr", "e")):
        transcript.add(kind, text)
    transcript.flush()
    assert [line["message"] for line in lines(path)] == ["a\nb", "c", "d", "e"]


@pytest.mark.parametrize("text", ["x", "\0" * 100_000], ids=["tiny", "huge"])
def test_noise_has_an_allowance_and_takes_no_room_from_the_rest(path, text):
    transcript = start(path)
    for _ in range(5000 if text == "x" else 100):
        transcript.record("stderr", text)
    say(transcript, "still here.")

    assert NOISE_BYTES <= path.stat().st_size < NOISE_BYTES + (40 << 10)
    notice, said = [line["message"] for line in lines(path) if line["type"] != "stderr"]
    assert notice.startswith("trace_limit: the bridge") and said["update"]["content"]["text"] == "still here."


def test_past_its_limit_a_run_keeps_its_outline_and_that_is_bounded_too(path):
    transcript = start(path)
    while not path.exists() or path.stat().st_size < RUN_BYTES:
        say(transcript, "." * 250_000)
    reached = path.stat().st_size
    for _ in range(1000):
        say(transcript, "." * 10_000, messageId="earlier")
        transcript.record("approval_auto_approved", {"request": "." * 10_000})
    one_turn(transcript)
    transcript.record("hook_execution", {"hookName": "after_run", "status": "completed"})

    assert path.stat().st_size < reached + OUTLINE_BYTES // 8
    notice, *approvals, began, words, ended, hook = lines(path, reached)
    assert notice["type"] == "agent_warning" and notice["message"].startswith("trace_limit: this run's")
    assert {line["type"] for line in approvals} == {"approval_auto_approved"}
    assert [line["type"] for line in (began, ended, hook)] == ["turn_started", "turn_completed", "hook_execution"]
    assert words["message"]["update"]["content"]["text"] == "All done."


def test_many_runs_of_an_issue_keep_their_outline_and_at_last_nothing(path):
    fill(path, ISSUE_TRACE_BYTES)
    one_turn(start(path))
    kinds = [line["type"] for line in lines(path, ISSUE_TRACE_BYTES)]
    assert kinds == ["agent_warning", "turn_started", "session_notification", "turn_completed"]

    fill(path, FULL_TRACE_BYTES)
    one_turn(transcript := start(path))
    assert path.stat().st_size == FULL_TRACE_BYTES
    assert sum("Move trace.jsonl away" in event.message for event in transcript.take_events()) == 1

    path.unlink()
    one_turn(start(path))
    assert len(lines(path)) == 5


@pytest.mark.parametrize(
    ("size", "kept"),
    [(ISSUE_TRACE_BYTES, ["agent_warning", "turn_started", "turn_completed"]), (FULL_TRACE_BYTES, [])],
)
def test_what_a_worker_agent_delivers_meets_the_issues_limit_too(path, tmp_path, size, kept):
    one_turn(start(tmp_path / "spool"))
    spool = (tmp_path / "spool").read_bytes()
    fill(path, size)
    record = RemoteJobRecord(
        id="run-1", worker="w", issue_id=ISSUE.id, slot=0, terms=LeaseTerms(1, 1), trace_position=size
    )
    RemoteJob(tmp_path, record).commit()
    output = OutputStore(str(tmp_path), ())

    for _ in range(3):
        (job,) = RemoteJob.all_in(tmp_path)  # As after a crash.
        output.store_lines(job, TraceLines("run-1", offset := output.stored(job), spool[offset:]))

    assert output.stored(job) == len(spool)
    assert [line["type"] for line in lines(path, size)] == kept
