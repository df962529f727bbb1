"""The options that both providers have, and their tool packs' options."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from lorenz.model.json_values import Json
from lorenz.sdk import OptionError, ToolPack, TrackerSettings
from lorenz.tracker.pack_scope import only_scope
from lorenz.workflow import provider_keys
from lorenz.workflow.keys import Table
from lorenz.workflow.option_faults import OptionFaults
from lorenz.workflow.provider_keys import BuiltIn, variable_of
from lorenz.workflow.values import unique_texts

# Discord has no keys for these, and uses Slack's defaults.
_SLACK_TIMING = {
    name: key.default
    for name, key in provider_keys.SLACK.leaves()
    if name in ("reply_lookback_days", "reconcile_interval_ms")
}


class ChatOptions:
    """Checks a chat tracker's options. `name` is the provider's."""

    def __init__(self, name: str, schema: Table, settings: TrackerSettings) -> None:
        self._name, self._schema, self._settings = name, schema, settings
        self.faults = OptionFaults("tracker")

    def require(self, key: str, value: str | None) -> None:
        if not value:
            variable = variable_of(self._schema, key)
            self.faults.add(key, f"tracker.{key} (or {variable}) is required for the {self._name} tracker")

    def common(self, emoji_states: dict[str, str], clean: Callable[[str], str]) -> Json:
        """`clean` turns an emoji as people type it into the name that the service uses."""
        name, settings, faults = self._name, self._settings, self.faults
        options = _SLACK_TIMING | settings.options
        self.require("api_key", settings.api_key)
        self.require("bot_user_id", options["bot_user_id"])
        faults.check_url("endpoint", settings.endpoint)
        if settings.assignee:
            fix = "use tracker.users to say whose mentions count"
            faults.add("assignee", f"tracker.assignee is not supported by the {name} tracker; {fix}")
        channels = unique_texts(options["channels"])
        faults.require("channels", channels, f" for the {name} tracker")
        marker = clean(options["marker_emoji"])
        chosen = {clean(emoji): (state or "").strip() for emoji, state in options["emoji_states"].items()}
        if "" in chosen.values():
            faults.add("emoji_states", "tracker.emoji_states must be a mapping of emoji to state names")
        emoji_states = {emoji: state for emoji, state in emoji_states.items() if emoji not in chosen} | chosen
        if marker in emoji_states:
            faults.add("marker_emoji", f"tracker.marker_emoji '{marker}' must not also map to a workflow state")
        as_given = {key: options[key] for key in ("bot_user_id", "scan_lookback_days", *_SLACK_TIMING)}
        return as_given | {
            "channels": channels,
            "users": self._users(options["users"]),
            "marker_emoji": marker,
            "emoji_states": emoji_states,
        }

    def check_ids(self, options: Mapping[str, Any], key: str, pattern: str, kind: str) -> None:
        value = options[key]
        items = {f"{key}[{index}]": item for index, item in enumerate(value)} if isinstance(value, list) else {}
        for name, item in (items or {key: value}).items():
            if item and not re.fullmatch(pattern, item):
                self.faults.add(key, f"tracker.{name} must be {kind}")

    def _users(self, users: list[str] | None) -> list[str] | None:
        """None admits everyone, so a list that resolves to nobody must never become None."""
        if users is None:
            return None
        allows_blanks = self._name != "discord" and any(users)
        if not users:
            fix = "name who is allowed, or remove the key to allow everyone"
            self.faults.add("users", f"tracker.users is empty; {fix}")
        elif "" in users and not allows_blanks:
            fix = "set its variable or remove it (with no list at all, everyone is allowed)"
            self.faults.add("users", f"tracker.users[{users.index('')}] resolved to an empty value; {fix}")
        return list(filter(None, users))


class ChatPack(ToolPack, BuiltIn):
    name: str
    schema = provider_keys.PACK

    def configure(self, options: Json, tracker: TrackerSettings, environ: Mapping[str, str]) -> Json:
        if tracker.provider != self.name:
            raise OptionError("", f"tools.{self.name} works only with the {self.name} tracker; remove it")
        return only_scope(self.name, options)
