"""Slack's markup as Markdown. Pure."""

import re

_CODE = re.compile(r"(```.+?```|`[^`\n]+`)", re.S)
_LINK = re.compile(r"<(?P<target>(?:https?://|mailto:)[^\s<>|]+)(?:\|(?P<label>[^<>]+))?>")
# Bold and struck text, whose signs Markdown doubles. An address may have those signs too.
_ADDRESS_OR_EMPHASIS = re.compile(r"<[^\s<>]+>|(?<![\w*~/])(?P<sign>[*~])(?! )[^*~\n]+(?<! )(?P=sign)(?![\w*~])")


def to_markdown(text: str) -> str:
    """What a person typed, as Markdown."""
    parts = _CODE.split(text)
    parts[::2] = (_ADDRESS_OR_EMPHASIS.sub(_doubled, prose) for prose in parts[::2])
    parts[1::2] = map(_fenced, parts[1::2])
    return with_links("".join(parts)).strip()


def with_links(text: str) -> str:
    """Slack wraps every address, even one in code."""
    parts = _CODE.split(text)
    parts[::2] = (_LINK.sub(_markdown_link, prose) for prose in parts[::2])
    parts[1::2] = (_LINK.sub(lambda link: link["label"] or link["target"], code) for code in parts[1::2])
    return "".join(parts)


def _doubled(found: re.Match[str]) -> str:
    sign = found["sign"] or ""
    return f"{sign}{found[0]}{sign}"


def _fenced(code: str) -> str:
    """Slack's blocks start and end anywhere in a line, and name no language."""
    return "\n```\n{}\n```\n".format(code[3:-3].strip("\n")) if code.startswith("```") else code


def _markdown_link(link: re.Match[str]) -> str:
    return f"[{link['label']}](<{link['target']}>)" if link["label"] else link[0]
