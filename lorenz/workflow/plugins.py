"""Plug-ins, found by entry point or as `./file.py#name`. The built-in ones are entry points too."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, cast

from lorenz.model.plugin_bugs import describe_bug
from lorenz.sdk import AgentExecutor, ForgeProvider, ToolPack, TrackerProvider, WorkerDriver
from lorenz.workflow.errors import did_you_mean

TRACKERS, TOOL_PACKS, WORKER_DRIVERS = "lorenz.trackers", "lorenz.tool_packs", "lorenz.worker_drivers"
EXECUTORS, FORGES = "lorenz.agent_executors", "lorenz.forges"
MANUAL = "docs/plugins.md"
_JAVASCRIPT = re.compile(r"\.[cm]?[jt]s$|^@[^/]+/|^file:")


class PluginError(LookupError):
    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.fix = fix


_all_entry_points = cache(entry_points)  # Each search reads every installed package's metadata.


def installed(group: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in _all_entry_points().select(group=group)}


@cache
def tracker_provider(kind: str) -> TrackerProvider:
    missing = f"tracker_provider_unavailable: unsupported tracker.kind: {kind} (known kinds: "
    return cast(TrackerProvider, _load(TRACKERS, kind, missing, "tracker_provider", TrackerProvider))


@cache
def forge_provider(name: str) -> ForgeProvider:
    missing = f"unsupported forge.provider: {name} (known forges: "
    return cast(ForgeProvider, _load(FORGES, name, missing, "forge_provider", ForgeProvider))


@cache
def tool_pack(name: str) -> ToolPack:
    missing = f"unsupported tool pack: {name} (known tool packs: "
    return cast(ToolPack, _load(TOOL_PACKS, name, missing, "tool_pack", ToolPack))


@cache
def worker_driver(name: str) -> WorkerDriver:
    missing = f"worker_pool_driver_unavailable: {name} (known kinds: "
    return cast(WorkerDriver, _load(WORKER_DRIVERS, name, missing, "worker_pool_driver", WorkerDriver))


@cache
def agent_executor(name: str) -> AgentExecutor:
    missing = f"{name} (known executors: acp{', ' if installed(EXECUTORS) else ''}"
    return cast(AgentExecutor, _load(EXECUTORS, name, missing, "agent_executor", AgentExecutor))


def anchored(name: str, folder: Path) -> str:
    """A file's specifier made absolute, so that every process finds the same plug-in."""
    path, mark, attribute = _split(name)
    if not path.endswith(".py"):
        return name
    return f"{os.path.normpath(folder / os.path.expanduser(path))}{mark}{attribute}"


def _split(name: str) -> tuple[str, str, str]:
    """A folder's name may hold a `#` too."""
    return name.rpartition("#") if "#" in os.path.basename(name) else (name, "", "")


def _load(group: str, name: str, missing: str, role: str, expected: type) -> Any:
    known, (path, _, attribute) = installed(group), _split(name)
    load: Callable[[], Any]
    if name in known:
        load, fix = known[name].load, f"Reinstall or upgrade the package that provides {known[name].value}."
    elif path.endswith(".py"):
        if not attribute.isidentifier():
            raise PluginError(f"{role}_invalid_specifier: {name}", "Name an object in the file: ./file.py#name.")
        load, fix = lambda: _object_in(path, attribute), f"Correct {path}; {MANUAL} has an example."
    elif _JAVASCRIPT.search(path):
        fix = f"Plug-ins are Python now: name one as ./file.py#name, or install it as a package. See {MANUAL}."
        raise PluginError(f"{role}_unavailable: {name} names a JavaScript module", fix)
    else:
        otherwise = f"Use one of these, or a Python plug-in ({MANUAL}); JavaScript packages do not load."
        raise PluginError(f"{missing}{', '.join(sorted(known))})", did_you_mean(name, known) or otherwise)
    try:
        plugin = load()
    except (Exception, SystemExit) as error:  # Importing someone else's code can raise anything.
        raise PluginError(f"{role}_module_invalid: {name}: {describe_bug(error)}", fix) from error
    if isinstance(plugin, type) and issubclass(plugin, expected):
        fix = f"It is a class. Add a line such as `plugin = {plugin.__name__}()`, and name that object."
    if not isinstance(plugin, expected):
        raise PluginError(f"{role}_module_invalid: {name} is not a {expected.__name__} instance", fix)
    if mistake := _mistake_in(plugin):
        raise PluginError(f"{role}_module_invalid: {name}: {mistake.fault}", mistake.fix)
    return plugin


class _Mistake(NamedTuple):
    fault: str
    fix: str


def _mistake_in(plugin: object) -> _Mistake | None:
    """One that Python lets pass, and that would show only later, as something else."""
    for attribute in ("option_keys", "secret_keys", "packs", "skills"):
        if isinstance(text := getattr(plugin, attribute, None), str) and text:
            return _Mistake(f"its {attribute} is one string", f'Make it a tuple, with a comma: ("{text}",).')
    if isinstance(plugin, WorkerDriver) and plugin.disposable and type(plugin).provision is WorkerDriver.provision:
        fix = "Define `provision` and `destroy`, or set `disposable = False` if its machines exist already."
        return _Mistake("it is disposable, but has no `provision`", fix)
    return None


def _object_in(path: str, name: str) -> object:
    if not hasattr(module := _module(path), name):
        raise AttributeError(f"the file defines no `{name}`")
    return getattr(module, name)


@cache
def _module(path: str) -> ModuleType:
    """Loaded once, so new code needs a restart, as a package's does."""
    spec = spec_from_file_location(f"lorenz_plugin_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
