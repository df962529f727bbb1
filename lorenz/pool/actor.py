"""Leases follow from the Coordinator's claims, so a new pool has nothing to recover."""

from actors.actor import Actor
from actors.wire import Letter
from lorenz.model.workers import Demand
from lorenz.pool.placement import place
from lorenz.workflow.plugins import worker_driver


class WorkerPool(Actor):
    def receive(self, letter: Letter) -> None:
        if isinstance(demand := letter.message, Demand):
            self.link.reply(letter, place(demand, worker_driver(demand.settings.driver).provision))
