"""A message as an agent reads it: what was typed, its files, and then what it carries from elsewhere. Pure."""

from collections.abc import Iterable

from lorenz.tracker.chat.posts import File, Post, Quote

MAX_QUOTED = 8000  # Characters of one message's quotes in a prompt.
LEFT_OUT = "\n(the rest of the quoted text is only in the thread)"


def in_prompt(typed: str, post: Post) -> str:
    """A post as a prompt shows it. That must be the same at every read, so it has no signed address."""
    quotes = quoted(post, with_signed=False)
    if len(quotes) > MAX_QUOTED:
        quotes = quotes[:MAX_QUOTED] + LEFT_OUT
    return lines(typed, *_attached(post.files, with_signed=False), quotes)


def in_full(typed: str, post: Post) -> str:
    return lines(typed, *_attached(post.files, with_signed=True), quoted(post))


def quoted(post: Post, with_signed: bool = True) -> str:
    """Every line is marked, so none can pass for a command or for another person's reply."""

    def marked(quote: Quote) -> str:
        body = lines(quote.text, *_attached(quote.files, with_signed))
        heading = " ".join(quote.origin.split())
        return lines(f"(quoted: {heading})", *(f"> {line}".rstrip() for line in body.splitlines()))

    return "\n\n".join(map(marked, post.quotes))


def file_label(file: File, with_signed: bool = True) -> str:
    link = file.link or (file.url if file.is_signed and with_signed else None)
    return " ".join(f"{file.name} {link or ''}".split())


def lines(*parts: str | None) -> str:
    """The lines that are not empty."""
    return "\n".join(filter(None, parts))


def _attached(files: Iterable[File], with_signed: bool) -> list[str]:
    return [f"[attached: {file_label(file, with_signed)}]" for file in files]
