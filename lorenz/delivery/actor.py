"""The Delivery service's actor. It keeps no state of its own: the Coordinator decides what lands, and when."""

import threading
from collections.abc import Callable
from functools import partial

from actors.actor import Actor
from actors.link import Link
from actors.slow_answers import SlowAnswers
from actors.wire import Letter, Message
from lorenz.delivery import user_repository
from lorenz.delivery.batches import merge_batch
from lorenz.delivery.publishing import publish
from lorenz.delivery.pulls.service import ForgeService
from lorenz.delivery.surveying import Surveyor
from lorenz.model.delivery import MergeBatch, Publish, Survey
from lorenz.model.forge_requests import ForgeRequest

REMEMBERED_ANSWERS = 20


class Delivery(Actor):
    """Does the git and forge work that the Coordinator asks for, each request on a thread."""

    def __init__(self, link: Link, state_folder: str | None) -> None:
        """`state_folder` is None in a dry run."""
        super().__init__(link)
        self._state_folder = state_folder
        self._surveyor, self._forge = Surveyor(), ForgeService()
        # A survey may be long, and the forge may hang. Neither must hold up a landing.
        self._landing, self._surveying, self._calling = threading.Lock(), threading.Lock(), threading.Lock()
        # A repeat that comes late must not land what was reported as held.
        self._answers = SlowAnswers(self, REMEMBERED_ANSWERS)

    def on_start(self) -> None:
        if self._state_folder:
            self.in_background(partial(user_repository.recover, self._state_folder))

    def receive(self, letter: Letter) -> None:
        match message := letter.message:
            case Survey():
                self._start(letter, message.id, self._surveying, partial(self._surveyor.survey, message))
            case MergeBatch():
                self._start(letter, message.id, self._landing, partial(merge_batch, message))
            case Publish():
                self._start(letter, message.id, self._landing, partial(publish, message))
            case _ if isinstance(message, ForgeRequest):
                self._start(letter, message.id, self._calling, partial(self._forge.serve, message))

    def _start(self, letter: Letter, request_id: str, lock: threading.Lock, work: Callable[[], Message]) -> None:
        def work_under_lock() -> Message:
            with lock:
                return work()

        self._answers.answer(request_id, work_under_lock, partial(self.link.reply, letter))
