"""Socket Mode: events keep the mirror current, and the workpad's buttons arrive here."""

import asyncio
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from lorenz.remote.limiter import tool_call
from lorenz.sdk import ToolError, TrackerError
from lorenz.tracker.chat.client import ChatClient, in_background
from lorenz.tracker.chat.fold import meaning
from lorenz.tracker.chat.posts import Key, Post
from lorenz.tracker.chat.rules import CANCELLED
from lorenz.tracker.chat.sockets import HELLO_SECONDS, Socket, connected, first_frame, run_until
from lorenz.tracker.chat.source import Unreadable
from lorenz.tracker.slack import blocks
from lorenz.tracker.slack.api import SlackApi
from lorenz.tracker.slack.messages import Ts, escaped

log = logging.getLogger(__name__)

NAME = "Slack's socket"
PING_SECONDS = 15.0  # An unanswered ping closes the socket, so a dead one is not trusted for long.
RECOUNT_SECONDS = 300.0
OTHER_SOCKETS = (
    "Slack counts %d sockets for this app besides this one: another program's, or dead ones from before a restart or a "
    "network drop. They take some events, which polls will find, and some button clicks, which are lost. "
    "Lorenz counts again every %.0f min."
)
REFUSALS = {
    "link_disabled": "Socket Mode was turned off. Turn it on in the Slack app's settings.",
    "too_many_websockets": "The Slack app has too many sockets. End other programs that use it; dead ones expire.",
}
BUSY = "Lorenz is already working on this issue ({state}). Its agent gets your message after the current turn."
BUSY_PAUSE_SECONDS = 600
NOT_ALLOWED = "You are not in this Lorenz's tracker.users, so nothing was done."


class Envelope(Struct):
    type: str = ""
    envelope_id: str | None = None
    num_connections: int = 1
    reason: str = ""
    payload: dict[str, Any] = {}


class MessageRef(Struct):
    channel: str | None = None
    ts: Ts | None = None
    thread_ts: Ts | None = None


class Event(Struct):
    type: str = ""
    subtype: str | None = None
    channel: Any = None
    user: Any = None
    message: dict[str, Any] | None = None
    previous_message: MessageRef | None = None
    deleted_ts: Ts | None = None
    item: MessageRef | None = None
    reaction: str = ""


class Named(Struct):
    id: str


class Action(Struct):
    action_id: str = ""
    value: str = ""


class Click(Struct):
    user: Named
    actions: list[Action] = []
    trigger_id: str = ""
    view: Named | None = None


def _raise_if_refused(envelope: Envelope) -> None:
    if envelope.type == "disconnect" and envelope.reason in REFUSALS:
        raise TrackerError(REFUSALS[envelope.reason])


