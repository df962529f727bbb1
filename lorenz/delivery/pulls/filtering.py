"""What of a pull request reaches the Coordinator. It is the forge's text, so it is filtered, redacted and bounded."""

import hashlib
from collections.abc import Collection, Iterator

import msgspec
from msgspec.structs import replace

from lorenz.model.forge import ForgeCheck, PullRequest, ReviewComment
from lorenz.remote.signature import is_signed, user_name
from lorenz.workflow.redaction import Redactor

MAX_COMMENT = 8000  # Characters.
MAX_COMMENTS = 40_000  # Characters in one reading. The others come with the next.
MAX_NAME, MAX_LINE = 200, 500


def digest_of(pull: PullRequest) -> str:
    checks = sorted((check.name, check.state) for check in pull.checks)
    reviews = sorted((review.author, review.verdict, review.commit or "") for review in pull.reviews)
    facts = msgspec.json.encode([pull.state, pull.head, pull.base, pull.is_draft, checks, reviews])
    return hashlib.sha256(facts).hexdigest()[:16]


def cleaned(pull: PullRequest, handled: Collection[str], bots: Collection[str], redactor: Redactor) -> PullRequest:
    def line(text: str, limit: int = MAX_LINE) -> str:
        return " ".join(redactor.text(text[: limit * 10]).split())[:limit]

    def check(it: ForgeCheck) -> ForgeCheck:
        return replace(it, name=line(it.name, MAX_NAME), summary=line(it.summary), url=it.url and line(it.url))

    def comments() -> Iterator[ReviewComment]:
        room = MAX_COMMENTS
        for each in (each for each in pull.comments if each.id not in handled and may_steer(each, bots)):
            text = redactor.code(each.text)
            if len(text) > MAX_COMMENT:
                text = f"{text[:MAX_COMMENT]}\n[{len(text) - MAX_COMMENT} more characters are left out]"
            author = user_name(line(each.author, MAX_NAME))
            standing = "bot" if _is_listed(each, bots) else each.standing
            yield replace(each, text=text, author=author, standing=standing, path=each.path and line(each.path))
            if (room := room - len(text) - MAX_LINE) <= 0:
                return

    checks = tuple(map(check, pull.checks))
    reviews = tuple(review for review in pull.reviews if review.author.lower() not in bots)
    return replace(pull, checks=checks, reviews=reviews, comments=tuple(comments()), blocked_by=line(pull.blocked_by))


def may_steer(comment: ReviewComment, bots: Collection[str]) -> bool:
    """Of a listed bot only the remarks on lines count. Its other comments are summaries and reports."""
    has_a_say = comment.path is not None if _is_listed(comment, bots) else comment.standing == "writer"
    asks_nothing = comment.is_settled or not comment.text.strip()
    return has_a_say and not asks_nothing and not is_signed(comment.text)


def _is_listed(comment: ReviewComment, bots: Collection[str]) -> bool:
    """`name[bot]` names an app, and never a person who has taken that name."""
    name = comment.author.lower().removesuffix("[bot]")
    return name in bots or (comment.standing == "bot" and f"{name}[bot]" in bots)
