"""It keeps nothing that the repositories don't say. The Coordinator decides what lands, and when."""

import threading
from collections.abc import Callable
from functools import partial

from actors.actor import Actor
from actors.link import Link
from actors.wire import Letter, Message
from lorenz.delivery import user_repository
from lorenz.delivery.batches import merge_batch
from lorenz.delivery.publishing import publish
from lorenz.delivery.pulls.service import ForgeService
from lorenz.delivery.surveying import Surveyor
from lorenz.model.delivery import MergeBatch, Publish, Survey
from lorenz.model.forge_requests import ForgeRequest

REMEMBERED_ANSWERS = 20


class DeliveryWorkDone(Message, frozen=True):
    """From a work thread to the inbox; never on the wire."""

    id: str
    answer: Message


class Delivery(Actor):
    def __init__(self, link: Link, state_folder: str | None) -> None:
        """`state_folder` is None in a dry run."""
        super().__init__(link)
        self._state_folder = state_folder
        self._surveyor, self._forge = Surveyor(), ForgeService()
        # A survey may be long, and the forge may hang. Neither must hold up a landing.
        self._landing, self._surveying, self._calling = threading.Lock(), threading.Lock(), threading.Lock()
        self._waiting: dict[str, Letter] = {}
        self._answers: dict[str, Message] = {}  # A repeat that comes late must not land what was reported as held.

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
            case DeliveryWorkDone():
                self._answers[message.id] = message.answer
                if len(self._answers) > REMEMBERED_ANSWERS:
                    del self._answers[next(iter(self._answers))]
                self.link.reply(self._waiting.pop(message.id), message.answer)
            case _ if isinstance(message, ForgeRequest):
                self._start(letter, message.id, self._calling, partial(self._forge.serve, message))

    def _start(self, letter: Letter, key: str, turn: threading.Lock, work: Callable[[], Message]) -> None:
        def in_turn() -> DeliveryWorkDone:
            with turn:
                return DeliveryWorkDone(key, work())

        if answer := self._answers.get(key):
            self.link.reply(letter, answer)
            return
        if key not in self._waiting:
            self.in_background(in_turn)
        self._waiting[key] = letter
