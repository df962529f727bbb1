"""The options that both providers have, and their packs' one rule."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from lorenz.model.json_values import Json
from lorenz.sdk import OptionError, ToolPack, TrackerSettings
from lorenz.tracker.options import Options

KEYS = ("bot_user_id", "channels", "users", "emoji_states", "marker_emoji", "scan_lookback_days")
ID_KEYS = ("guild_id", "bot_user_id", "channels", "users")


class ChatOptions(Options):
    def __init__(self, name: str, settings: TrackerSettings, environ: Mapping[str, str]) -> None:
        ids = {key: _quoted(value) for key, value in settings.options.items() if key in ID_KEYS}
        super().__init__(settings.options | ids, environ)
        self._name, self._settings = name, settings

    def needed(self, key: str, value: str | None, variable: str) -> str:
        if not value:
            self.fail(key, f"tracker.{key} (or {variable}) is required for the {self._name} tracker")
        return value or ""

    def common(self, marker: str, emoji_states: dict[str, str], clean: Callable[[str], str]) -> Json:
        """`clean` turns an emoji as people type it into the name that the service uses."""
        name, settings = self._name, self._settings
        self.needed("api_key", settings.api_key, f"{name.upper()}_BOT_TOKEN")
        self.url("endpoint", settings.endpoint)
        if settings.assignee:
            fix = "use tracker.users to say whose mentions count"
            self.fail("assignee", f"tracker.assignee is not supported by the {name} tracker; {fix}")
        channels = list(dict.fromkeys(filter(None, self._resolved("channels"))))
        self.require("channels", channels, f" for the {name} tracker")
        marker = clean(self.text("marker_emoji") or marker)
        chosen = {clean(emoji): state for emoji, state in self._emoji_states().items()}
        emoji_states = {emoji: state for emoji, state in emoji_states.items() if emoji not in chosen} | chosen
        if marker in emoji_states:
            self.fail("marker_emoji", f"tracker.marker_emoji '{marker}' must not also map to a workflow state")
        return {
            "bot_user_id": self.needed("bot_user_id", self.text("bot_user_id"), f"{name.upper()}_BOT_USER_ID"),
            "channels": channels,
            "users": self._users(),
            "marker_emoji": marker,
            "emoji_states": emoji_states,
            "scan_lookback_days": self.number("scan_lookback_days", 0),
            "reply_lookback_days": self.number("reply_lookback_days", 2),
            "reconcile_interval_ms": self.number("reconcile_interval_ms", 900_000),
        }

    def check_ids(self, options: Mapping[str, Any], key: str, pattern: str, kind: str) -> None:
        value = options[key]
        places = {f"{key}[{index}]": item for index, item in enumerate(value)} if isinstance(value, list) else {}
        for place, item in (places or {key: value}).items():
            if item and not re.fullmatch(pattern, item):
                self.fail(key, f"tracker.{place} must be {kind}")

    def _users(self) -> list[str] | None:
        """None admits everyone, so a list that resolves to nobody must never become None."""
        users = self._resolved("users")
        if self.given.get("users") == []:
            self.fail("users", "tracker.users is empty; name who is allowed, or remove the key to allow everyone")
        if "" in users and (self._name == "discord" or not any(users)):
            fix = "set its variable or remove it (with no list at all, everyone is allowed)"
            self.fail("users", f"tracker.users[{users.index('')}] resolved to an empty value; {fix}")
        return list(filter(None, users)) if users else None

    def _resolved(self, key: str) -> list[str]:
        self.texts(key)  # For its complaint: it drops the blanks that matter here.
        given = self.given.get(key)
        return (
            [self.resolved(item.strip()) for item in given if isinstance(item, str)] if isinstance(given, list) else []
        )

    def _emoji_states(self) -> dict[str, str]:
        given = self.given.get("emoji_states", {})
        if isinstance(given, dict) and all(isinstance(state, str) and state.strip() for state in given.values()):
            return {str(emoji): state.strip() for emoji, state in given.items()}
        self.fail("emoji_states", "tracker.emoji_states must be a mapping of emoji to state names")
        return {}


class ChatPack(ToolPack):
    name: str
    option_keys = ("scope",)

    def configure(self, options: Json, tracker: TrackerSettings, environ: Mapping[str, str]) -> Json:
        if tracker.provider != self.name:
            raise OptionError("", f"tools.{self.name} works only with the {self.name} tracker; remove it")
        given = Options(options, environ, f"tools.{self.name}")
        return given.finish({"scope": given.scope()})


def _quoted(value: object) -> object:
    """YAML reads a Discord id without quotes as a number, and loses none of its digits."""
    if isinstance(value, list):
        return list(map(_quoted, value))
    return str(value) if type(value) is int else value
