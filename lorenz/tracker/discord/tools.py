"""The `discord_*` tools."""

import re
from typing import Any

from lorenz.sdk import ToolCall, ToolError
from lorenz.tracker.chat.fold import Reading
from lorenz.tracker.chat.mirror import Key
from lorenz.tracker.chat.posts import Post, order
from lorenz.tracker.chat.replies import typed
from lorenz.tracker.chat.tools import ISSUE, ChatTools, present, string_list, strings
from lorenz.tracker.discord.client import DiscordClient
from lorenz.tracker.discord.messages import ID, Message, User
from lorenz.tracker.discord.workpad import Workpad
from lorenz.tracker.remote.tools import schema

LISTS = {
    "plan": strings("The steps. All the lists together show about 3,800 characters."),
    "acceptanceCriteria": strings("What must hold at the end."),
    "validationCommands": strings("The commands that show it."),
}


class DiscordTools(ChatTools):
    client: DiscordClient
    place_fields = ("guildId", "channelId", "messageId")
    workpad_schema = schema(
        {**ISSUE, "environment": "One line: host, folder and commit.", **LISTS}, {"progress": strings("What is done.")}
    )

    def __init__(self, client: DiscordClient) -> None:
        self.client = client

    def place(self, key: Key) -> dict[str, str]:
        return {"guildId": self.client.guild, "channelId": key.channel, "messageId": key.root}

    def message(self, post: Post) -> dict[str, Any]:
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
            files=list(post.files) or None,
        )

    def reactions(self, root: Post) -> list[Any]:
        return [str(reaction.emoji) for reaction in root.wire.reactions]

    def workpad(self, call: ToolCall) -> dict[str, Any]:
        key, environment = self.key(call), call.text("environment")
        plan, criteria, commands = lists = [string_list(call, name) for name in LISTS]
        for name, items in zip(LISTS, lists, strict=True):
            if not items:
                raise ToolError(f"'{name}' must be a non-empty array of strings")
        pad = Workpad(environment, plan, criteria, commands, string_list(call, "progress"))
        return {"ok": True, "messageId": self.client.set_workpad(key, pad)}

    def thread(self, reading: Reading) -> dict[str, Any]:
        pad, reactions = reading.workpad, reading.root.wire.reactions
        return present(
            reactions=[{"emoji": str(reaction.emoji), "ownedByBot": reaction.me} for reaction in reactions],
            workpad=pad and {"messageId": pad.id, "text": pad.payload["text"]},
            messages=list(map(self.message, reversed(reading.replies))),
        )

    def user(self, user_id: str) -> dict[str, Any] | None:
        path = f"/users/{user_id}"
        if not re.fullmatch(ID, user_id) or (reply := self.client.api.call("GET", path, accept=(404,))).status == 404:
            return None
        user = typed(reply.data, User, f"discord GET {path}")
        return present(id=user.id, username=user.username, globalName=user.global_name, bot=user.bot or None)

    def around(self, key: Key, root: Post, before: int, after: int) -> dict[str, Any]:
        posts = [root]
        for side, count in (("before", before), ("after", after)):
            posts += self.client.api.span(key.channel, count, **{side: key.root}).posts if count else ()
        messages = [
            {"id": post.id, "authorId": post.author, "authorName": post.author_name, "text": post.text}
            for post in sorted(posts, key=lambda post: order(post.id))
        ]
        return {"anchor": self.place(key), "messages": messages}
