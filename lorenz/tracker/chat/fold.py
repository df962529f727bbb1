"""The fold: from a thread's messages to an issue's request, state and steering. Pure.

Nothing is stored anywhere else, so any process that reads the thread comes to the same result.
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from lorenz.tracker.chat.posts import NOTICE, PART, STATUS, TRACKING, WORKPAD, Entry, Post, Thread, order
from lorenz.tracker.chat.rules import CANCELLED, DONE, IN_PROGRESS, TODO, Rules
from lorenz.tracker.chat.text import CONTINUED, first_line, status_named

COMMANDS = {
    **dict.fromkeys(("done", "complete", "completed", "finished"), DONE),
    **dict.fromkeys(("cancel", "cancelled", "canceled", "stop"), CANCELLED),
    **dict.fromkeys(("start", "started", "wip", "in progress"), IN_PROGRESS),
    **dict.fromkeys(("todo", "backlog"), TODO),
}
REOPEN = ("reopen", "rework", "retry")
STEERS = ("remark", "mention", "verdict", "rework")


class Meaning(NamedTuple):
    kind: Literal["nothing", "status", "command", "mistyped", "verdict", "rework", "mention", "remark"]
    state: str | None = None


class Transition(Struct, frozen=True):
    id: str
    state: str
    actor: str | None


class Reading(Struct, frozen=True, kw_only=True):
    root: Post
    request: Post  # The root, or the reply that asked.
    replies: tuple[Post, ...]
    first_texts: dict[str, str]  # Of the replies that were edited since this process first saw them.
    state: str
    transitions: tuple[Transition, ...]
    steering: tuple[Post, ...]
    additions: tuple[Post, ...]  # What was asked beyond the request, since the issue was last out of the active states.
    mistyped: tuple[Post, ...]  # Commands that meant nothing, and have had no answer.
    rewritten: tuple[Post, ...]  # Commands that an edit changed, likewise.

    @property
    def cursor(self) -> str:
        """The issue's comment cursor. It moves with each reply that steers."""
        if self.steering:
            return self.steering[-1].id
        return "0" if self.request is self.root else self.request.id

    def latest(self, record: str) -> Post | None:
        return next((post for post in reversed(self.replies) if post.record == record), None)

    @property
    def workpad(self) -> Post | None:
        return self.latest(WORKPAD)


def meaning(post: Post, rules: Rules) -> Meaning:
    """What a reply means, whether or not its author is allowed."""
    if post.source == "lorenz":
        name = post.payload.get("state") if post.record == STATUS else status_named(post.text)
        state = rules.resolve(name)
        return Meaning("status", state) if state else Meaning("nothing")
    line = first_line(post.words).lower()
    if post.source != "person" or re.match(r"!aside\b", line):
        return Meaning("nothing")
    if re.match(r"!(approve|deny|land)\b", line):
        return Meaning("verdict")
    is_bare_rework = post.words.strip().lower().rstrip(".!? ") == "!rework" and not post.extras
    if re.match(r"!rework\b", line) and not is_bare_rework:
        return Meaning("rework", _reopened_by(post, rules))
    if rules.dialect == "slack" and post.addresses_bot and re.match(r"![a-z]", line):
        state = _commanded(line[1:], rules)
        return Meaning("command", state) if state else Meaning("mistyped")
    return Meaning("mention" if post.mentions_bot else "remark")


def fold(thread: Thread, rules: Rules) -> Reading | None:
    """None if the thread is no issue."""
    root, entries = thread.root, thread.replies()
    replies = tuple(entry.latest for entry in entries)
    request = root and _request(root, replies, rules)
    if not root or not request:
        return None
    # A reply keeps the meaning that it was first seen with: an edit must not rewrite what already happened.
    meant = [
        (entry, meaning(entry.first, rules))
        for entry in entries
        if entry.latest.source == "lorenz" or order(entry.latest.id) > order(request.id)
    ]
    start = _start(root, request, rules)
    transitions = _transitions(start, _counted(root, meant, rules), rules)
    allowed = [(e.latest, then, meaning(e.latest, rules)) for e, then in meant if rules.listens_to(e.latest)]
    answered = [post.payload.get("about") for post in replies if post.record == NOTICE]
    unanswered = [(post, then, now) for post, then, now in allowed if post.id not in answered]
    rested = next((step.id for step in reversed(transitions) if not rules.settings.is_active(step.state)), "0")
    return Reading(
        root=root,
        request=request,
        replies=replies,
        first_texts={e.first.id: e.first.text for e in entries if e.first.text != e.latest.text},
        state=transitions[-1].state if transitions else start,
        transitions=tuple(transitions),
        steering=tuple(
            post
            for post, then, now in allowed
            if then.kind in STEERS and now.kind in STEERS and (post.words or post.extras)
        ),
        additions=tuple(post for post, _, now in allowed if order(post.id) > order(rested) and _adds(post, now)),
        mistyped=tuple(post for post, then, now in unanswered if then.kind == now.kind == "mistyped"),
        rewritten=tuple(post for post, then, now in unanswered if then.state != now.state),
    )


def is_marked(root: Post, rules: Rules) -> bool:
    """Whether the bot has marked it as an issue.

    That holds even if `users` no longer lists its author. Old Slack threads have a state's reaction and no marker.
    """
    shows_a_state = rules.dialect == "slack" and bool(rules.shown_by(root.own_reactions))
    return rules.marker in root.own_reactions or shows_a_state


