"""Keeps a raw API call inside one repository. Pure."""

import re
from urllib.parse import quote, unquote

from lorenz.sdk import ToolError


def confine(root: str, target: str) -> tuple[str, list[str]]:
    """The path to send, with its query, and its segments below `root`, which is the repository's path in the API.

    The path is rebuilt from decoded segments, so that what was checked is what the service gets.
    """
    path, _, query = target.strip().partition("?")
    segments = [unquote(part) for part in path.removeprefix("/").removesuffix("/").split("/")]
    start = [unquote(part).lower() for part in root.split("/")]
    if [segment.lower() for segment in segments[: len(start)]] != start:
        raise ToolError(f"'path' must be /{root} or below it")
    below = segments[len(start) :]
    if "#" in target or re.search(r"[\x00-\x1f\x7f]", target.strip()) or not all(map(_is_name, below)):
        raise ToolError("'path' must not hold '.', '..' or empty segments, '#', backslashes or control characters")
    rebuilt = "/".join([root, *(quote(segment, safe=":@,") for segment in below)])
    return rebuilt + (f"?{query}" if query else ""), below


def _is_name(segment: str) -> bool:
    """Whether a segment is a plain name.

    An encoded slash is fine, as in `area%2Fui`, but no decoding, however often repeated, may give `..`.
    """
    while (decoded := unquote(segment)) != segment:
        segment = decoded
    parts = (part.partition(";")[0].strip() for part in segment.split("/"))
    return not re.search(r"[\\\x00-\x1f\x7f]", segment) and not any(part in ("", ".", "..") for part in parts)
