"""Answering requests whose work is slow. Their senders repeat them meanwhile, and a repeat must not start it again."""

import threading
from collections.abc import Callable

from actors.actor import Actor
from actors.wire import Message

Reply = Callable[[Message], None]


class SlowAnswers:
    """Does the work of each request once, on a thread of its own, however often the request arrives."""

    def __init__(self, actor: Actor, remembered: int = 0) -> None:
        """It keeps the last `remembered` answers for late repeats. A repeat of any other finished request is redone."""
        self._actor, self._remembered = actor, remembered
        self._lock = threading.Lock()
        self._waiting: dict[str, Reply] = {}  # By request id.
        self._answers: dict[str, Message] = {}

    def answer(self, request_id: str, work: Callable[[], Message], reply: Reply) -> None:
        """The result of `work` goes to the `reply` of the request's latest copy, from any thread."""
        with self._lock:
            if request_id in self._answers:
                reply(self._answers[request_id])
                return
            is_under_way = request_id in self._waiting
            self._waiting[request_id] = reply
        if not is_under_way:
            self._actor.in_background(lambda: self._finish(request_id, work()))

    def _finish(self, request_id: str, answer: Message) -> None:
        with self._lock:
            self._answers[request_id] = answer
            if len(self._answers) > self._remembered:
                del self._answers[next(iter(self._answers))]
            reply = self._waiting.pop(request_id)
        reply(answer)
