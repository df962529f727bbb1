"""The `discord_*` tools."""

import re
from typing import Any

from lorenz.model.json_values import Json
from lorenz.sdk import ToolCall, ToolError
from lorenz.tracker.chat.fold import Reading
from lorenz.tracker.chat.posts import Key, Post
from lorenz.tracker.chat.source import typed
from lorenz.tracker.chat.tools import ISSUE, ChatTools, extras
from lorenz.tracker.discord.client import DiscordClient
from lorenz.tracker.discord.messages import ID, Message, User
from lorenz.tracker.discord.workpad import Workpad
from lorenz.tracker.tools import present, schema, strings, strings_schema

LISTS = {
    "plan": strings_schema("The steps. All the lists together show about 3,800 characters."),
    "acceptanceCriteria": strings_schema("What must hold at the end."),
    "validationCommands": strings_schema("The commands that show it."),
}


class DiscordTools(ChatTools):
    client: DiscordClient
    place_fields = ("guildId", "channelId", "messageId")
    workpad_schema = schema(
        {**ISSUE, "environment": "One line: host, folder and commit.", **LISTS},
        {"progress": strings_schema("What is done.")},
    )

    def location(self, key: Key) -> dict[str, str]:
        return {"guildId": self.client.guild, "channelId": key.channel, "messageId": key.root}

    def message(self, post: Post) -> Json:
        message: Message = post.wire
        return present(
            id=message.id,
            channelId=message.channel_id,
            content=message.content,
            timestamp=message.timestamp,
            authorId=post.author,
            authorName=post.author_name,
            authorBot=message.author.bot or bool(message.webhook_id),
            mentionUserIds=[user.id for user in message.mentions],
            mentionRoleIds=list(message.mention_roles),
            botRoleIds=sorted(self.client.api.bot_roles or ()),
            reactions=[{"emoji": str(reaction.emoji), "me": reaction.me} for reaction in message.reactions],
            hasThread=bool(post.activity),
            threadLastMessageId=message.thread and message.thread.last_message_id,
            **extras(post),
        )

    def reactions(self, root: Post) -> list[Any]:
        return [str(reaction.emoji) for reaction in root.wire.reactions]

    def workpad(self, call: ToolCall) -> Json:
        key, environment = self.key(call), call.text("environment")
        plan, criteria, commands = lists = [strings(call, name) for name in LISTS]
        for name, items in zip(LISTS, lists, strict=True):
            if not items:
                raise ToolError(f"'{name}' must be a non-empty array of strings")
        pad = Workpad(environment, plan, criteria, commands, strings(call, "progress"))
        return {"ok": True, "messageId": self.client.set_workpad(key, pad)}

    def thread(self, reading: Reading) -> Json:
        pad, reactions = reading.workpad, reading.root.wire.reactions
        return present(
            reactions=[{"emoji": str(reaction.emoji), "ownedByBot": reaction.me} for reaction in reactions],
            workpad=pad and {"messageId": pad.id, "text": pad.payload["text"]},
            messages=list(map(self.message, reversed(reading.replies))),
        )

    def user(self, user_id: str) -> Json | None:
        path = f"/users/{user_id}"
        if not re.fullmatch(ID, user_id) or (reply := self.client.api.call("GET", path, accept=(404,))).status == 404:
            return None
        user = typed(reply.data, User, f"discord GET {path}")
        return present(id=user.id, username=user.username, globalName=user.global_name, bot=user.bot or None)

    def around(self, key: Key, root: Post, before: int, after: int) -> list[Post]:
        posts = [root]
        for side, count in (("before", before), ("after", after)):
            posts += self.client.api.span(key.channel, count, **{side: key.root}).posts if count else ()
        return posts

    def brief(self, post: Post) -> Json:
        return {"id": post.id, "authorId": post.author, "authorName": post.author_name, "text": post.text} | extras(
            post
        )
