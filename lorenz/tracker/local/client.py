"""The `local` tracker: a folder of Markdown cards."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lorenz.sdk import Listing, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.local import watching
from lorenz.tracker.local.board import Board
from lorenz.tracker.local.options import DEFAULTS, board_options


class LocalClient(TrackerClient):
    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        self.board = Board(settings.options["path"], settings.options["id_prefix"])

    def by_states(self, states: Sequence[str]) -> Listing:
        return self.board.listing(states)

    def by_ids(self, ids: Sequence[str]) -> Listing:
        return self.board.by_ids(ids)

    def watch(self, changed: Callable[[], None], stop: threading.Event) -> None:
        watching.watch(self.board, changed, stop)


class LocalProvider(TrackerProvider):
    option_keys = ("path", "id_prefix")
    packs = ("local",)

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> dict[str, Any]:
        return board_options(settings.options, DEFAULTS, environ, "tracker")

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        return LocalClient(settings)
