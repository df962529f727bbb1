"""Discord: a mention of the bot makes a message an issue."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from lorenz.model.json_values import Json
from lorenz.sdk import Tool, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.chat.options import ID_KEYS, KEYS, ChatOptions, ChatPack
from lorenz.tracker.discord.starter import STARTER
from lorenz.tracker.tools import in_scope

EMOJI_STATES = {"👀": "In Progress", "✅": "Done", "❌": "Cancelled"}


class DiscordProvider(TrackerProvider):
    option_keys = (*KEYS, "guild_id")
    fallback_env = {
        "api_key": "DISCORD_BOT_TOKEN",
        "guild_id": "DISCORD_GUILD_ID",
        "bot_user_id": "DISCORD_BOT_USER_ID",
    }
    default_endpoint = "https://discord.com/api/v10"
    starter = STARTER

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        given = ChatOptions("discord", settings, environ)
        options = given.common("🤖", EMOJI_STATES, lambda emoji: re.sub(r"<a?:(\w+:\d+)>", r"\1", emoji.strip()))
        options["guild_id"] = given.needed("guild_id", given.text("guild_id"), "DISCORD_GUILD_ID")
        for key in ID_KEYS:
            given.check_ids(options, key, "[0-9]{17,20}", "a 17-20 digit Discord id")
        return given.finish(options)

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
