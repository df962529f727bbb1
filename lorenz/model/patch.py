"""Reading git's patches, as Lorenz saves them.

They differ from git's own in three ways. A line in which a secret was masked starts with `!`, or with several. A
file that was too large has `left_out_line` in place of its hunks. A patch that was cut short ends with CUT.

Every line of a file's content starts with a sign, so a line that starts like a header is one.
"""

import codecs
import re
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

CUT = "# Lorenz cut this patch short: it was too large, or took too long.\n"

Status = Literal["added", "deleted", "modified", "renamed"]
LineKind = Literal["hunk", "same", "added", "removed"]

_FILE_START = re.compile(r"\n!*diff --git ")
_FIELD = re.compile(
    r"^!*(old mode|new mode|new file mode|deleted file mode|(?:rename|copy) (?:from|to)|index|Binary files|GIT binary)"
    r" (.*)",
    re.MULTILINE,
)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_HUNK_HEADER = re.compile(r"@@ -(\d{1,18})(?:,(\d{1,18}))? \+(\d{1,18})(?:,(\d{1,18}))? @@")
_LEFT_OUT = re.compile(r"@@ -(\d{1,18}) \+(\d{1,18}) lines are left out")
_KINDS: dict[str, LineKind] = {"+": "added", "-": "removed", " ": "same", "": "same"}  # See diff.suppressBlankEmpty.


class FileChange(msgspec.Struct, frozen=True):
    """One path's part of a patch. A copy counts as added, and a file that became a link as modified."""

    path: str
    old_path: str | None  # If it was renamed or copied.
    status: Status
    old_mode: str | None  # Such as 100644; 120000 is a link, and 160000 a submodule. A mere rename has neither mode.
    new_mode: str | None
    is_binary: bool
    added: int
    removed: int
    is_left_out: bool  # The counts are true, but there are no hunks.
    hunks: str  # For `parse_hunks`.


class Line(NamedTuple):
    """One line of a hunk."""

    kind: LineKind
    old: int | None  # Its number before the change...
    new: int | None  # ...and after it. A hunk's header has the hunk's first numbers.
    text: str  # Without its sign. A carriage return at its end is kept.
    lacks_newline: bool = False


def left_out_line(added: int, removed: int) -> str:
    """It starts like a hunk and is none, so `git apply` refuses the patch. Other text it would skip."""
    return f"@@ -{removed} +{added} lines are left out, since the patch would be too large\n"


def parse_patch(text: str) -> list[FileChange]:
    """In the patch's order. It does not read the hunks line by line, so it is quick."""
    files: list[FileChange] = []
    for section in _FILE_START.split("\n" + text.removesuffix(CUT).removesuffix("\n"))[1:]:
        file = _file_change(section + "\n")
        if files and (files[-1].path, files[-1].status, file.status) == (file.path, "deleted", "added"):
            file = _type_change(files.pop(), file)
        files.append(file)
    return files


def parse_hunks(hunks: str) -> list[Line]:
    lines: list[Line] = []
    for hunk in ("\n" + hunks.removesuffix("\n")).split("\n@@")[1:]:
        header, *body = f"@@{hunk}".split("\n")
        if not (numbers := _HUNK_HEADER.match(header)):
            continue
        old, old_count, new, new_count = map(int, numbers.groups("1"))
        if "\n!" in hunk:
            body = _unmarked(body, old_count, new_count)
        lines.append(Line("hunk", old, new, header))
        for line in body:
            kind = _KINDS.get(line[:1])
            if kind == "added":
                lines.append(Line(kind, None, new, line[1:]))
                new += 1
            elif kind == "removed":
                lines.append(Line(kind, old, None, line[1:]))
                old += 1
            elif kind == "same":
                lines.append(Line(kind, old, new, line[1:]))
                old, new = old + 1, new + 1
            elif line.startswith("\\"):
                lines[-1] = lines[-1]._replace(lacks_newline=True)
    return lines


