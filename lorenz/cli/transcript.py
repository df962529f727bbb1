"""A timeline's items, as the API gives them, as lines for a terminal."""

import json
from collections.abc import Iterator
from typing import Any

from lorenz.cli.passages import split_passages
from lorenz.cli.styled import patch_lines
from lorenz.cli.text import Line, cell, clock, spelled_out
from lorenz.model.json_values import Json
from lorenz.model.runs import REVIEWER

MARGIN = " " * 10
BRIEF_LINES, BRIEF_WIDTH = 8, 300
PROSE = {"message": ("agent", ""), "thought": ("thinks", "dim"), "steering": ("person", "magenta")}
STEP_MARKS = {"completed": "[x]", "in_progress": "[>]"}
STATUS_COLOURS = {"completed": "green", "approved": "green", "failed": "red", "denied": "red"}


def item_lines(item: Json, full: bool = False) -> Iterator[Line]:
    """Unless `full`, prompts, output and edits are cut to a few lines."""
    if "messages" not in item:
        yield from _own_lines(item, full)
        return
    if item["besides"] or item["kind"] != "steering":
        yield from _own_lines(item | {"text": item["besides"]}, full)
    for message in item["messages"]:
        yield _heading(item, "message", "magenta", f"from {cell(message['author'])}", "magenta")
        yield from _body(_lines(message["text"], ""), full=True)


def _own_lines(item: Json, full: bool) -> Iterator[Line]:
    kind, text, status = item["kind"], item.get("text", ""), item.get("status", "")
    if kind == "turn":
        turn = " ".join(filter(None, (item["run"], f"turn {item.get('number') or ''}".strip())))
        yield from ([], _heading(item, "prompt", "bold", turn, "bold"))
        yield from _body(_lines(text, "dim"), full)
    elif kind in PROSE:
        label, style = PROSE[kind]
        first, *rest = text.strip("\n").split("\n")
        yield _heading(item, label, style or "green", first, style)
        yield from _body([[(line, style)] for line in rest], full=True)
    elif kind in ("tool", "hook", "approval"):
        unsettled = "  running" if item.get("open") else "  unfinished"
        state = {"completed": "", "cut_off": "  connection lost", "in_progress": unsettled}.get(status)
        title = (item.get("title") or item.get("tool") or kind).strip().replace("\n", " ⏎ ")  # It separates commands.
        heading = _heading(item, kind, "cyan", _brief(cell(title)))
        yield [*heading, (f"  {status}" if state is None else state, STATUS_COLOURS.get(status, "yellow"))]
        if kind == "approval" and status == "asked":
            yield from _body(_request(item), full=True)
        else:
            yield from _body(_details(item, full), full)
    elif kind == "plan":
        yield _heading(item, "plan", "blue", "")
        steps = (f"{STEP_MARKS.get(step['status'], '[ ]')} {cell(step['text'])}" for step in item.get("steps", ()))
        yield from _body([[(step, "")] for step in steps], full=True)
    elif kind == "turn_end":
        yield _heading(item, "turn", "bold", status, STATUS_COLOURS.get(status, "yellow"))
        yield from _body(_lines(text, "red"), full=True)
    else:
        title = item.get("title", "").replace("_", " ")
        words = text if text.startswith(title) else f"{title}: {text}".removesuffix(": ")
        words = words.strip() or json.dumps(item.get("output", ""), ensure_ascii=False)
        first, *rest = _lines(words, "dim")
        yield _heading(item, kind, "dim", first[0][0][: None if full else BRIEF_WIDTH], "dim")
        yield from _body(rest, full)


def _heading(item: Json, label: str, label_style: str, text: str, style: str = "") -> Line:
    try:
        at = clock(item["at"] or "")[-8:]
    except ValueError:
        at = ""
    slot = {0: "", REVIEWER: "reviewer: "}.get(item["slot"], f"slot {item['slot']}: ")
    return [(f"{at:<10}", "dim"), (f"{label:<8} ", label_style), (slot, "dim"), (text, style)]


