"""The workflow's settings that decide what a thread means: whose messages count, and the names of states. Pure."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from lorenz.model.issue import state_key
from lorenz.sdk import TrackerSettings
from lorenz.tracker.chat.posts import Post
from lorenz.tracker.issues import state_type_by_name

TODO, IN_PROGRESS, REVIEW, DONE, CANCELLED = "Todo", "In Progress", "Review", "Done", "Cancelled"


@dataclass(frozen=True)
class Rules:
    dialect: Literal["slack", "discord"]
    settings: TrackerSettings

    @property
    def marker(self) -> str:
        return str(self.settings.options["marker_emoji"])

    @property
    def emoji_states(self) -> dict[str, str]:
        return dict(self.settings.options["emoji_states"])

    @property
    def states(self) -> list[str]:
        usual = (TODO, IN_PROGRESS, DONE, CANCELLED) if self.dialect == "slack" else ()
        names: dict[str, str] = {}
        # Review is known also to a workflow that does not use it, or dropping `delivery` would rerun all that waits.
        review = self.settings.review_state or REVIEW
        for name in (*self.settings.active_states, review, *self.settings.terminal_states, *usual):
            names.setdefault(state_key(name), name)
        return list(names.values())

    @property
    def first_active(self) -> str:
        return next(iter(self.settings.active_states), TODO)

    @property
    def working(self) -> str:
        return self.resolve(IN_PROGRESS) or next(iter(self.settings.active_states[1:]), self.first_active)

    def allows(self, user: str) -> bool:
        users = self.settings.options["users"]
        return bool(user) and (users is None or user in users)

    def listens_to(self, post: Post) -> bool:
        """Whether a post's author counts.

        A post that a program sent counts only if `users` lists its author, who could be another bot.
        """
        may_be_bot = post.is_from_app and self.settings.options["users"] is None
        return post.source == "person" and not may_be_bot and self.allows(post.author)

    def resolve(self, name: object) -> str | None:
        key = state_key(name) if isinstance(name, str) else None
        return next((state for state in self.states if state_key(state) == key), None)

    def is_review(self, state: str) -> bool:
        """Whether `lorenz_submit` leaves issues in this state."""
        return state_key(state) == state_key(self.settings.review_state or "")

    def is_finished(self, state: str) -> bool:
        return self.settings.is_terminal(state) or state_type_by_name(state) in ("completed", "canceled")

    def shown_by(self, reactions: Collection[str]) -> str | None:
        """The furthest state that these reactions stand for."""
        named: Iterable[str] = (state for emoji, state in self.emoji_states.items() if emoji in reactions)
        states = (self.resolve(name) or (name if self.dialect == "slack" else None) for name in named)
        return max(filter(None, states), key=self._progress, default=None)

    def emoji_for(self, state: str) -> list[str]:
        """The emoji for a state, with the workflow's own choice first."""
        return [emoji for emoji, name in reversed(self.emoji_states.items()) if state_key(name) == state_key(state)]

    def _progress(self, state: str) -> int:
        kind = state_type_by_name(state)
        if self.is_finished(state):
            return 3 if kind == "canceled" else 2
        return int(kind == "started" or self.settings.is_active(state))
