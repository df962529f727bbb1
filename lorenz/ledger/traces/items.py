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
    # `title`, `input`; `status` is approved, denied, cancelled or asked; `text` is the reason.
    "approval",  # A request that was granted with nobody asked is no item: its tool call tells it.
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
    starts: tuple[int, int] | None = (1, 1)  # The lines of the file at which `old` and `new` begin, if known.

    def patch(self) -> str:
        """The hunks of a unified diff. One whose place in the file is not known starts with a bare `@@`."""
        old, new = lines_of(self.old), lines_of(self.new)
        start = max(0, shared_start(old, new) - CONTEXT_LINES)
        spare = max(0, shared_start(old[start:][::-1], new[start:][::-1]) - CONTEXT_LINES)
        old, new = old[start : len(old) - spare], new[start : len(new) - spare]
        groups: Any = [[("replace", 0, len(old), 0, len(new))]]
        if max(len(old), len(new)) <= MAX_COMPARED_LINES:
            groups = difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES)
        lines = []
        for group in groups:
            (_, a, _, c, _), (_, _, b, _, d) = group[0], group[-1]
            if self.starts:
                old_start, new_start = (start + line for line in self.starts)
                lines.append(f"@@ -{_range(old_start + a, b - a)} +{_range(new_start + c, d - c)} @@")
            else:
                lines.append("@@")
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


def lines_of(text: str) -> list[str]:
    """As git counts them: a form feed or a carriage return ends none."""
    return text.removesuffix("\n").split("\n") if text else []


def _range(first: int, count: int) -> str:
    """An empty one is named by the line before it."""
    return f"{first if count else first - 1},{count}"


def shared_start(one: list[str], other: list[str]) -> int:
    """How many lines are the same before the first that differs."""
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