def _request(item: Json) -> list[Line]:
    """What a person is asked to approve, and why."""
    given = item.get("input") or item.get("title", "")
    if isinstance(given, dict) and isinstance(command := given.get("command"), str):
        others = {name: value for name, value in given.items() if name != "command"}
        parts = [command, others]
    else:
        parts = [given]
    texts = (part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in parts if part)
    rule = f"Rule: {item['text']}" if item.get("text") else ""
    return [*_lines(spelled_out("\n".join(texts)), ""), *_lines(rule, "dim")]


def _details(item: Json, full: bool) -> list[Line]:
    lines: list[Line] = []
    given, output = item.get("input"), item.get("output")
    is_service_call = item.get("tool") == "other"  # Such as a tracker's tool, whose title says little.
    if given and (full or item["kind"] == "approval"):
        lines += _value_lines(given, "")
    elif is_service_call:
        lines += _passage_lines(split_passages(given)[0], "")
    for edit in item.get("edits", ()):
        lines += [[(cell(edit["path"]), "bold")], *patch_lines(edit["patch"])]
    if text := item.get("text") or (output if isinstance(output, str) else ""):
        lines += _value_lines(_decoded(text) if is_service_call else text, "dim")
    elif output and (full or item["status"] == "failed"):
        lines += _value_lines(output, "dim")
    return lines


def _decoded(text: str) -> Any:
    """A result in JSON, which Claude puts in a fence if the call failed. Any other text stays as it is."""
    try:
        return json.loads(text.strip().removeprefix("```").removesuffix("```"))
    except (ValueError, RecursionError):
        return text


def _value_lines(value: Any, style: str) -> list[Line]:
    if isinstance(value, str):
        return _lines(value, style)
    passages, rest = split_passages(value)
    compact = "" if passages and not rest else json.dumps(rest, ensure_ascii=False)
    return [*_lines(compact, style), *_passage_lines(passages, style)]


def _passage_lines(passages: dict[str, str], style: str) -> list[Line]:
    return [line for name, text in passages.items() for line in ([(f"{cell(name)}:", "bold")], *_lines(text, style))]


def _lines(text: str, style: str) -> list[Line]:
    return [[(line, style)] for line in text.strip("\n").split("\n")] if text.strip() else []


def _brief(text: str) -> str:
    return text[:BRIEF_WIDTH] + "…" * (len(text) > BRIEF_WIDTH)


def _body(lines: list[Line], full: bool) -> Iterator[Line]:
    if not full:
        lines = [[(_brief(text), style) for text, style in it] for it in lines]
        if (hidden := len(lines) - BRIEF_LINES) > 1:  # The end of a command's output usually has its verdict.
            lines = [*lines[: BRIEF_LINES // 2], [(f"… {hidden} more lines", "dim")], *lines[-BRIEF_LINES // 2 :]]
    return ([(MARGIN, ""), ("│ ", "dim"), *line] for line in lines)


class GrowingItems:
    """Follows items that come again as they grow, and gives only their new lines, for output that can't be redrawn."""

    def __init__(self, full: bool) -> None:
        self._full = full
        self._open: dict[int, Json] = {}
        self._shown: dict[int, int] = {}  # Of an open item: how much of its text.

    def forget(self) -> None:
        """The ids of another file mean other items."""
        self._open.clear()
        self._shown.clear()

    def news(self, items: list[Json]) -> Iterator[Line]:
        fresh = {item["id"]: item for item in items}
        for key, item in sorted((self._open | fresh).items()):
            is_open, shown = item.get("open", False), self._shown.get(key)
            if item["kind"] in PROSE and "messages" not in item:
                text = item.get("text", "")
                # While it streams, whole lines only. The rest comes when it pauses or ends.
                end = max(text.rfind("\n") + 1, shown or 0) if is_open and key in fresh else len(text)
                if text[shown:end].strip():
                    yield from item_lines(item | {"text": text[shown:end]})
                self._shown[key] = end
            elif not is_open or shown is None:
                yield from item_lines(item, self._full)
                self._shown[key] = 0
            self._open[key] = item
            if not is_open:
                del self._open[key], self._shown[key]
