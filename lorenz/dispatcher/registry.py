"""Which worker agents are invited, and which are connected."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from lorenz.dispatcher.gateway import Arrival
from lorenz.ledger.invites import Invite, InviteError, invited, last_status, save_status
from lorenz.model.console import say
from lorenz.model.messages import Notice
from lorenz.model.time import now_ms
from lorenz.model.uplink import Beat
from lorenz.model.worker_agents import Agents, WorkerAgentInfo

OFFLINE_AFTER_TICKS = 10


@dataclass
class Peer:
    """A worker agent's connection, and its last Beat."""

    key: str
    connection: bytes
    beat: Beat
    silent_ticks: int = 0

    @property
    def is_present(self) -> bool:
        return self.silent_ticks < OFFLINE_AFTER_TICKS

    @property
    def takes_jobs(self) -> bool:
        return self.is_present and not self.beat.leaving


class WorkerRegistry:
    """Knows each worker agent by name, and whether it is online."""

    def __init__(self, state: Path, on_revoked: Callable[[Peer], None]) -> None:
        self.peers: dict[str, Peer] = {}  # By name: those that this Dispatcher has heard.
        self.invites: dict[str, Invite] = {}
        self.error: str | None = None
        self._state = state
        self._on_revoked = on_revoked
        self._names: dict[str, str] = {}
        self._seen = {info.name: replace(info, detail=None) for info in last_status(state).agents}
        self._published: Agents | None = None
        self.read_invites()

    def read_invites(self) -> None:
        try:
            self.invites, self.error = invited(self._state), None
        except (InviteError, OSError) as error:
            self.error = str(error)  # The last list of invites stays in force.
        self._names = {invite.public_key: name for name, invite in self.invites.items()}
        self._seen = {name: info for name, info in self._seen.items() if name in self.invites}
        for name in [name for name, peer in self.peers.items() if peer.key not in self._names]:
            self._on_revoked(self.peers.pop(name))

    def name_of(self, key: str) -> str | None:
        if key not in self._names:
            self.read_invites()
        return self._names.get(key)

    def admit(self, name: str, arrival: Arrival, beat: Beat) -> bool:
        """False while another machine is there under this name."""
        if (peer := self.ready(name)) and peer.beat.machine_id != beat.machine_id:
            return False
        self.peers[name] = Peer(arrival.key, arrival.connection, beat)
        self._seen[name] = WorkerAgentInfo(
            name, slots=max(beat.slots, 0), version=arrival.version, last_seen_at=now_ms()
        )
        return True

    def record_incompatible(self, name: str, arrival: Arrival) -> None:
        if not self.ready(name):
            self._seen[name] = WorkerAgentInfo(name, version=arrival.version, detail=arrival.incompatible)

    def ready(self, name: str) -> Peer | None:
        return peer if (peer := self.peers.get(name)) and peer.takes_jobs else None

    def tick(self) -> None:
        self.read_invites()
        for peer in self.peers.values():
            peer.silent_ticks += 1

    def agents(self, error: str | None) -> Agents:
        return Agents(tuple(map(self._info, sorted(self.invites))), error or self.error)

    def publish(self, agents: Agents) -> Agents | None:
        """If anything but the times has changed, save it for `lorenz workers list` and return what it was before."""
        timeless = replace(agents, agents=tuple(replace(info, last_seen_at=None) for info in agents.agents))
        before, self._published = self._published, timeless
        if timeless == before or (before is None and timeless == Agents()):
            return None
        try:
            save_status(self._state, agents)
        except OSError as error:
            say(f"warning: the workers' status could not be saved, so `lorenz workers list` is out of date: {error}")
        return before or Agents()

    def _info(self, name: str) -> WorkerAgentInfo:
        seen, peer, online = self._seen.get(name, WorkerAgentInfo(name)), self.peers.get(name), bool(self.ready(name))
        if peer:
            absence = "it was stopped" if peer.beat.leaving else "it went silent"
        else:
            absence = "it has not joined since the daemon started" if seen.last_seen_at else "it has never joined"
        detail = None if online else seen.detail or absence
        return replace(seen, online=online, draining=self.invites[name].draining, detail=detail)


def changes_between(before: Agents, after: Agents) -> list[Notice]:
    """For the event log."""
    notices = [Notice("worker_gateway_error", after.error)] if after.error and after.error != before.error else []
    earlier = {info.name: info for info in before.agents}
    for info in after.agents:
        was = earlier.pop(info.name, WorkerAgentInfo(info.name))
        has_new_reason = was.detail and info.detail != was.detail
        if info.online and not was.online:
            notices.append(Notice("worker_joined", f"{info.name} version={info.version} slots={info.slots}"))
        elif not info.online and (was.online or has_new_reason):
            notices.append(Notice("worker_offline", f"{info.name}: {info.detail}"))
    return notices + [Notice("worker_revoked", name) for name in earlier]
