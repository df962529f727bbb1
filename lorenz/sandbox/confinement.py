"""What a process is allowed and told, as `LocalHost` applies it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

from lorenz.sandbox.kernel import Grant, confine_thread, landlock_abi

Result = TypeVar("Result")


@dataclass(frozen=True)
class Confinement:
    """The paths that a process may reach, and the variables that it gets."""

    grants: Sequence[Grant] | None  # None: it only gets the variables.
    exports: Mapping[str, str]
    any_unix_socket: bool = False
    prepare: Callable[[], None] = lambda: None  # Runs confined, before each action.

    def widened(
        self, *, read: Iterable[str] = (), write: Iterable[str] = (), exports: Mapping[str, str] | None = None
    ) -> "Confinement":
        more = [*(Grant(path, "read") for path in read), *(Grant(path, "write") for path in write)]
        return replace(self, grants=[*(self.grants or ()), *more], exports={**self.exports, **(exports or {})})

    def run(self, action: Callable[[], Result]) -> Result:
        """Run the action on a thread of its own, which is confined and then ends."""

        def confined() -> Result:
            if self.grants is not None:
                confine_thread(self.grants, landlock_abi(), any_unix_socket=self.any_unix_socket)
            self.prepare()
            return action()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(confined).result()
