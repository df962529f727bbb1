"""What a timeline is made of."""

import difflib
from typing import Any, Literal

from msgspec import Struct

MAX_COMPARED_LINES = 2000  # difflib's time grows with the square.
CONTEXT_LINES = 3

Kind = Literal[
    "turn",  # `text` is the prompt, and `number` counts within the run.
    "turn_end",  # `status` is completed, failed or cancelled; `text` is the error; `usage` is the run's so far.
    "message",
    "thought",
    "steering",  # What a person said during the turn.
    "plan",  # `steps`
    "tool",  # `title`, `tool`, `status` (in_progress, completed or failed), `input`, `edits`; `text` is the output.
    # `title` is its name, `input` its command and `text` its output.
    "hook",  # `status` is as for a tool, or cut_off if the connection to its host was lost.
    "approval",  # `title`, `input`; `status` is approved, denied, cancelled or asked; `text` is the reason.
    "stderr",
    "note",  # `title` is the line's type, such as session_started or workspace_removed.
    "unknown",  # `output` is the line.
]


class Step(Struct, frozen=True):
    text: str
    status: str  # pending, in_progress or completed


class Edit(Struct, frozen=True):
    path: str
    old: str
    new: str

    def patch(self) -> str:
        """The hunks of a unified diff."""
        old, new = self.old.splitlines(), self.new.splitlines()
        start = max(0, _shared(old, new) - CONTEXT_LINES)
        spare = max(0, _shared(old[start:][::-1], new[start:][::-1]) - CONTEXT_LINES)
        old, new = old[start : len(old) - spare], new[start : len(new) - spare]
        groups: Any = [[("replace", 0, len(old), 0, len(new))]]
        if max(len(old), len(new)) <= MAX_COMPARED_LINES:
            groups = difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES)
        lines = []
        for group in groups:
            (_, a, _, c, _), (_, _, b, _, d) = group[0], group[-1]
            lines.append(f"@@ -{start + a + (b > a)},{b - a} +{start + c + (d > c)},{d - c} @@")
            for change, a, b, c, d in group:
                lines += [f"{' ' if change == 'equal' else '-'}{line}" for line in old[a:b]]
                lines += [f"+{line}" for line in new[c:d] if change != "equal"]
        return "\n".join(lines)


class Item(Struct, kw_only=True, omit_defaults=True):
    """All text is the agent's, as it came: it may hold markup and terminal escapes."""

    id: int  # The byte offset of its first line.
    kind: Kind
    at: str | None
    run: str | None  # None in the lines of Lorenz 0.1.
    slot: int
    open: bool = False  # It may still grow.
    text: str = ""
    title: str = ""
    status: str = ""
    ended_at: str | None = None
    number: int | None = None
    usage: dict[str, Any] | None = None
    tool: str = ""  # ACP's kind: read, edit, execute, ...
    input: Any = None
    output: Any = None  # A tool's `rawOutput`.
    edits: tuple[Edit, ...] = ()
    steps: tuple[Step, ...] = ()


def _shared(one: list[str], other: list[str]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
