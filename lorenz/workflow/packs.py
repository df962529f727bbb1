"""`tools`: the tool packs that are mounted, the tracker's own among them."""

from collections.abc import Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from lorenz.model.plugin_bugs import describe_bug
from lorenz.model.settings import TrackerSettings
from lorenz.sdk import ToolPack, TrackerProvider
from lorenz.workflow import plugins
from lorenz.workflow.keys import OPTIONS
from lorenz.workflow.options import Options, find_plugin, schema_of
from lorenz.workflow.reader import Section, suggest
from lorenz.workflow.secrets import Secrets

LORENZ_PACK = "lorenz"  # Its tools act on the run and its task, so Web serves them, and it is no plug-in.


class Packs:
    def __init__(self, tools: Section, own: Iterable[str], secrets: Secrets, folder: Path) -> None:
        installed, self._report = plugins.installed(plugins.TOOL_PACKS), tools.report
        sections = {name: Section(OPTIONS, f"tools.{name}", None, None, tools.report) for name in own}
        for name, section in tools.named.items():
            if name.lower() == LORENZ_PACK:
                continue
            sections[name.lower() if name.lower() in installed else plugins.anchored(name, folder)] = section
        self._packs: dict[str, ToolPack] = {}
        self.options: dict[str, Options] = {}
        for name, section in sections.items():
            if pack := find_plugin(plugins.tool_pack, name, section, ""):
                self._packs[name] = pack
            options = self.options[name] = Options([section], schema_of(pack), f"tools.{name}")
            options.resolve_texts(secrets, options.values)

    @property
    def skills(self) -> list[str]:
        return [str(skill) for pack in self._packs.values() for skill in pack.skills]

    def configured(self, tracker: TrackerSettings, environ: Mapping[str, str]) -> dict[str, dict[str, Any]]:
        by_pack = {}
        for name, pack in self._packs.items():
            options = self.options[name]
            scope = self._common_scope(name, options)
            for key in options.unknown:
                if key == "scope":
                    continue
                if known := options.table.keys:
                    message = f"tools.{name}.{key} is not supported (known keys: {', '.join(known)})"
                    self._report.error(message, options.line(key), suggest(key, known), "dispatch")
                else:
                    message = f'tools.{name} is not supported by the "{name}" pack'
                    self._report.error(message, options.section.line(), f"Write `{name}: {{}}`.", "dispatch")
            accepted = options.configured(partial(pack.configure, options.completed(environ), tracker, environ))
            by_pack[name] = (accepted or {}) | scope
        return by_pack

    def _common_scope(self, name: str, options: Options) -> dict[str, str]:
        """`scope: all`, which Lorenz itself acts on, and so keeps whatever the pack's `configure` returns."""
        if str(options.values.get("scope")).strip().lower() == "all":
            return {"scope": "all"}
        if "scope" in options.unknown:
            message = f"tools.{name}.scope can only be all, since this pack has no narrower scope of its own"
            fix = "Without the key, a run moves only its own issue and those that it made."
            self._report.error(message, options.line("scope"), fix, "dispatch")
        return {}

    def check_tool_names(self, provider: TrackerProvider, tracker: TrackerSettings) -> None:
        if len(self._packs) < 2 or self._report.problems:
            return
        owners: dict[str, str] = {}
        connect = cache(partial(provider.connect, tracker))
        for name, pack in self._packs.items():
            try:  # Neither `connect` nor `tools` touches the network.
                tools = [tool.name for tool in pack.tools(tracker.packs[name], tracker, connect())]
            except Exception as error:  # A bug in a plug-in fails the load, and must not end the daemon.
                message = f'listing the tools of the "{name}" pack failed: {describe_bug(error)}'
                self._report.error(message, self.options[name].section.line(), "Tell the plug-in's author.", "dispatch")
                return
            for tool in tools:
                if (owner := owners.setdefault(tool, name)) != name:
                    message = f'tool name collision: {tool} is declared by both the "{owner}" and "{name}" packs'
                    self._report.error(message, self.options[name].section.line(), "Mount only one.", "dispatch")
