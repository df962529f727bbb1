"""The tools that both packs have. A subclass says how its service's messages look."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lorenz.model.json_values import Json
from lorenz.sdk import Move, Tool, ToolCall, ToolError, TrackerClient, TrackerError
from lorenz.tracker.chat.client import ChatClient
from lorenz.tracker.chat.fold import Reading
from lorenz.tracker.chat.posts import Key, Post, order
from lorenz.tracker.chat.quoting import file_label, quoted
from lorenz.tracker.chat.text import split, status_named
from lorenz.tracker.issues import issue_json
from lorenz.tracker.query import Table, is_integer
from lorenz.tracker.tools import present, schema, skipped, strings, strings_schema

ISSUE = {"issueId": "The issue's id, <channel>:<message>, or its identifier."}
MAX_COMMENT = 40_000
MAX_CONTEXT = 50


class ChatTools(ABC):
    client: ChatClient
    place_fields: Sequence[str]
    workpad_schema: Json

    def __init__(self, client: TrackerClient) -> None:
        assert isinstance(client, ChatClient)
        self.client = client

    @abstractmethod
    def location(self, key: Key) -> dict[str, str]: ...

    @abstractmethod
    def message(self, post: Post) -> Json: ...

    @abstractmethod
    def reactions(self, root: Post) -> list[Any]: ...

    @abstractmethod
    def workpad(self, call: ToolCall) -> Json: ...

    @abstractmethod
    def thread(self, reading: Reading) -> Json: ...

    @abstractmethod
    def user(self, user_id: str) -> Json | None: ...

    @abstractmethod
    def around(self, key: Key, root: Post, before: int, after: int) -> list[Post]: ...

    @abstractmethod
    def brief(self, post: Post) -> Json: ...

    def tools(self) -> Sequence[Tool]:
        name, states = self.client.rules.dialect, ", ".join(self.client.rules.states)
        query = {
            **self._table().arguments(),
            "channels": strings_schema("Some of the configured channels. Default: all."),
            "expand": strings_schema("Add `thread` (the replies) or `reactions` to each row."),
        }
        count = {"type": "integer", "description": f"Messages. Default 10, at most {MAX_CONTEXT}."}
        writes = {
            "update_status": ("Move an issue.", schema(ISSUE | {"status": f"One of: {states}."}), self.update_status),
            "comment": ("Reply in an issue's thread.", schema(ISSUE | {"body": "The text."}), self.comment),
            "workpad": (
                "Keep your plan and progress in one message, edited in place.",
                self.workpad_schema,
                self.workpad,
            ),
        }
        reads = {
            "read_thread": ("Read an issue's status, request, workpad and replies.", schema(ISSUE), self.read_thread),
            "query": (
                "Filter, sort and page the issues. Labels are lower-cased hashtags.",
                schema({}, query),
                self.query,
            ),
            "user_info": ("Look up a user's names.", schema({"userId": "The user's id."}), self.user_info),
            "channel_context": (
                "Read the channel's messages around an issue's first message.",
                schema(ISSUE, {"before": count, "after": count}),
                self.channel_context,
            ),
        }
        moves = {"update_status": self.planned_move}
        return [
            Tool(f"{name}_{verb}", purpose, arguments, call, read_only=verb in reads, move=moves.get(verb))
            for verb, (purpose, arguments, call) in (writes | reads).items()
        ]

    def key(self, call: ToolCall) -> Key:
        return self.client.key(call.text("issueId"))

    def update_status(self, call: ToolCall) -> Json:
        return {"ok": True, "status": self.client.set_status(self.key(call), call.text("status"))}

    def planned_move(self, call: ToolCall) -> Move:
        return Move(str(self.key(call)), self.client.known_state(call.text("status")))

    def comment(self, call: ToolCall) -> Json:
        key, body, name = self.key(call), call.text("body"), self.client.rules.dialect
        if len(body) > MAX_COMMENT:
            raise ToolError(f"'body' has {len(body)} characters, and the limit is {MAX_COMMENT}; post a summary")
        chunks = split(body, self.client.message_limit)
        if any(map(status_named, chunks)):
            raise ToolError(f"{name}_comment cannot post the reserved 'status:' record; use {name}_update_status")
        with self.client.writing(key):
            self.client.fresh(key)
            for index, chunk in enumerate(chunks):
                try:
                    self.client.post(key, chunk)
                except TrackerError as error:
                    if not index:
                        raise
                    posted = f"the first {index} of {len(chunks)} parts were posted, so don't repeat those"
                    raise ToolError(f"{posted}; the next starts {chunk[:40]!r}: {error}") from None
        return {"ok": True}

    def read_thread(self, call: ToolCall) -> Json:
        key = self.key(call)
        reading = self.client.fresh(key)
        shown = {"issueId": str(key), "status": reading.state, "text": reading.root.text} | extras(reading.root)
        shown |= present(permalink=self.client.url(key), reactions=self.reactions(reading.root))
        return shown | self.thread(reading)

    def query(self, call: ToolCall) -> Json:
        query, expand = self._table().parse(call.arguments), strings(call, "expand")
        if unknown := set(expand) - {"thread", "reactions"}:
            raise ToolError(f"expand takes 'thread' and 'reactions', not '{min(unknown)}'")
        channels = list(dict.fromkeys(strings(call, "channels"))) or self.client.channels
        if unknown := set(channels) - set(self.client.channels):
            raise ToolError(f"channel '{min(unknown)}' is not a configured tracker channel")
        readings, faults = self.client.scan(channels, dormant_too=True)
        query = replace(query, select=(*query.select, *expand))
        result = query.run(self._row(key, reading, "thread" in query.select) for key, reading in readings.items())
        return result | present(skipped=skipped(faults) or None)

    def user_info(self, call: ToolCall) -> Json:
        user_id = call.text("userId").strip()
        if user := self.user(user_id):
            return {"user": user}
        raise ToolError(f"unknown {self.client.rules.dialect} user: {user_id}")

    def channel_context(self, call: ToolCall) -> Json:
        key, before, after = self.key(call), _count(call, "before"), _count(call, "after")
        posts = sorted(self.around(key, self.client.fresh(key).root, before, after), key=lambda post: order(post.id))
        return {"anchor": self.location(key), "messages": list(map(self.brief, posts))}

    def _table(self) -> Table:
        shown = ("title", "state", "stateType", "labels", "text", "quoted", "reactions", "url")
        fields = ("issueId", *self.place_fields, *shown)
        return Table(fields, default_select=("issueId", "title", "state", "labels"), select_only=("thread",))

    def _row(self, key: Key, reading: Reading, with_thread: bool) -> Json:
        return {
            **issue_json(self.client.issue(key, reading)),
            **self.location(key),
            "issueId": str(key),
            "text": reading.root.text,
            "quoted": quoted(reading.root),
            "reactions": self.reactions(reading.root),
            "thread": list(map(self.message, reading.replies)) if with_thread else None,
        }


def extras(post: Post) -> Json:
    return present(files=list(map(file_label, post.files)) or None, quoted=quoted(post) or None)


def _count(call: ToolCall, name: str) -> int:
    value = call.arguments.get(name)
    if value is None:
        return 10
    if not is_integer(value) or value < 0:
        raise ToolError(f"'{name}' must be a non-negative integer")
    return min(int(value), MAX_CONTEXT)
