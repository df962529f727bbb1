"""A patch as the view shows it: a list of all its files, then as much of each as there is room for."""

from collections.abc import Iterator, Sequence
from itertools import islice

from lorenz.cli.styled import file_patches, patch_lines, slot_remarks
from lorenz.cli.text import Line, Span, spelled_out
from lorenz.model.json_values import Json
from lorenz.model.patch import FileChange, parse_patch

ROOM = 2000  # Lines, for all the files together.
LEAST_SHARE = 20  # Fewer lines of a file would be little more than its header.
LINE_WIDTH = 120  # A longer line wraps, and so takes the room of several.


def diff_lines(found: Json) -> list[Line]:
    patches = file_patches(found["patch"])
    sizes = [[1 + len(line) // LINE_WIDTH for line in patch.removesuffix("\n").split("\n")] for patch in patches]
    listing: list[Line] = []
    body: list[Line] = []
    for patch, own_sizes, shown in zip(patches, sizes, _lines_to_show(sizes), strict=True):
        hidden = len(own_sizes) - shown
        how_cut = "  shortened" if shown else "  not shown"
        remark = how_cut if hidden else ""
        listing += ([*_heading(file), (remark, "yellow")] for file in parse_patch(patch))
        body += islice(patch_lines(patch), shown)
        if shown and hidden:
            body.append([(f"Shortened by {hidden:,} line{'s' * (hidden > 1)}. `lorenz diff` shows it all.", "yellow")])
    remarks: list[Line] = [[(remark, "dim")] for remark in slot_remarks(found)]
    return [*listing, *remarks, [], *body]


def _lines_to_show(sizes: Sequence[Sequence[int]]) -> list[int]:
    """For each file, given the room that each of its lines takes. What a small file leaves goes to the larger ones."""
    shown, room = [0] * len(sizes), ROOM
    smallest_first = sorted(range(len(sizes)), key=lambda index: sum(sizes[index]))
    for served, index in enumerate(smallest_first):
        share = min(room, max(room // (len(sizes) - served), LEAST_SHARE))
        for size in sizes[index]:
            if size > share:
                break
            share, room = share - size, room - size
            shown[index] += 1
    return shown


def _heading(file: FileChange) -> Iterator[Span]:
    if file.is_binary:
        yield f"{'binary':>13}", "dim"
    else:
        yield from ((f"{f'+{file.added}':>6}", "green"), (f" {f'-{file.removed}':>6}", "red"))
    yield f"  {spelled_out(file.path)}".replace("\n", r"\n"), ""
    if file.status != "modified":
        yield f"  {file.status}", "dim"
