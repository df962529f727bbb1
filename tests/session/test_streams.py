"""However an agent splits a secret, neither the trace nor the summary gets a part of it."""

import json

import pytest

from lorenz.ledger.traces.pages import follow
from lorenz.session.streams import MAX_STREAMS
from lorenz.session.transcript import Transcript
from lorenz.workflow.redaction import Redactor
from tests.support.agents.harness import ISSUE

KEY = "sk-test-Qx7Zr2Lm9Vb4Nc8Kd1"
SPLITS = range(1, len(KEY))


class Run:
    def __init__(self, path):
        self.path, self.summaries = path, set()
        self.transcript = Transcript(path, ISSUE, "run-1", 0, Redactor([KEY]), lambda _: None)

    def send(self, *updates):
        for update in updates:
            self.transcript.record("session_notification", {"sessionId": "s", "update": update})
            self.summaries.add(self.transcript.progress.last_message)

    def updates(self):
        lines = map(json.loads, self.path.read_text().splitlines())
        return [line["message"]["update"] for line in lines if line["type"] == "session_notification"]

    def text_like(self, make):
        """All the text of the stream that `make` writes."""
        before, after = json.dumps(make("#")).split("#")
        written = (json.dumps(update) for update in self.updates())
        return "".join(it[len(before) : -len(after)] for it in written if it.startswith(before) and it.endswith(after))

    def timeline(self):
        return [(item.kind, item.text) for item in follow(self.path, 0).items]


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "trace.jsonl")


def chunk(kind="agent_message_chunk", **fields):
    return lambda text: {"sessionUpdate": kind, "content": {"type": "text", "text": text}, **fields}


def output(call, key="terminal_output_delta"):
    return lambda text: {"sessionUpdate": "tool_call_update", "toolCallId": call, "_meta": {key: {"data": text}}}


def tool_call(call="t9", **fields):
    return {"sessionUpdate": "tool_call", "toolCallId": call, "title": "make", **fields}


message = chunk()
STREAMS = {
    "message": message,
    "message with an id": chunk(messageId="m1"),
    "another message": chunk(messageId="m2"),
    "sub-agent": chunk(_meta={"claudeCode": {"parentToolUseId": "t1"}}),
    "thought": chunk("agent_thought_chunk"),
    "command": output("t1"),
    "another command": output("t2"),
    "terminal": output("t1", "terminal_output"),
    "tool progress": output("t1", "mcp_output_delta"),
}


@pytest.mark.parametrize("split", SPLITS)
def test_interleaved_streams_are_each_followed(run, split):
    run.send(*(make(f"use {KEY[:split]}") for make in STREAMS.values()), tool_call())
    run.transcript.record("stderr", "noise")
    run.send(*(make(f"{KEY[split:]} now") for make in STREAMS.values()))

    assert {name: run.text_like(make) for name, make in STREAMS.items()} == dict.fromkeys(STREAMS, "use [REDACTED] now")
    assert run.summaries == {"use", "make", "[REDACTED] now"}


def test_a_secret_said_letter_by_letter_never_shows_in_the_summary(run):
    run.send(*map(message, f"A {KEY}."))
    assert run.summaries == {"A", "A [REDACTED]", "A [REDACTED]."}
    assert run.timeline() == [("message", "A [REDACTED].")]


@pytest.mark.parametrize("ending", ["turn_completed", "turn_failed", "turn_cancelled", "process_exit", None])
@pytest.mark.parametrize("make", STREAMS.values(), ids=STREAMS)
def test_what_was_held_back_is_written_when_the_turn_or_the_run_ends(run, make, ending):
    run.send(make("keys start with sk-"))
    assert run.text_like(make) == "keys start with "
    run.transcript.record(ending, "over") if ending else run.transcript.close()
    assert run.text_like(make) == "keys start with sk-"


def test_the_summary_gets_its_last_letter_at_the_end_of_the_turn(run):
    run.send(message("All tests pass"))
    run.transcript.record("turn_completed", {})
    assert run.transcript.progress.last_message == "All tests pass"


def test_a_turn_that_is_cut_off_inside_a_secret_leaves_a_mask(run):
    run.send(message(f"use {KEY[:11]}"))
    run.transcript.record("turn_cancelled", "stopped")
    assert run.text_like(message) == "use [REDACTED]"


def test_a_message_stays_whole_and_ahead_of_the_tool_call_that_follows_it(run):
    run.send(message("I run the tests"), tool_call())
    assert run.timeline() == [("message", "I run the tests"), ("tool", "")]


def test_a_commands_last_output_comes_before_its_end(run):
    end = {"sessionUpdate": "tool_call_update", "toolCallId": "t1", "status": "completed"}
    run.send(output("t1")("3 files"), end, output("t2")("4 files") | {"status": "failed"})
    assert run.updates() == [
        output("t1")("3 file"),
        output("t1")("s"),
        end,
        output("t2")("4 files") | {"status": "failed"},
    ]


def test_a_running_calls_content_may_stop_inside_a_secret(run):
    run.send(tool_call(content=[{"type": "content", "content": {"type": "text", "text": f"use {KEY[:11]}"}}]))
    assert run.timeline() == [("tool", "use [REDACTED]")]


def test_streams_that_never_end_lose_nothing(run):
    makers = [output(f"t{number}") for number in range(2 * MAX_STREAMS)]
    run.send(*(make("files") for make in makers))
    run.transcript.close()
    assert {run.text_like(make) for make in makers} == {"files"}


def test_a_secret_of_several_lines_is_masked_on_stderr(run):
    lines = ["b3BlbnNzaC1rZXktdjEAAAAA", "QyNTUxOQAAACDx7Zr2Lm9Vb4"]
    run.transcript.redactor.learn("\n".join(lines))
    for line in lines:
        run.transcript.record("stderr", line)
    assert run.timeline() == [("stderr", "[REDACTED]")] * 2
    assert [event.message for event in run.transcript.take_events()] == ["ENG-1 stderr [REDACTED] | [REDACTED]"]
