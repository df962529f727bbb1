"""The base class of a service: a pykka actor that has a process to itself."""

import math
import threading
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any, ClassVar

import pykka

from actors.link import Link
from actors.tree import Ping, Pong, Quit
from actors.wire import Letter, Message


class Actor(pykka.ThreadingActor):
    """Subclasses write `receive` and never wait in it. Any exception ends the process, to be replaced."""

    use_daemon_thread = True
    tick_seconds: ClassVar[float] = math.inf

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link = link

    @classmethod
    def serve(cls, link: Link, *arguments: Any) -> None:
        """Run on this thread until the actor quits or its supervisor is gone."""
        link.tick_every(cls.tick_seconds)
        actor = cls.start(link, *arguments)
        link.run(actor.tell, actor.actor_inbox.empty)

    def receive(self, letter: Letter) -> None:
        raise NotImplementedError

    def post(self, message: Message) -> None:
        """Put a message in this actor's own inbox, from any thread."""
        self.actor_ref.tell(Letter(self.link.name, "", message))

    def in_background(self, work: Callable[[], Message | None]) -> None:
        """Do slow work on a thread. Its result comes back through the inbox."""

        def run() -> None:
            if (result := work()) is not None:
                self.post(result)

        threading.Thread(target=run, daemon=True).start()

    def on_receive(self, message: Letter) -> None:
        match message.message:
            case Ping():
                self.link.tell_supervisor(Pong())
            case Quit():
                self.link.close()
            case _:
                self.receive(message)

    def on_failure(
        self,
        exception_type: type[BaseException] | None,
        exception_value: BaseException | None,
        _traceback: TracebackType | None,
    ) -> None:
        self.link.crash("".join(traceback.format_exception(exception_value)))
