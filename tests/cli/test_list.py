import json
import subprocess
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner

from lorenz.cli.list import list as list_command
from lorenz.cli.text import echo_encoded_json, echo_json
from lorenz.ledger import schema, tasks
from lorenz.model.task import Slot, Submission
from lorenz.model.time import now_ms
from lorenz.model.workspaces import KeptWork
from lorenz.web.views.tasks import tasks_json
from tests.support.records import task_record, write_ledger


def submitted(slot, agent, **fields):
    submission = Submission(slot=slot, commit="c" * 40, verified=True, state="Review", **fields)
    work = KeptWork(slot=slot, repository="/repo", branch=f"b{slot}", commit="c" * 40, files=1, added=2, removed=3)
    return Slot(agent_kind=agent, submission=submission, work=work)


@pytest.fixture
def workflow(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    slots = {0: submitted(0, "codex", summary="It\x1b[31m is\ndone"), 1: submitted(1, "claude", conflicts=("a",))}
    with closing(schema.open_for_writing(write_ledger(tmp_path / "ledger.db", ()))) as db:
        tasks.save(db, task_record("ENG-1", phase="closed", cause="it was finished", since=now_ms()))
        tasks.save(db, task_record("ENG-2", cause="it is next"))
        tasks.save(db, task_record("ENG-3", phase="review", size=2, slots=slots, choice=0, rounds=1))
    path = tmp_path / "WORKFLOW.md"
    path.write_text(f"---\nflags:\n  claim_store.path: {tmp_path}/ledger.db\ndelivery: {{}}\n---\n")
    return path


def test_with_no_daemon_the_tasks_are_listed_from_the_ledger_that_the_workflow_names(workflow):
    lines = [
        " ".join(line.split())
        for line in CliRunner().invoke(list_command, ["--workflow", str(workflow)]).output.splitlines()
    ]

    assert lines[:2] == ["Needs you (1)", "ENG-3 review Title of ENG-3 1 file +2 -3, verified, 1 round"]
    assert lines[3:] == [
        "Slot 0: chosen, codex, 1 file +2 -3, verified",
        "Summary: It is done",
        "Slot 1: claude, 1 file +2 -3, verified, conflicts",
        "Read `lorenz diff ENG-3`. Then run `lorenz land ENG-3`, or `lorenz rework ENG-3 TEXT`.",
        *("", "Open (1)", "ENG-2 queued Title of ENG-2", "it is next"),
        *("", "Finished in the past week (1)", "ENG-1 closed Title of ENG-1", "it was finished"),
    ]


def test_a_mistake_in_the_front_matter_is_reported_and_no_other_ledger_is_listed(workflow):
    workflow.write_text(workflow.read_text().replace("claim_store.path", "claim_store.paht"))
    result = CliRunner().invoke(list_command, ["--workflow", str(workflow)])

    assert result.exit_code == 1 and "claim_store.paht" in result.output


def test_it_imports_no_template_engine_tracker_or_coordinator(workflow):
    program = f"""import sys, lorenz.cli.list as command
command.list.main(['--workflow', {str(workflow)!r}, '--json'], standalone_mode=False)
sys.exit(', '.join({{'liquid', 'lorenz.tracker', 'lorenz.coordinator', 'lorenz.git'}} & sys.modules.keys()) or 0)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert (done.returncode, done.stderr, len(json.loads(done.stdout)["issues"])) == (0, "", 3)


def test_a_caller_without_the_token_gets_no_summary(workflow):
    with schema.reading(workflow.with_name("ledger.db")) as db:
        replies = [tasks_json(db, None, True, now_ms(), is_public) for is_public in (False, True)]

    assert [b"done" in reply for reply in replies] == [True, False]


@pytest.mark.parametrize("text", ["plain", "\x7f", "größe \x9b \u202e 😀 \x1b"])
def test_encoded_json_is_printed_as_any_other(capsys, text):
    value = {"issues": [{"title": text, "slots": [], "cost": 0.25, "landed": {}}]}
    echo_json(value)
    usual = capsys.readouterr().out
    echo_encoded_json(json.dumps(value, ensure_ascii=False).encode())

    assert capsys.readouterr().out == usual