class SocketMode:
    def __init__(self, client: ChatClient, api: SlackApi, app: SlackApi) -> None:
        """`api` has the bot's token, and `app` the app's."""
        self._client, self._api, self._app = client, api, app
        self._handled: deque[str] = deque(maxlen=5000)
        self._other_sockets = 0
        self._told_busy: dict[tuple[Key, str], float] = {}

    def try_socket(self) -> int:
        """Returns how many other sockets the app has. It acknowledges no event, so Slack sends any again."""
        hello = first_frame(NAME, self._address(), Envelope)
        _raise_if_refused(hello)
        return hello.num_connections - 1

    def run(self, changed: Callable[..., None], stop: threading.Event) -> None:
        run_until(stop, self._listen(self._address(), changed))

    def _address(self) -> str:
        return str(self._app.send("apps.connections.open").get("url"))

    async def _listen(self, url: str, changed: Callable[..., None]) -> None:
        async with connected(NAME, url, PING_SECONDS) as socket:
            hello = await socket.receive(Envelope, HELLO_SECONDS)
            _raise_if_refused(hello)
            # Slack sends each event to just one of an app's sockets, and gives their number only in its greeting.
            others = hello.num_connections - 1
            if others and others != self._other_sockets:
                log.warning(OTHER_SOCKETS, others, RECOUNT_SECONDS / 60)
            self._other_sockets = others
            with self._client.pushed(changed, math.inf if others else time.monotonic()), suppress(TimeoutError):
                async with asyncio.timeout(RECOUNT_SECONDS if others else None):
                    await self._read(socket, hello)

    async def _read(self, socket: Socket, envelope: Envelope) -> None:
        while envelope.type != "disconnect":
            if envelope.envelope_id:
                await socket.send({"envelope_id": envelope.envelope_id})
                if envelope.envelope_id not in self._handled:
                    self._handled.append(envelope.envelope_id)
                    self._handle(envelope)
            envelope = await socket.receive(Envelope)
        _raise_if_refused(envelope)

    def _handle(self, envelope: Envelope) -> None:
        try:
            if envelope.type == "events_api" and (changed := self._on_event(envelope.payload.get("event"))):
                self._client.wake(changed)
            elif envelope.type == "interactive" and envelope.payload.get("type") == "block_actions":
                in_background(self._on_click, msgspec.convert(envelope.payload, Click))
        except (msgspec.ValidationError, Unreadable) as error:
            log.warning("An event from Slack was not as documented (%s), so the channels are read again.", error)
            self._client.mirror.live_since = max(self._client.mirror.live_since, time.monotonic())
            self._client.wake()

    def _on_event(self, data: Any) -> Key | None:
        """The thread that changed, if a poll is worthwhile."""
        client, mirror, event = self._client, self._client.mirror, msgspec.convert(data, Event)
        if event.type in ("reaction_added", "reaction_removed") and event.item and event.user == self._api.bot:
            key = Key(event.item.channel or "", event.item.ts or "")
            is_added = event.type == "reaction_added"
            return key if mirror.holds(key) and mirror.on_reaction(key, event.reaction, is_added) else None
        if event.type not in ("message", "app_mention") or event.channel not in client.channels:
            return None
        if event.deleted_ts:
            root = event.previous_message.thread_ts if event.previous_message else None
            key = Key(event.channel, root or event.deleted_ts)
            return key if mirror.deleted(key, event.deleted_ts) else None
        post = self._api.post(event.message or data)
        key = Key(event.channel, post.thread)
        if not event.message:
            self._tell_if_busy(key, post)
        return key if mirror.on_post(key, post) else None

    def _tell_if_busy(self, key: Key, post: Post) -> None:
        rules, reading, now = self._client.rules, self._client.mirror.known(key), time.monotonic()
        if not reading or post.id == reading.request.id or not rules.listens_to(post):
            return
        is_busy = rules.settings.is_active(reading.state) and reading.state != rules.first_active
        if is_busy and meaning(post, rules).kind == "mention":
            self._told_busy = {who: at for who, at in self._told_busy.items() if now - at < BUSY_PAUSE_SECONDS}
            if (key, post.author) not in self._told_busy:
                self._told_busy[key, post.author] = now
                in_background(self._post_ephemeral, key, post.author, BUSY.format(state=reading.state))

    @tool_call()
    def _on_click(self, click: Click) -> None:
        for action in click.actions:
            if action.action_id not in (blocks.CANCEL, blocks.DETAILS, blocks.REFRESH):
                continue
            key = self._client.key(action.value)
            try:
                if not self._client.rules.allows(click.user.id):
                    raise ToolError(NOT_ALLOWED)
                if action.action_id == blocks.CANCEL:
                    self._client.set_status(key, CANCELLED, click.user.id)
                else:
                    self._show_details(key, click)
            except (TrackerError, ToolError) as error:
                self._post_ephemeral(key, click.user.id, str(error))

    def _show_details(self, key: Key, click: Click) -> None:
        if click.view:
            view_id = click.view.id
        else:  # A trigger lasts three seconds, and a read of the thread may take longer.
            opened = self._api.send("views.open", trigger_id=click.trigger_id, view=blocks.notice("Loading…"))
            view_id = opened.get("view", {}).get("id")
        try:
            view = blocks.details(str(key), self._client.fresh(key))
        except (TrackerError, ToolError) as error:
            view = blocks.notice(str(error))
        self._api.send("views.update", view_id=view_id, view=view)

    def _post_ephemeral(self, key: Key, user: str, text: str) -> None:
        thread = {"channel": key.channel, "thread_ts": key.root}
        self._api.send("chat.postEphemeral", user=user, text=escaped(text), **thread)
