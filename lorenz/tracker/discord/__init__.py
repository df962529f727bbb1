"""Discord: a mention of the bot makes a message an issue."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from lorenz.model.json_values import Json
from lorenz.sdk import Tool, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.chat.options import ChatOptions, ChatPack
from lorenz.tracker.discord.starter import STARTER
from lorenz.tracker.tools import in_scope
from lorenz.workflow import provider_keys
from lorenz.workflow.provider_keys import BuiltIn

EMOJI_STATES = {"👀": "In Progress", "✅": "Done", "❌": "Cancelled"}


class DiscordProvider(TrackerProvider, BuiltIn):
    schema = provider_keys.DISCORD
    default_endpoint = "https://discord.com/api/v10"
    starter = STARTER

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        given = ChatOptions("discord", self.schema, settings)
        options = given.common(EMOJI_STATES, lambda emoji: re.sub(r"<a?:(\w+:\d+)>", r"\1", emoji.strip()))
        options["guild_id"] = settings.options["guild_id"]
        given.require("guild_id", options["guild_id"])
        for key in ("guild_id", "bot_user_id", "channels", "users"):
            given.check_ids(options, key, "[0-9]{17,20}", "a 17-20 digit Discord id")
        given.faults.raise_any()
        return options

    def board_url(self, settings: TrackerSettings) -> str | None:
        return f"https://discord.com/channels/{settings.options['guild_id']}/{settings.options['channels'][0]}"

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.discord.client import DiscordClient

        return DiscordClient(settings)


class DiscordPack(ChatPack):
    name = "discord"
    skills = (Path(__file__).parent / "lorenz-discord",)

    def tools(self, options: Json, tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        from lorenz.tracker.discord.tools import DiscordTools

        return in_scope(DiscordTools(client).tools(), options, client)


provider, pack = DiscordProvider(), DiscordPack()
