"""The edits that a tool call reports, and where in their files they are. No I/O.

ACP does not say whether a diff's texts are a whole file or a part of it, and the bridges differ:

- Claude sends each hunk by itself. Once the edit is made, it adds a location for each: the hunk's first line.
- Codex sends each hunk by itself, and no line.
- Gemini sends the whole file, and marks it `modify`.
"""

from collections import Counter
from typing import Any

from lorenz.ledger.traces.items import Edit, lines_of, shared_start
from lorenz.model.json_values import dig, list_at, text_at

WHOLE_FILE_KINDS = ("add", "delete", "modify")


def edits_in(update: Any, workspace: str) -> tuple[Edit, ...]:
    diffs = [part for part in list_at(update, "content") if text_at(part, "type") == "diff"]
    locations = list_at(update, "locations")
    are_paired = [text_at(each, "path") for each in locations] == [text_at(each, "path") for each in diffs]
    is_claude = dig(update, "_meta", "claudeCode") is not None
    edits: list[Edit] = []
    growth: Counter[str] = Counter()  # In lines, by the earlier hunks of the same file.
    for index, diff in enumerate(diffs):
        path, old, new = text_at(diff, "path"), text_at(diff, "oldText"), text_at(diff, "newText")
        path = path.removeprefix(f"{workspace}/") if workspace else path  # Agents give full paths.
        line = _first_line(diff, dig(locations[index], "line") if are_paired else None, is_claude)
        edits.append(Edit(path, old, new, None if line is None else (max(1, line - growth[path]), line)))
        growth[path] += len(lines_of(new)) - len(lines_of(old))
    return tuple(edits)


def _first_line(diff: Any, located: Any, is_claude: bool) -> int | None:
    """Of the new text in its file, if that is known."""
    if text_at(diff, "_meta", "kind") in WHOLE_FILE_KINDS:
        return 1
    if type(located) is not int or located < 1:
        return 1 if dig(diff, "oldText") is None else None  # With no old text, the file is new.
    # Another agent may send the whole file, and locate the change in it.
    first_change = 1 + shared_start(lines_of(text_at(diff, "oldText")), lines_of(text_at(diff, "newText")))
    may_be_whole_file = located == first_change > 1 and not is_claude
    return None if may_be_whole_file else located
