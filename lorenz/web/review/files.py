"""Changed files and their highlighted lines, as the API shows them."""

from collections.abc import Callable, Sequence
from itertools import groupby

from lorenz.model.json_values import Json
from lorenz.model.patch import Line, parse_hunks
from lorenz.web.review.comparisons import ComparedFile
from lorenz.web.review.highlighting import Piece, Source, highlighted

MAX_FILE_BYTES = 16 << 20
SMALL_FILE_BYTES = 64 << 10  # Such a file is sent whole: its colours are then right, and its gaps open at once.
SIDES = ("removed", "added")


def file_view(file: ComparedFile, mask: Callable[[str], str]) -> Json:
    change = file.change
    return {
        "path": mask(change.path),
        "old_path": change.old_path and mask(change.old_path),
        **{field: getattr(change, field) for field in ("status", "old_mode", "new_mode", "added", "removed")},
        "is_binary": change.is_binary,
        "is_left_out": not is_readable(file),
        "has_base_changes": file.has_base_changes,
        "size": file.size,
        "digest": file.digest,
    }


def is_readable(file: ComparedFile) -> bool:
    return not file.change.is_left_out and file.size <= MAX_FILE_BYTES


def lines_views(files: Sequence[ComparedFile], wants_whole: bool, mask: Callable[[str], str]) -> list[Json]:
    """It blocks, and raises WorkspaceError."""
    wholes = [file.whole if wants_whole or file.size <= SMALL_FILE_BYTES else None for file in files]
    parsed = [parse_hunks(mask((whole or file.hunks)())) for file, whole in zip(files, wholes, strict=True)]
    return [
        {"digest": file.digest, "has_more_context": bool(file.whole and not whole), "lines": lines}
        for file, whole, lines in zip(files, wholes, _coloured(files, parsed), strict=True)
    ]


def _coloured(files: Sequence[ComparedFile], parsed: Sequence[list[Line]]) -> list[list[Json]]:
    passages = [(number, passage) for number, lines in enumerate(parsed) for passage in _passages(lines)]
    sources = [
        Source(files[number].change.path, [parsed[number][index].text for index in passage])
        for number, passage in passages
    ]
    pieces: list[dict[int, list[Piece]]] = [{} for _ in files]
    for (number, passage), coloured in zip(passages, highlighted(sources), strict=True):
        pieces[number].update(zip(passage, coloured, strict=True))
    return [
        [_line_view(line, known.get(index, [line.text])) for index, line in enumerate(lines)]
        for lines, known in zip(parsed, pieces, strict=True)
    ]


def _passages(lines: list[Line]) -> list[list[int]]:
    """The indexes of each side of each hunk, since a lexer needs lines that follow each other in one file."""
    runs = groupby(range(len(lines)), lambda index: lines[index].kind == "hunk")
    hunks = [list(indexes) for is_header, indexes in runs if not is_header]
    return [
        [index for index in hunk if lines[index].kind in ("same", side)]
        for hunk in hunks
        for side in SIDES
        if any(lines[index].kind == side for index in hunk)
    ]


def _line_view(line: Line, pieces: list[Piece]) -> Json:
    view = {"kind": line.kind, "old": line.old, "new": line.new, "text": pieces}
    return view | {"lacks_newline": True} if line.lacks_newline else view
