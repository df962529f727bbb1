"""The Gateway: a session that outlives its sockets, whose events keep the mirror current."""

import asyncio
import logging
import random
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from lorenz.remote.errors import best_effort
from lorenz.sdk import TrackerError
from lorenz.tracker.chat.client import ChatClient, in_background
from lorenz.tracker.chat.posts import Key
from lorenz.tracker.chat.sockets import HELLO_SECONDS, Closed, Socket, connected, first_frame, run_until
from lorenz.tracker.chat.source import Unreadable, typed
from lorenz.tracker.discord.api import DiscordApi
from lorenz.tracker.discord.interactions import Interactions
from lorenz.tracker.discord.messages import Emoji, Id

log = logging.getLogger(__name__)

DISPATCH, HEARTBEAT, IDENTIFY, RESUME, RECONNECT, INVALID_SESSION, ACK = 0, 1, 2, 6, 7, 9, 11
INTENTS = 1 | 1 << 9 | 1 << 10 | 1 << 15  # Servers, their messages, reactions, and message content.
NAME = "Discord's Gateway"
CONTENT_INTENT_FIX = "Turn on Message Content Intent, on the application's Bot page."
REFUSALS = {
    **dict.fromkeys(range(4010, 4014), "Lorenz may be too old for it."),
    4004: "Check that tracker.api_key is the bot's current token.",
    4014: CONTENT_INTENT_FIX,
}
SESSION_ENDED = (4003, 4005, 4007, 4009)
MAX_FAILED_RESUMES = 3
IDENTIFY_SECONDS = 5.5  # Discord allows one in five seconds.
REFUSED_SECONDS = 300.0
SPARE_IDENTIFIES = 500  # With fewer left of the day's 1,000 they are spread out. Using them up revokes the token.


class Frame(Struct):
    op: int
    d: Any = None
    s: int | None = None
    t: str | None = None


class Hello(Struct):
    heartbeat_interval: float


class Ready(Struct):
    session_id: str
    resume_gateway_url: str


class StartLimit(Struct):
    remaining: int
    reset_after: float


class Address(Struct):
    url: str
    session_start_limit: StartLimit


class Event(Struct):
    id: Id | None = None
    ids: list[Id] = []
    channel_id: str = ""
    parent_id: str | None = None
    message_id: Id | None = None
    user_id: str | None = None
    emoji: Emoji | None = None
    mention_roles: list[str] = []


@dataclass
class Session:
    ready: Ready
    began: float
    seq: int | None
    failed_resumes: int = 0


def identify_pause(limit: StartLimit) -> float:
    """How long to wait before a new session.

    Discord keeps the count of sessions, so the pause holds across restarts.
    """
    return 0 if limit.remaining > SPARE_IDENTIFIES else limit.reset_after / 1000 / max(1, limit.remaining - 1)


def _with_version(url: str) -> str:
    return f"{url.rstrip('/')}/?v=10&encoding=json"