def _unmarked(body: list[str], old_count: int, new_count: int) -> list[str]:
    """A hunk's lines without their `!`.

    The mask of a secret that starts with `+` or `-` can cover a line's sign. The header's counts then say which it was.
    """
    body = [line.lstrip("!") for line in body]
    signs = [line[:1] or " " for line in body]
    old_missing = old_count - signs.count(" ") - signs.count("-")
    new_missing = new_count - signs.count(" ") - signs.count("+")
    signless = [number for number, sign in enumerate(signs) if sign not in "+- \\"]
    same = max(old_missing + new_missing - len(signless), 0)
    for number, sign in zip(signless, " " * same + "-" * (old_missing - same) + "+" * len(signless), strict=False):
        body[number] = sign + body[number]
    return body


def _file_change(section: str) -> FileChange:
    """`section` starts after `diff --git `."""
    header, found, rest = section.partition("\n@@")
    hunks = f"@@{rest}" if found else ""
    names, _, header = header.partition("\n")
    fields = dict(_FIELD.findall(header))
    source = fields.get("rename from") or fields.get("copy from") or ""
    old_path, path = _paths(names, source, fields.get("rename to") or fields.get("copy to") or "")
    unchanged_mode = fields.get("index", "").partition(" ")[2] or None
    left_out = _LEFT_OUT.match(hunks)
    added, removed = (int(left_out[2]), int(left_out[1])) if left_out else _counts(hunks)
    return FileChange(
        path=path,
        old_path=old_path if source else None,
        status=_status(fields),
        old_mode=fields.get("old mode") or fields.get("deleted file mode") or unchanged_mode,
        new_mode=fields.get("new mode") or fields.get("new file mode") or unchanged_mode,
        is_binary="Binary files" in fields or "GIT binary" in fields,
        added=added,
        removed=removed,
        is_left_out=left_out is not None,
        hunks="" if left_out else hunks,
    )


def _status(fields: dict[str, str]) -> Status:
    if "new file mode" in fields or "copy from" in fields:
        return "added"
    if "deleted file mode" in fields:
        return "deleted"
    return "renamed" if "rename from" in fields else "modified"


def _counts(hunks: str) -> tuple[int, int]:
    if "\n!" not in hunks:
        return hunks.count("\n+"), hunks.count("\n-")
    kinds = [line.kind for line in parse_hunks(hunks)]
    return kinds.count("added"), kinds.count("removed")


def _type_change(deleted: FileChange, added: FileChange) -> FileChange:
    """Git shows it as two changes of one path."""
    is_left_out = deleted.is_left_out or added.is_left_out
    return replace(
        added,
        status="modified",
        old_mode=deleted.old_mode,
        is_binary=deleted.is_binary or added.is_binary,
        removed=deleted.removed,
        is_left_out=is_left_out,
        hunks="" if is_left_out else deleted.hunks + added.hunks,
    )


def _paths(names: str, source: str, target: str) -> tuple[str, str]:
    """The two in `a/OLD b/NEW`. `source` and `target` are those of a rename's own lines, or empty.

    Those lines would not do by themselves: they lack the folder of a repository that lies inside its workspace.
    """
    if quoted := _QUOTED.match(names):
        space = quoted.end()
    elif '"' in names:
        space = names.index('"') - 1
    else:  # Names may hold ` b/`, so only their lengths tell where the first one ends.
        space = (len(names) - 1 + len(source) - len(target)) // 2
    return _unquoted(names[:space]).removeprefix("a/"), _unquoted(names[space + 1 :]).removeprefix("b/")


def _unquoted(name: str) -> str:
    """Git quotes as C does, with octal escapes for the bytes of UTF-8."""
    if not _QUOTED.fullmatch(name):
        return name
    as_latin_1 = codecs.decode(name[1:-1].encode(errors="replace"), "unicode_escape", "replace")
    return as_latin_1.encode("latin-1", "replace").decode(errors="replace")
