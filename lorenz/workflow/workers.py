"""`worker` and `workers`: which driver provides the machines, and how many."""

from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from lorenz.model.settings import WorkerSettings
from lorenz.workflow import plugins
from lorenz.workflow.keys import OPTIONS
from lorenz.workflow.options import Options, find_plugin, schema_of
from lorenz.workflow.reader import Section, in_own_case, suggest

_POOL = "worker.worker_pool"
_USED_BY_LOCAL = {"driver", "max", "max_in_flight", "co_residence", "spend", "max_workers_per_issue"}
_MOST_AGENTS = 1000
_POD_START_MS = 300_000  # A pod may wait for a node to be added, and for its image.


def read_workers(root: Section, folder: Path) -> WorkerSettings:
    worker, report = root["worker"], root.report
    pool, hosts = worker["worker_pool"], worker["ssh_hosts"]
    driver, options = _driver(root)
    driver = in_own_case(driver, plugins.installed(plugins.WORKER_DRIVERS))
    per_host = worker["max_concurrent_agents_per_host"] or root["agent"]["max_concurrent_agents"]

    # A driver that the file only implies keeps its own sizes, which `worker_pool` then tunes.
    implied: dict[str, Any] = {}
    if not (worker["kind"] or pool["driver"]):
        implied = {"max": len(hosts) or per_host, "warm": 0}
        implied |= {"max_in_flight": per_host, "co_residence": True} if hosts else {}
    elif driver == "agent":  # Each worker agent says how many runs it takes.
        implied = {"max": _MOST_AGENTS, "warm": 0, "max_in_flight": per_host, "co_residence": True}
    elif driver == "kubernetes":
        implied = {"acquire_timeout_ms": _POD_START_MS}
    sizes = pool.values() | {key: value for key, value in implied.items() if key not in pool.given}

    if sizes["max"] < sizes["min"]:
        report.error(f"{_POOL}.max must be >= {_POOL}.min", pool.line("min"), "Raise max, or lower min.")
    if sizes["warm"] > sizes["max"]:
        report.error(f"{_POOL}.warm must be <= {_POOL}.max", pool.line("warm"), "Raise max, or lower warm.")
    if sizes["max_in_flight"] > 1 and not sizes["co_residence"]:
        message = f"{_POOL}.max_in_flight > 1 requires the explicit {_POOL}.co_residence opt-in"
        report.error(message, pool.line("max_in_flight"), "Add `co_residence: true`.", "dispatch")
    elif sizes["max_in_flight"] > 1 and driver == "local":
        message = "local_co_residence_unscoped: the local driver takes one run for each worker"
        report.error(message, pool.line("max_in_flight"), "Raise max in place of max_in_flight.", "dispatch")
    for key in pool.given.keys() - _USED_BY_LOCAL if driver == "local" else ():
        report.warn(f"{pool.dotted(key)} has no effect with the local driver", pool.line(key), "Remove it.")

    return WorkerSettings(
        driver=plugins.anchored(driver, folder),
        options=options,
        max_workers=min(sizes["max"], pool["spend"]["max_concurrent_workers"] or sizes["max"]),
        runs_per_worker=sizes["max_in_flight"],
        ssh_timeout_ms=worker["ssh_timeout_ms"],
        pool={key: value for key, value in sizes.items() if key not in ("driver", "max", "max_in_flight")},
    )


def configure_driver(root: Section, settings: WorkerSettings, folder: Path) -> WorkerSettings:
    """Has the driver check its options."""
    worker, pool = root["worker"], root["worker"]["worker_pool"]
    chooser, key = (pool, "driver") if pool["driver"] else (worker, "kind" if worker["kind"] else "ssh_hosts")
    if not (driver := find_plugin(plugins.worker_driver, settings.driver, chooser, key)):
        return settings
    entry = root["workers"].named.get(_entry_name(root))
    section = entry or Section(OPTIONS, "", None, chooser.line(key), root.report)
    options = Options([section], schema_of(driver), section.path)
    for name in options.unknown:
        message = f"{name} is ignored: the {settings.driver} driver has no such option"
        root.report.warn(message, options.line(name), suggest(name, options.table.keys))

    configure = partial(driver.configure, options.completed({}) if entry else settings.options, folder)
    fix = None if entry or worker["ssh_hosts"] else "Options go in an entry of `workers`, which worker.kind names."
    # Through JSON, so that they compare equal to those that the pool stored.
    accepted = msgspec.json.decode(msgspec.json.encode(options.configured(configure, fix=fix) or {}))
    return replace(settings, options=accepted, disposable=driver.disposable)


def _entry_name(root: Section) -> str:
    return in_own_case(root["worker"]["kind"] or "", root["workers"].named)


def _driver(root: Section) -> tuple[str, dict[str, Any]]:
    worker, profiles, report = root["worker"], root["workers"].named, root.report
    kind, hosts, pool = _entry_name(root), worker["ssh_hosts"], worker["worker_pool"]
    choices = {"worker.kind": kind, f"{_POOL}.driver": pool["driver"], "worker.ssh_hosts": hosts}
    chosen = [key for key, value in choices.items() if value]
    for other in chosen[1:]:
        line = worker.line("kind") if kind else pool.line("driver")
        report.error(f"{chosen[0]} cannot be combined with {other}", line, "Keep one of the two.")
    for profile in profiles.values():
        if "driver" not in profile.lines:
            report.error(f"{profile.path}.driver is required", profile.line(), "Name the driver, such as local.")
    if kind in profiles:
        return profiles[kind]["driver"] or "local", profiles[kind].options
    if kind:
        fix = suggest(kind, profiles) if profiles else f"Define workers.{kind}, with its driver."
        report.error(f'worker.kind "{kind}" does not match any workers entry', worker.line("kind"), fix)
    return ("static-ssh", {"ssh_hosts": list(hosts)}) if hosts else (pool["driver"] or "local", {})
