"""Trackers, tool packs and worker drivers, found through entry points. The built-in ones are found that way too."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from lorenz.sdk import ToolPack, TrackerProvider
from lorenz.workflow.errors import nearest

TRACKERS, TOOL_PACKS, WORKER_DRIVERS = "lorenz.trackers", "lorenz.tool_packs", "lorenz.worker_drivers"


class PluginError(LookupError):
    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.fix = fix


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=group)}


@cache
def tracker_provider(kind: str) -> TrackerProvider:
    missing = f"tracker_provider_unavailable: unsupported tracker.kind: {kind} (known kinds: "
    provider: TrackerProvider = _load(TRACKERS, kind, missing, "tracker_provider", TrackerProvider)
    return provider


@cache
def tool_pack(name: str) -> ToolPack:
    missing = f"unsupported tool pack: {name} (known tool packs: "
    pack: ToolPack = _load(TOOL_PACKS, name, missing, "tool_pack", ToolPack)
    return pack


@cache
def worker_driver(name: str) -> Any:
    missing = f"worker_pool_driver_unavailable: {name} (known kinds: "
    return _load(WORKER_DRIVERS, name, missing, "worker_pool_driver", object)


def _load(group: str, name: str, missing: str, role: str, expected: type) -> Any:
    known = installed(group)
    if name not in known:
        near = nearest(name, known)
        fix = f"Did you mean {near}?" if near else f"Use one of these, or install a package that adds it to {group}."
        raise PluginError(f"{missing}{', '.join(sorted(known))})", fix)
    fix = f"Reinstall or upgrade the package that provides {known[name].value}."
    try:
        plugin = known[name].load()
    except Exception as error:  # Importing someone else's code can raise anything.
        raise PluginError(f"{role}_module_invalid: {name}: {error!r}", fix) from error
    if not isinstance(plugin, expected):
        raise PluginError(f"{role}_module_invalid: {name} is not a {expected.__name__} instance", fix)
    return plugin
