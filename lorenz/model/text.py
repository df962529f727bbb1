"""Joining texts, and fitting one into a place that has a limit."""

GAP = " … "


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def both_ends(text: str, width: int) -> str:
    """An error starts with what failed, and ends with what the program printed last, which says why."""
    if len(text) <= width:
        return text
    start = width // 4
    return f"{text[:start]}{GAP}{text[start + len(GAP) - width :]}"
