"""The lines of a call that stays open for longer than a page reads. They are searched for, and only they are parsed."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any, BinaryIO

from lorenz.ledger.traces.lines import parse, read_lines

LINES_A_CALL = 100  # Of a call that streams its output, the first say what it is and the last how it went.
CALL_ID = re.compile(rb'"toolCallId": ?("(?:[^"\\]|\\.)*")')
# Hooks, and whatever ends the calls of a slot: a turn's start or end, and the start of the next run.
OUTLINE = re.compile(rb'"type": ?"(?:hook_execution|turn_|workspace_prepared)')


def lines_about(file: BinaryIO, call_ids: Collection[str], start: int, stop: int) -> list[tuple[int, Any]]:
    """The offsets and values of the lines from `start` up to `stop` that a fold needs to follow those calls."""
    outline: list[tuple[int, bytes]] = []
    mentions: defaultdict[str, list[tuple[int, bytes]]] = defaultdict(list)
    for offset, _, line in read_lines(file, start):
        if offset >= stop:
            break
        if named := CALL_ID.search(line):
            if (call_id := parse(named[1])) in call_ids:
                kept = mentions[call_id]
                kept.append((offset, line))
                if len(kept) > LINES_A_CALL:
                    del kept[LINES_A_CALL // 2]
        elif OUTLINE.search(line):
            outline.append((offset, line))
    found = sorted([*outline, *(each for kept in mentions.values() for each in kept)])
    return [(offset, parse(line)) for offset, line in found]