def part_text(replies: Sequence[Post], rules: Rules) -> str | None:
    """What Lorenz wrote in a thread of its own before the first status. None: there is no status yet."""
    own = [post for post in replies if post.source == "lorenz"]
    end = next((index for index, post in enumerate(own) if meaning(post, rules).kind == "status"), None)
    return None if end is None else "\n".join(post.text for post in own[:end])


def discussion(reading: Reading, rules: Rules) -> list[Post]:
    """The replies, without the issue's own text and Lorenz's records.

    A comment that took several messages is joined.
    """
    posts: list[Post] = []
    last_own = None  # An index of `posts`. People may write between the messages of one comment.
    in_part_text = reading.root.record == PART
    for post in reading.replies:
        if post.source != "lorenz":
            if post.id != reading.request.id:
                posts.append(post)
        elif post.record == STATUS or meaning(post, rules).kind == "status":
            in_part_text = False
        elif in_part_text or post.record == TRACKING:
            continue
        elif last_own is not None and post.text.startswith(CONTINUED):
            joined = f"{posts[last_own].words}\n{post.text.removeprefix(CONTINUED)}"
            posts[last_own] = replace(posts[last_own], words=joined)
        else:
            last_own = len(posts)
            posts.append(post)
    return posts


def _reopened_by(rework: Post, rules: Rules) -> str | None:
    """The state that it leads to from any but the review state, as other replies to the bot would."""
    if rules.dialect == "discord":
        return rules.working if rework.mentions_bot else None
    return rules.first_active if rework.addresses_bot else None


def _adds(post: Post, said: Meaning) -> bool:
    if said.kind == "command":
        return "\n" in post.words.strip() or bool(post.extras)
    return said.kind in ("remark", "mention", "rework") and bool(post.words or post.extras)


def _commanded(line: str, rules: Rules) -> str | None:
    word = line.rstrip(".!? ")
    if named := re.fullmatch(r"status[:\s](.+)", line):
        return rules.resolve(named[1]) or rules.resolve(named[1].rstrip(".!? "))
    return rules.first_active if word in REOPEN else rules.resolve(COMMANDS.get(word))


def _request(root: Post, replies: Sequence[Post], rules: Rules) -> Post | None:
    def asks(post: Post) -> bool:
        return post.source == "person" and post.mentions_bot

    if root.record == PART:  # Its status is posted last, so that no agent starts on half of the text.
        return None if part_text(replies, rules) is None else root
    marked = is_marked(root, rules)
    if rules.dialect == "discord":
        return root if marked or (asks(root) and rules.listens_to(root)) else None
    if record := next((post for post in replies if post.record == TRACKING), None):
        wanted = record.payload.get("request_ts") if record.payload.get("origin") == "reply" else root.id
        return next((post for post in (root, *replies) if post.id == wanted and asks(post)), None)
    if asks(root) and (marked or rules.listens_to(root)):
        return root
    # An outsider's reply counts only if a record names it: the marker may be from a request that was since withdrawn.
    return next((post for post in replies if rules.listens_to(post) and meaning(post, rules).kind == "mention"), None)


def _start(root: Post, request: Post, rules: Rules) -> str:
    shown = rules.shown_by(root.own_reactions)
    if rules.dialect == "discord":
        return shown or rules.first_active
    todo = rules.resolve(TODO) or TODO
    if request is not root:
        return todo
    return rules.first_active if rules.marker in root.own_reactions else shown or todo


def _counted(root: Post, meant: Sequence[tuple[Entry, Meaning]], rules: Rules) -> list[tuple[Post, Meaning]]:
    """The replies that may move the issue.

    An outsider's command counts only where the bot's reaction shows that it ended the issue, when its author was
    still allowed. Otherwise taking someone off the list would restart all that they had closed.
    """

    def is_trusted(post: Post) -> bool:
        return post.source == "lorenz" or rules.listens_to(post)

    shown = rules.shown_by(root.own_reactions)
    explained = any(is_trusted(entry.latest) and said.state == shown for entry, said in meant)
    honoured = Meaning("command", shown) if shown and rules.is_finished(shown) and not explained else None
    return [(entry.latest, said) for entry, said in meant if is_trusted(entry.latest) or said == honoured]


def _transitions(state: str, counted: Sequence[tuple[Post, Meaning]], rules: Rules) -> list[Transition]:
    # On Slack, mentions ahead of the first explicit status are the conversation that led to it.
    first_explicit = next((index for index, (_, said) in enumerate(counted) if said.state), 0)
    transitions = []
    for index, (post, said) in enumerate(counted):
        target = said.state
        if said.kind == "rework" and rules.is_review(state):
            target = None  # Lorenz moves the issue itself, once it has taken the text.
        elif said.kind == "mention" and rules.dialect == "discord":
            target = rules.working
        elif said.kind == "mention" and index >= first_explicit and rules.is_finished(state):
            target = rules.first_active
        if target:
            actor = post.payload.get("actor") if post.source == "lorenz" else post.author
            transitions.append(Transition(post.id, target, actor if isinstance(actor, str) else None))
            state = target
    return transitions
