"""`worker` and `workers`: which driver provides the machines, and how many."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from lorenz.model.settings import WorkerSettings
from lorenz.sdk import OptionError
from lorenz.workflow import plugins
from lorenz.workflow.reader import Section, spelling, suggest

_POOL = "worker.worker_pool"
_USED_BY_LOCAL = {"driver", "max", "max_in_flight", "co_residence", "spend", "max_workers_per_issue"}
_MOST_AGENTS = 1000
_POD_START_MS = 300_000  # A pod may wait for a node to be added, and for its image.


def read_workers(root: Section) -> WorkerSettings:
    worker, report = root["worker"], root.report
    pool, hosts = worker["worker_pool"], worker["ssh_hosts"]
    driver, options = _driver(root)
    per_host = worker["max_concurrent_agents_per_host"] or root["agent"]["max_concurrent_agents"]

    # A driver that the file only implies keeps its own sizes, which `worker_pool` then tunes.
    implied: dict[str, Any] = {}
    if not (worker["kind"] or pool["driver"]):
        implied = {"max": len(hosts) or per_host, "warm": 0}
        implied |= {"max_in_flight": per_host, "co_residence": True} if hosts else {}
    elif driver == "agent":  # Each agent says how many runs it takes.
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
        driver=driver,
        options=options,
        max_workers=min(sizes["max"], pool["spend"]["max_concurrent_workers"] or sizes["max"]),
        runs_per_worker=sizes["max_in_flight"],
        ssh_timeout_ms=worker["ssh_timeout_ms"],
        pool={key: value for key, value in sizes.items() if key not in ("driver", "max", "max_in_flight")},
    )


def configure_driver(root: Section, settings: WorkerSettings, folder: Path) -> WorkerSettings:
    """Has the driver judge its options."""
    worker, report = root["worker"], root.report
    chosen_at = worker["worker_pool"].lines.get("driver") or worker.lines.get("kind") or worker.line("ssh_hosts")
    try:
        driver = plugins.worker_driver(settings.driver)
    except plugins.PluginError as error:
        report.error(str(error), chosen_at, error.fix, "dispatch")
        return settings

    profile = root["workers"].named.get(worker["kind"])
    names, options, lines = {spelling(key): key for key in driver.option_keys}, {}, {}
    # The snake_case spelling goes last, and so wins over any other.
    for typed in sorted(settings.options, key=lambda typed: typed in driver.option_keys):
        line = profile.line(typed) if profile else chosen_at
        if (key := names.get(spelling(typed))) is None:
            message = f"{typed} is ignored: the {settings.driver} driver has no such option"
            report.warn(message, line, suggest(typed, driver.option_keys))
        elif settings.options[typed] is not None:
            options[key], lines[key] = settings.options[typed], line
    try:
        # Through JSON, so that they compare equal to those that the pool stored.
        options = msgspec.json.decode(msgspec.json.encode(driver.configure(options, folder)), type=dict[str, Any])
    except OptionError as error:
        if not any(problem.message.startswith("invalid_ssh_destination") for problem in report.problems):
            fix = (
                None
                if profile or worker["ssh_hosts"]
                else "Options go in an entry of `workers`, which worker.kind names."
            )
            report.error(str(error), lines.get(error.key, profile.line() if profile else chosen_at), fix, "dispatch")
    except Exception as error:  # A plugin's bug must cost a reload, not the daemon.
        fix = "Report this to the author of the driver."
        report.error(f"checking the options failed: {error!r}", chosen_at, fix, "dispatch")
    return replace(settings, options=options, disposable=driver.disposable)


def _driver(root: Section) -> tuple[str, dict[str, Any]]:
    worker, profiles, report = root["worker"], root["workers"].named, root.report
    kind, hosts, pool = worker["kind"], worker["ssh_hosts"], worker["worker_pool"]
    choices = {"worker.kind": kind, f"{_POOL}.driver": pool["driver"], "worker.ssh_hosts": hosts}
    chosen = [key for key, value in choices.items() if value]
    for other in chosen[1:]:
        line = worker.line("kind") if kind else pool.line("driver")
        report.error(f"{chosen[0]} cannot be combined with {other}", line, "Keep one of the two.")
    for host in hosts:
        if not host.strip() or host.strip().startswith("-"):
            report.error(f"invalid_ssh_destination: {host!r}", worker.line("ssh_hosts"), "Write [user@]host[:port].")
    for profile in profiles.values():
        if "driver" not in profile.lines:
            report.error(f"{profile.path}.driver is required", profile.line(), "Name the driver, such as local.")
    if kind in profiles:
        return profiles[kind]["driver"] or "local", profiles[kind].options
    if kind:
        fix = suggest(kind, profiles) if profiles else f"Define workers.{kind}, with its driver."
        report.error(f'worker.kind "{kind}" does not match any workers entry', worker.line("kind"), fix)
    return ("static-ssh", {"ssh_hosts": list(hosts)}) if hosts else (pool["driver"] or "local", {})