class Gateway:
    def __init__(self, client: ChatClient, api: DiscordApi, interactions: Interactions) -> None:
        self._client, self._api, self._interactions = client, api, interactions
        self._session: Session | None = None
        self._identify_at = 0.0
        self._acknowledged = True

    def run(self, changed: Callable[..., None], stop: threading.Event) -> None:
        if self._session and self._session.failed_resumes < MAX_FAILED_RESUMES:
            self._session.failed_resumes += 1
            url = self._session.ready.resume_gateway_url
        else:
            self._session, url = None, self._await_turn(stop)
        if stop.is_set():
            return
        with best_effort("reading the server's roles"):
            self._api.load_roles()
        try:
            run_until(stop, self._listen(url, changed))
        except Closed as closed:
            if closed.code in SESSION_ENDED or closed.code in REFUSALS:
                self._session = None
            if closed.code not in REFUSALS:
                raise
            self._identify_at = time.monotonic() + REFUSED_SECONDS
            fix = f"{REFUSALS[closed.code]} Polls go on, and it is tried again in {REFUSED_SECONDS / 60:.0f} min."
            raise TrackerError(f"{NAME} refused the bot (code {closed.code}). {fix}") from None

    def try_socket(self) -> None:
        """It does not log in, so it uses none of the day's sessions and disturbs no daemon."""
        address = self._api.get("/gateway/bot", Address)
        typed(first_frame(NAME, _with_version(address.url), Frame).d, Hello, NAME)

    def _await_turn(self, stop: threading.Event) -> str:
        if stop.wait(self._identify_at - time.monotonic()):
            return ""
        address = self._api.get("/gateway/bot", Address)
        if pause := identify_pause(address.session_start_limit):
            log.warning("The bot has used over half of today's Gateway sessions, so the next starts in %.0f s.", pause)
            stop.wait(pause)
        return address.url

    async def _listen(self, url: str, changed: Callable[..., None]) -> None:
        async with connected(NAME, _with_version(url)) as socket:
            hello = typed((await socket.receive(Frame, HELLO_SECONDS)).d, Hello, NAME)
            await self._introduce(socket)
            tasks = (
                asyncio.create_task(self._read(socket, changed)),
                asyncio.create_task(self._beat(socket, hello.heartbeat_interval / 1000)),
            )
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            done.pop().result()

    async def _introduce(self, socket: Socket) -> None:
        token, session = self._client.settings.api_key, self._session
        if session:
            await socket.send(
                {"op": RESUME, "d": {"token": token, "session_id": session.ready.session_id, "seq": session.seq}}
            )
        else:
            self._identify_at = time.monotonic() + IDENTIFY_SECONDS
            properties = {"os": sys.platform, "browser": "lorenz", "device": "lorenz"}
            await socket.send({"op": IDENTIFY, "d": {"token": token, "intents": INTENTS, "properties": properties}})

    async def _beat(self, socket: Socket, seconds: float) -> None:
        self._acknowledged = True
        await asyncio.sleep(seconds * random.random())
        while self._acknowledged:
            self._acknowledged = False
            await self._send_beat(socket)
            await asyncio.sleep(seconds)
        raise TrackerError(f"{NAME} did not answer a heartbeat; it will be reopened")

    async def _send_beat(self, socket: Socket) -> None:
        await socket.send({"op": HEARTBEAT, "d": self._session and self._session.seq})

    async def _read(self, socket: Socket, changed: Callable[..., None]) -> None:
        with ExitStack() as while_open:
            while (frame := await socket.receive(Frame)).op not in (RECONNECT, INVALID_SESSION):
                if frame.op == ACK:
                    self._acknowledged = True
                elif frame.op == HEARTBEAT:
                    await self._send_beat(socket)
                elif frame.t == "READY":
                    self._session = Session(typed(frame.d, Ready, NAME), time.monotonic(), frame.s)
                    in_background(self._interactions.register_commands)
                if frame.op == DISPATCH and (session := self._session):
                    session.seq = frame.s
                    if frame.t in ("READY", "RESUMED"):  # A resumed session has been told all that it missed.
                        session.failed_resumes = 0
                        while_open.enter_context(self._client.pushed(changed, session.began))
                    elif threads := self._on_dispatch(frame.t or "", frame.d):
                        self._client.wake(*threads)
        if frame.op == INVALID_SESSION and not frame.d:
            self._session = None
            self._identify_at = max(self._identify_at, time.monotonic() + random.uniform(1, IDENTIFY_SECONDS))

    def _on_dispatch(self, kind: str, data: Any) -> set[Key]:
        """The threads whose change makes a poll worthwhile."""
        client, mirror = self._client, self._client.mirror
        if kind == "INTERACTION_CREATE":
            in_background(self._interactions.answer, data)
        if not kind.startswith(("MESSAGE_", "THREAD_DELETE")):
            return set()
        try:
            event = msgspec.convert(data, Event)
        except msgspec.ValidationError:
            return set()
        ids = [one for one in (event.message_id or event.id, *event.ids) if one]
        channel = event.parent_id or event.channel_id
        if channel in client.channels:
            messages = [(Key(channel, one), one) for one in ids]
        else:  # In a thread, whose id is its root's.
            roots = (Key(parent, channel) for parent in client.channels)
            messages = [(key, one) for key in roots if mirror.holds(key) for one in ids]
        return {key for key, one in messages if self._apply(kind, key, one, event, data)}

    def _apply(self, kind: str, key: Key, message_id: str, event: Event, data: Any) -> bool:
        mirror = self._client.mirror
        if kind.startswith("MESSAGE_DELETE"):
            return mirror.deleted(key, message_id)
        if kind in ("MESSAGE_REACTION_ADD", "MESSAGE_REACTION_REMOVE"):
            is_own = event.user_id == self._api.bot and message_id == key.root
            return is_own and mirror.on_reaction(key, str(event.emoji), kind.endswith("ADD"))
        if kind in ("MESSAGE_CREATE", "MESSAGE_UPDATE"):
            # Without the roles, judging this would take a request, which the heartbeat must not wait for.
            if not event.mention_roles or self._api.bot_roles is not None:
                with suppress(Unreadable):
                    return mirror.on_post(key, self._api.post(data, key.root))
        elif not mirror.holds(key):
            return False
        mirror.mark_stale(key)
        return True
