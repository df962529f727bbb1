"""Slash commands, the message command, and the workpad's menu."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from lorenz.remote.http import segment
from lorenz.remote.limiter import tool_call
from lorenz.sdk import ToolError, TrackerError
from lorenz.tracker.chat.client import ChatClient
from lorenz.tracker.chat.posts import Key
from lorenz.tracker.chat.rules import CANCELLED, DONE, Rules
from lorenz.tracker.chat.source import typed
from lorenz.tracker.discord.api import DiscordApi
from lorenz.tracker.discord.messages import Channel, Id, User
from lorenz.tracker.discord.workpad import STATUS_ID, offered

TRACK = "Track with Lorenz"
SLASH_COMMANDS = {
    "status": "Set this issue's status",
    "start": "Mark this issue as being worked on",
    "reopen": "Reopen this issue",
    "done": "Mark this issue as done",
    "cancel": "Cancel this issue, and stop its agent",
}
DEFER = {"type": 5, "data": {"flags": 64}}  # "Thinking", shown only to the person who asked.
DEFER_SECONDS = 2.5


class Member(Struct):
    user: User


class Option(Struct):
    value: Any = None


class Data(Struct):
    name: str = ""
    options: list[Option] = []
    target_id: Id | None = None
    custom_id: str = ""
    values: list[str] = []


class Interaction(Struct):
    id: Id
    application_id: Id
    token: str
    channel_id: Id
    data: Data
    guild_id: str | None = None
    member: Member | None = None
    channel: Channel | None = None


def commands(rules: Rules) -> list[dict[str, Any]]:
    choices = [{"name": state, "value": state} for state in offered(rules.states)]
    state = {"type": 3, "name": "state", "description": "The new status", "required": True, "choices": choices}
    slash = [
        {"type": 1, "name": name, "description": purpose} | ({"options": [state]} if name == "status" else {})
        for name, purpose in SLASH_COMMANDS.items()
    ]
    return [*slash, {"type": 3, "name": TRACK}]


def wanted_state(data: Data, rules: Rules) -> str:
    if data.custom_id:
        return next(iter(data.values), unquote(data.custom_id.removeprefix(f"{STATUS_ID}:")))
    terminal = rules.settings.terminal_states
    done = rules.resolve(DONE) or next(iter(terminal), DONE)
    other = next((state for state in terminal if state != done), CANCELLED)
    cancelled = rules.resolve(CANCELLED) or rules.resolve("Canceled") or other
    fixed = {"start": rules.working, "reopen": rules.first_active, "done": done, "cancel": cancelled}
    return fixed.get(data.name) or next((str(option.value) for option in data.options), "")


class Interactions:
    """Registers Lorenz's commands, and carries out what people ask with them."""

    def __init__(self, client: ChatClient, api: DiscordApi, track: Callable[[Key], bool]) -> None:
        self._client, self._api, self._track = client, api, track

    def register_commands(self) -> None:
        """One at a time, since replacing the list would remove the application's other commands."""
        path = f"/applications/{self._api.application().id}/guilds/{self._api.guild}/commands"
        existing = self._api.get(path, list[dict[str, Any]])
        for command in commands(self._client.rules):
            if not any(_holds(found, command) for found in existing):
                self._api.call("POST", path, json=command)

    @tool_call()
    def answer(self, payload: Any) -> None:
        asked = typed(payload, Interaction, "an interaction")
        is_ours = asked.data.name in (*SLASH_COMMANDS, TRACK) or asked.data.custom_id.startswith(STATUS_ID)
        if not is_ours or asked.guild_id != self._api.guild:
            return
        # Discord takes one callback for each, so a replayed interaction ends here.
        token, callback = segment(asked.token), f"/interactions/{asked.id}/{{token}}/callback"
        self._api.answer("POST", callback, token, json=DEFER, retries=0, timeout=DEFER_SECONDS)
        try:
            title, text = self._apply(asked)
        except (TrackerError, ToolError) as error:
            title, text = "Lorenz could not apply that action", str(error)[:1000]
        body = {"embeds": [{"title": title, "description": text}], "allowed_mentions": {"parse": []}}
        self._api.answer("PATCH", f"/webhooks/{asked.application_id}/{{token}}/messages/@original", token, json=body)

    def _apply(self, asked: Interaction) -> tuple[str, str]:
        if not asked.member or asked.member.user.bot or not self._client.rules.allows(asked.member.user.id):
            raise ToolError("You are not in this Lorenz's tracker.users.")
        if asked.data.name == TRACK:
            key = self._client.key(f"{asked.channel_id}:{asked.data.target_id}")
            return "Tracked with Lorenz" if self._track(key) else "Already tracked", self._client.url(key) or ""
        parent = (asked.channel or self._api.channel(asked.channel_id)).parent_id
        if not parent or parent not in self._client.channels:
            raise ToolError("Use this in an issue's thread.")
        state = self._client.set_status(Key(parent, asked.channel_id), wanted_state(asked.data, self._client.rules))
        return "Status updated", f"This issue is now {state}."


def _holds(found: Any, wanted: Any) -> bool:
    """Equal, but for the fields that Discord adds."""
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(_holds(found.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(found, list) and len(found) == len(wanted) and all(map(_holds, found, wanted))
    return bool(found == wanted)
