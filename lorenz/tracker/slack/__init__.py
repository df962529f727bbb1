"""Slack: a mention of the bot makes its thread an issue."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lorenz.model.json_values import Json
from lorenz.sdk import Tool, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.chat.options import ChatOptions, ChatPack
from lorenz.tracker.slack.starter import STARTER
from lorenz.tracker.tools import in_scope
from lorenz.workflow import provider_keys
from lorenz.workflow.provider_keys import BuiltIn

EMOJI_STATES = {"eyes": "In Progress", "white_check_mark": "Done", "x": "Cancelled"}


class SlackProvider(TrackerProvider, BuiltIn):
    schema = provider_keys.SLACK
    default_endpoint = "https://slack.com/api"
    starter = STARTER

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        given = ChatOptions("slack", self.schema, settings)
        options = given.common(EMOJI_STATES, lambda emoji: emoji.strip(": "))
        given.check_ids(options, "channels", r"\w+", "a channel's id, such as C0123456789, and not its name")
        for key in ("bot_user_id", "users"):
            given.check_ids(options, key, r"\w+", "a member's id, such as U0123456789, and not their name")
        options["app_token"] = settings.options["app_token"] or None
        given.faults.raise_any()
        return options

    def board_url(self, settings: TrackerSettings) -> str | None:
        return f"https://slack.com/app_redirect?channel={settings.options['channels'][0]}"

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.slack.client import SlackClient

        return SlackClient(settings)


class SlackPack(ChatPack):
    name = "slack"
    skills = (Path(__file__).parent / "lorenz-slack",)

    def tools(self, options: Json, tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        from lorenz.tracker.slack.tools import SlackTools

        return in_scope(SlackTools(client).tools(), options, client)


provider, pack = SlackProvider(), SlackPack()
