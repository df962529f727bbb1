"""The tools that both packs have. A subclass says how its service's messages look."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lorenz.sdk import Tool, ToolCall, ToolError, TrackerError
from lorenz.tracker.chat.client import ChatClient
from lorenz.tracker.chat.fold import Reading
from lorenz.tracker.chat.mirror import Key
from lorenz.tracker.chat.posts import Post
from lorenz.tracker.chat.text import split, status_named
from lorenz.tracker.query import Table
from lorenz.tracker.remote.tools import schema, tool

ISSUE = {"issueId": "The issue's id, <channel>:<message>, or its identifier."}
MAX_COMMENT = 40_000
MAX_CONTEXT = 50


class ChatTools(ABC):
    client: ChatClient
    place_fields: Sequence[str]
    workpad_schema: dict[str, Any]

    @abstractmethod
    def place(self, key: Key) -> dict[str, str]: ...

    @abstractmethod
    def message(self, post: Post) -> dict[str, Any]: ...

    @abstractmethod
    def reactions(self, root: Post) -> list[Any]: ...

    @abstractmethod
    def workpad(self, call: ToolCall) -> dict[str, Any]: ...

    @abstractmethod
    def thread(self, reading: Reading) -> dict[str, Any]: ...

    @abstractmethod
    def user(self, user_id: str) -> dict[str, Any] | None: ...

    @abstractmethod
    def around(self, key: Key, root: Post, before: int, after: int) -> dict[str, Any]: ...

    def all(self) -> Sequence[Tool]:
        name, states = self.client.rules.dialect, ", ".join(self.client.rules.states)
        query = self._table().input_schema()
        query["properties"] |= {
            "channels": strings("Some of the configured channels. Default: all."),
            "expand": strings("Add `thread` (the replies) or `reactions` to each row."),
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
            "query": ("Filter, sort and page the issues. Labels are lower-cased hashtags.", query, self.query),
            "user_info": ("Look up a user's names.", schema({"userId": "The user's id."}), self.user_info),
            "channel_context": (
                "Read the channel's messages around an issue's first message.",
                schema(ISSUE, {"before": count, "after": count}),
                self.channel_context,
            ),
        }
        return [
            tool(f"{name}_{verb}", purpose, arguments, call, read_only=verb in reads)
            for verb, (purpose, arguments, call) in (writes | reads).items()
        ]

    def key(self, call: ToolCall) -> Key:
        return self.client.key(call.text("issueId"))

    def update_status(self, call: ToolCall) -> dict[str, Any]:
        return {"ok": True, "status": self.client.set_status(self.key(call), call.text("status"))}

    def comment(self, call: ToolCall) -> dict[str, Any]:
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

    def read_thread(self, call: ToolCall) -> dict[str, Any]:
        key = self.key(call)
        reading = self.client.fresh(key)
        shown = {"issueId": str(key), "status": reading.state, "text": reading.root.text}
        shown |= present(permalink=self.client.url(key), reactions=self.reactions(reading.root))
        return shown | self.thread(reading)

    def query(self, call: ToolCall) -> dict[str, Any]:
        query, expand = self._table().parse(call.arguments), string_list(call, "expand")
        if unknown := set(expand) - {"thread", "reactions"}:
            raise ToolError(f"expand takes 'thread' and 'reactions', not '{min(unknown)}'")
        channels = list(dict.fromkeys(string_list(call, "channels"))) or self.client.channels
        if unknown := set(channels) - set(self.client.channels):
            raise ToolError(f"channel '{min(unknown)}' is not a configured tracker channel")
        readings, faults = self.client.scan(channels, dormant_too=True)
        query = replace(query, select=(*query.select, *expand))
        result = query.run(self._row(key, reading, "thread" in query.select) for key, reading in readings.items())
        return result | present(skipped=[{"id": name, "error": fault} for name, fault in faults.items()] or None)

    def user_info(self, call: ToolCall) -> dict[str, Any]:
        user_id = call.text("userId").strip()
        if user := self.user(user_id):
            return {"user": user}
        raise ToolError(f"unknown {self.client.rules.dialect} user: {user_id}")

    def channel_context(self, call: ToolCall) -> dict[str, Any]:
        key, before, after = self.key(call), _count(call, "before"), _count(call, "after")
        return self.around(key, self.client.fresh(key).root, before, after)

    def _table(self) -> Table:
        fields = ("issueId", *self.place_fields, "title", "state", "stateType", "labels", "text", "reactions", "url")
        return Table(fields, default_select=("issueId", "title", "state", "labels"), select_only=("thread",))

    def _row(self, key: Key, reading: Reading, with_thread: bool) -> dict[str, Any]:
        issue = self.client.issue(key, reading)
        return {
            "issueId": issue.id,
            **self.place(key),
            "title": issue.title,
            "state": issue.state,
            "stateType": issue.state_type,
            "labels": list(issue.labels),
            "text": reading.root.text,
            "reactions": self.reactions(reading.root),
            "url": issue.url,
            "thread": list(map(self.message, reading.replies)) if with_thread else None,
        }


def present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def strings(description: str) -> dict[str, Any]:
    return {"type": "array", "items": {"type": "string"}, "description": description}


def string_list(call: ToolCall, name: str) -> list[str]:
    value = call.arguments.get(name)
    if value is not None and not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        raise ToolError(f"'{name}' must be an array of strings")
    return [item.strip() for item in value or () if item.strip()]


def _count(call: ToolCall, name: str) -> int:
    value = call.arguments.get(name)
    if value is None:
        return 10
    if isinstance(value, bool) or not isinstance(value, int | float) or value < 0 or value % 1:
        raise ToolError(f"'{name}' must be a non-negative integer")
    return min(int(value), MAX_CONTEXT)
