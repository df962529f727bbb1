"""The `slack_*` tools."""

from typing import Any

from lorenz.model.json_values import Json
from lorenz.sdk import ToolCall
from lorenz.tracker.chat.fold import Reading
from lorenz.tracker.chat.posts import Key, Post
from lorenz.tracker.chat.tools import ISSUE, ChatTools, extras
from lorenz.tracker.slack.api import Refused
from lorenz.tracker.slack.client import SlackClient
from lorenz.tracker.tools import present, schema


class SlackTools(ChatTools):
    client: SlackClient
    place_fields = ("channel", "ts")
    workpad_schema = schema(
        ISSUE,
        {
            "plan": "A checklist in Slack's mrkdwn, of up to 2,000 characters. Omit it to keep it.",
            "note": "The latest progress. Omit it to keep it.",
        },
    )

    def location(self, key: Key) -> dict[str, str]:
        return {"channel": key.channel, "ts": key.root}

    def message(self, post: Post) -> Json:
        return present(
            ts=post.id,
            text=post.text,
            user=post.author or None,
            subtype=post.wire.subtype,
            isBot=bool(post.wire.bot_id) or post.source == "lorenz" or None,
            edited=bool(post.edited_at) or None,
            **extras(post),
            metadata=post.record and {"eventType": post.record, "payload": post.payload},
        )

    def reactions(self, root: Post) -> list[Any]:
        return [reaction.name for reaction in root.wire.reactions]

    def workpad(self, call: ToolCall) -> Json:
        plan, note = (None if call.arguments.get(name) is None else call.text(name, "") for name in ("plan", "note"))
        return {"ok": True, "workpadTs": self.client.set_workpad(self.key(call), plan, note)}

    def thread(self, reading: Reading) -> Json:
        request, pad = reading.request, reading.workpad
        return present(
            statusEvents=[present(ts=step.id, state=step.state, actor=step.actor) for step in reading.transitions],
            request=None
            if request is reading.root
            else {"ts": request.id, "text": request.text, "user": request.author} | extras(request),
            workpad=pad and present(ts=pad.id, plan=pad.payload.get("plan"), note=pad.payload.get("note")),
            replies=[
                self.message(post) | present(firstSeenText=reading.first_texts.get(post.id)) for post in reading.replies
            ],
        )

    def user(self, user_id: str) -> Json | None:
        try:
            user = self.client.api.get("users.info", user=user_id).data.get("user") or {}
        except Refused as error:
            if error.code == "user_not_found":
                return None
            raise
        profile = user.get("profile") or {}
        return present(
            id=user.get("id"),
            name=user.get("name"),
            realName=user.get("real_name") or profile.get("real_name"),
            displayName=profile.get("display_name") or None,
            isBot=user.get("is_bot"),
        )

    def around(self, key: Key, root: Post, before: int, after: int) -> list[Post]:
        api, posts = self.client.api, list[Post]()
        if before:
            posts += api.span(key.channel, latest=key.root, inclusive="true", limit=before).posts
        if after:  # With `oldest` alone, Slack gives the messages nearest to it.
            posts += api.span(key.channel, oldest=key.root, limit=after).posts
        return posts

    def brief(self, post: Post) -> Json:
        return present(ts=post.id, user=post.author or None, text=post.text, **extras(post))
