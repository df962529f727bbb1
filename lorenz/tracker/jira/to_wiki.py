"""ADF, as `to_adf` makes it, in the wiki markup of Jira Data Center. Pure."""

import re
from collections.abc import Sequence
from itertools import groupby
from urllib.parse import quote

from lorenz.tracker.jira.from_adf import Node
from lorenz.tracker.jira.from_wiki import ADDRESS, DELIMITERS

LIST_MARKERS = {"bulletList": "*", "taskList": "*", "orderedList": "#"}
# For any other, Jira shows an error above the code.
LANGUAGES = re.compile(
    r"actionscript|ada|applescript|bash|c|c#|c\+\+|cpp|css|erlang|go|groovy|haskell|html|java|javascript|js|json|lua"
    r"|objc|perl|php|python|r|ruby|scala|sh|sql|swift|visualbasic|xml|yaml"
)
SYNTAX = re.compile(
    r"""[{}\[\]]  |  !(?![ ])  |  \?(?=\?)  |  ^\#  |  -(?=-)
    |  (?!(?<=[^\W_]).[^\W_])  (?!(?<=[ ]).[ ])  [-*_+^~]  # No effect starts or ends within a word, or between spaces.
    |  \((?=(?:[-ynix/!?+*]|\*[rgby]|on|off|flag|flagoff)\))  # Jira would show the (x) of f(x) as an icon.
    """,
    re.VERBOSE,
)
# A backslash does not escape these: itself, a cell's bar, an entity, the dot of `h1.`, and a smiley.
NEEDS_ENTITY = re.compile(r"\\(?![^\W_])|\||&(?=#?\w+;)|(?:(?<=^h[1-6])|(?<=^bq))\.|:(?=[()]|[PD]\b)|;(?=\))")


def to_wiki(document: Node) -> str:
    return "\n\n".join(filter(None, map(_block, _children(document))))


def _children(node: Node) -> list[Node]:
    return node.get("content") or []


def _block(node: Node, markers: str = "") -> str:
    """`markers` are those of the lists that hold it."""
    children, attrs = _children(node), node.get("attrs", {})
    match node["type"]:
        case "heading":
            return f"h{attrs['level']}. {_one_line(children)}"
        case "codeBlock":
            return _code("".join(child["text"] for child in children), attrs.get("language", "").lower())
        case "blockquote":
            return f"{{quote}}\n{to_wiki(node)}\n{{quote}}"
        case "rule":
            return "----"
        case "table":
            return "\n".join(_row(_children(row)) for row in children)
        case kind if kind in LIST_MARKERS:
            return "\n".join(_item(item, markers + LIST_MARKERS[kind]) for item in children)
    return _inlines(children)


def _item(item: Node, markers: str) -> str:
    """A blank line would end the list. Jira has no tasks, so a tick is text."""
    if item["type"] == "taskList":
        return _block(item, markers)
    if item["type"] == "taskItem":
        return rf"{markers} \[{'x' if item['attrs']['state'] == 'DONE' else ' '}\] {_inlines(_children(item))}"
    blocks = [_block(child, markers) for child in _children(item)]
    starts_with_list = _children(item)[0]["type"] in LIST_MARKERS
    return f"{markers} " + "\n" * starts_with_list + "\n".join(filter(None, blocks))


def _row(cells: Sequence[Node]) -> str:
    bar = "||" if cells[0]["type"] == "tableHeader" else "|"
    return bar + "".join((_one_line(_children(_children(cell)[0])) or " ") + bar for cell in cells)


def _one_line(nodes: Sequence[Node]) -> str:
    return _inlines(nodes).replace("\n", r" \\ ")


def _code(code: str, language: str) -> str:
    """Nothing escapes a macro's own name within it."""
    needs_code_macro = LANGUAGES.fullmatch(language) or "{noformat" in code
    if needs_code_macro and "{code" not in code:
        return f"{{code:{language if LANGUAGES.fullmatch(language) else 'none'}}}\n{code}\n{{code}}"
    broken_up = code.replace("{noformat", "{\N{ZERO WIDTH SPACE}noformat")
    return f"{{noformat}}\n{broken_up}\n{{noformat}}"


def _inlines(nodes: Sequence[Node], kinds: Sequence[str] = ("link", *DELIMITERS, "code")) -> str:
    """Each run of nodes that has the first of these kinds of mark gets it once, around the others."""
    if not kinds:
        return "".join(map(_inline, nodes))
    runs = [(mark, list(run)) for mark, run in groupby(nodes, lambda node: _mark(node, kinds[0]))]
    pieces = [_inlines(run, kinds[1:]) for _, run in runs]
    for index, (mark, run) in enumerate(runs):
        if mark and mark["type"] == "link":
            pieces[index] = _link(pieces[index], mark["attrs"]["href"], run)
        elif mark:
            before, after = pieces[index - 1][-1:] if index else "", "".join(pieces[index + 1 : index + 2])[:1]
            pieces[index] = _effect(pieces[index], mark["type"], is_in_word=before.isalnum() or after.isalnum())
    return "".join(pieces)


def _mark(node: Node, kind: str) -> Node | None:
    return next((mark for mark in node.get("marks", ()) if mark["type"] == kind), None)


def _effect(text: str, kind: str, is_in_word: bool) -> str:
    if kind == "code":
        opening, closing = ("{{{}", "{}}}") if is_in_word else ("{{", "}}")
    else:
        opening = closing = f"{{{DELIMITERS[kind]}}}" if is_in_word else DELIMITERS[kind]
    return re.sub(r"\S(.*\S)?", lambda words: opening + words[0] + closing, text)


def _link(label: str, target: str, run: Sequence[Node]) -> str:
    if not ADDRESS.match(target):  # Jira would take it for the name of a page, and show an error.
        return f"{label} ({_escape(target)})"
    address = re.sub(r"[\s\[\]|\\]", lambda found: quote(found[0]), target)
    is_bare = [node.get("text") for node in run] == [address]
    return f"[{address}]" if is_bare else f"[{label}|{address}]"


def _inline(node: Node) -> str:
    match node["type"]:
        case "hardBreak":
            return "\n"
        case "mention":
            return "[~{}]".format(re.sub(r"[\[\]|\n]", "", node["attrs"]["id"]))
    return _escape(node["text"])


def _escape(text: str) -> str:
    with_entities = NEEDS_ENTITY.sub(lambda found: f"&#{ord(found[0])};", text)
    return SYNTAX.sub(r"\\\g<0>", with_entities)
