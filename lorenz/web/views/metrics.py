"""`/metrics`, for Prometheus. No label names an issue, so the number of series stays small."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from actors.tree import ServiceStatus
from lorenz import __version__
from lorenz.model.runs import Outcome
from lorenz.model.snapshot import Reason, Snapshot
from lorenz.model.task import FINISHED, Phase

OPEN_PHASES = [phase for phase in get_args(Phase) if phase not in FINISHED]


class Figure(NamedTuple):
    name: str
    kind: Literal["gauge", "counter"]
    help: str
    value: float | Mapping[str, float]
    label: str = ""  # What the keys of `value` are.


def exposition(snapshot: Snapshot | None, services: Sequence[ServiceStatus], ended: Counter[str]) -> bytes:
    # Imported here, so that a daemon that nobody scrapes does not hold it in memory.
    from prometheus_client import CollectorRegistry, Metric, generate_latest

    figures = [*_of_daemon(snapshot, services, ended), *(_of_work(snapshot) if snapshot else ())]

    class Figures(CollectorRegistry):
        def collect(self) -> Iterator[Metric]:
            for name, kind, text, value, label in figures:
                metric = Metric(f"lorenz_{name}", text, kind)
                sample = metric.name + ("_total" if kind == "counter" else "")
                for key, number in value.items() if isinstance(value, Mapping) else [("", value)]:
                    metric.add_sample(sample, {label: key} if label else {}, number)
                yield metric

    return generate_latest(Figures())


def _of_daemon(snapshot: Snapshot | None, services: Sequence[ServiceStatus], ended: Counter[str]) -> list[Figure]:
    up = {service.name: service.pid is not None for service in services}
    restarts = {service.name: service.restarts for service in services}
    outcomes = {outcome: ended[outcome] for outcome in get_args(Outcome)}
    return [
        Figure("build_info", "gauge", "The running version.", {__version__: 1}, "version"),
        Figure("coordinator_responding", "gauge", "1 if the coordinator answered this scrape.", snapshot is not None),
        Figure("service_up", "gauge", "1 if the service has a process.", up, "service"),
        Figure("service_restarts", "counter", "Restarts since the daemon started.", restarts, "service"),
        # A gauge, because old runs leave the history.
        Figure("runs_finished", "gauge", "Finished runs in the history.", outcomes, "outcome"),
    ]


def _of_work(snapshot: Snapshot) -> list[Figure]:
    usage, poll = snapshot.usage, snapshot.poll
    waiting = dict.fromkeys(get_args(Reason), 0) | Counter(entry.reason for entry in snapshot.waiting)
    tokens = {"input": usage.input_tokens, "output": usage.output_tokens}
    phases = dict.fromkeys(OPEN_PHASES, 0) | Counter(task.phase for task in snapshot.tasks)
    faults = {"poll": poll.last_error, "reload": snapshot.reload_error, "storage": snapshot.storage_error}
    return [
        Figure("runs_running", "gauge", "Live runs.", len(snapshot.running)),
        Figure("runs_limit", "gauge", "agent.max_concurrent_agents.", snapshot.max_concurrent_agents),
        Figure("runs_retrying", "gauge", "Runs that wait for their retry.", len(snapshot.retrying)),
        Figure("issues_candidate", "gauge", "Issues in an active state at the last poll.", poll.candidates),
        Figure("issues_waiting", "gauge", "Candidates that have no run.", waiting, "reason"),
        Figure("tasks", "gauge", "Open tasks.", phases, "phase"),
        Figure(
            "tasks_needing_you", "gauge", "Tasks that wait for a person.", sum(it.needs_you for it in snapshot.tasks)
        ),
        Figure("tokens", "counter", "Tokens that agents reported.", tokens, "direction"),
        Figure("cost_usd", "counter", "Cost that agents reported.", usage.cost_usd or 0),
        Figure("run_seconds", "counter", "Time spent in runs.", snapshot.seconds_running),
        Figure("paused", "gauge", "1 while new runs are paused.", snapshot.paused),
        Figure("failing", "gauge", "1 if its last attempt failed.", {k: bool(v) for k, v in faults.items()}, "part"),
        Figure("last_poll_timestamp_seconds", "gauge", "When the last poll ended.", (poll.last_poll_at or 0) / 1000),
    ]
