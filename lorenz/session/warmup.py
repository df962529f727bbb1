"""A Session's first steps, taken once before the forks. What they compile is then shared by all runs."""

import os
from pathlib import Path

import msgspec

from lorenz.hosts.host import expand_with
from lorenz.model.attachments import AttachmentsListed
from lorenz.model.bridges import expected_family
from lorenz.model.settings import AgentRecord
from lorenz.model.state_paths import workspace_name
from lorenz.sandbox.readable import Readable
from lorenz.session.transcript import Transcript
from lorenz.workflow.redaction import Redactor
from lorenz.workflow.templates import SAMPLE_ISSUE, is_template


def warm_up() -> None:
    """It writes no file, and starts no thread."""
    for encoding in ("idna", "utf-8-sig"):  # Each is imported at its first use.
        "a".encode(encoding)
    msgspec.convert({}, AttachmentsListed)
    expected_family(AgentRecord(kind="", bridge_command="a 'b'"))
    expand_with(lambda _: "/", workspace_name("a"))
    is_template("{{")
    readable = Readable(os.environ, "/nowhere", ())
    readable.for_command("sh ~/a")
    Transcript(Path("/"), SAMPLE_ISSUE, "", 0, Redactor(["secret"]), lambda _: None).add(
        "agent_warning", "token: https://"
    )
