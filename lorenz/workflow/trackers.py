"""`tracker`, `trackers` and `tools`: which tracker is in use, its options and secrets, and the mounted packs."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from lorenz.model.issue import state_key
from lorenz.model.settings import Routing, TrackerSettings
from lorenz.sdk import OptionError, ToolPack, TrackerProvider
from lorenz.workflow import plugins
from lorenz.workflow.reader import Report, Section, snake_case, spelling, suggest
from lorenz.workflow.redaction import names_a_secret
from lorenz.workflow.secrets import Secrets
from lorenz.workflow.values import VARIABLE

# These credentials are withheld from agents whichever tracker is in use.
KNOWN_FALLBACKS = {
    "linear": {"api_key": "LINEAR_API_KEY", "assignee": "LINEAR_ASSIGNEE"},
    "jira": {"api_key": "JIRA_API_KEY"},
    "slack": {"api_key": "SLACK_BOT_TOKEN", "app_token": "SLACK_APP_TOKEN"},
    "discord": {"api_key": "DISCORD_BOT_TOKEN"},
}


@dataclass
class _Options:
    """A provider's or a pack's options, in snake_case, and where each was written."""

    values: dict[str, Any]
    lines: dict[str, int | None]
    section_line: int | None

    def line(self, key: str) -> int | None:
        return self.lines.get(key, self.section_line)


def _options(sections: Iterable[Section], known: Iterable[str]) -> _Options:
    """A later section wins."""
    names = {spelling(name): name for name in known}
    found = _Options({}, {}, None)
    for section in sections:
        found.section_line = section.line()
        found.lines |= section.lines
        for typed in sorted(section.options, key=lambda typed: typed == snake_case(typed)):
            name, value = names.get(spelling(typed), snake_case(typed)), section.options[typed]
            # An allow-list whose items are all commented out is empty, not absent, which would admit everyone.
            if value is not None or name == "users":
                found.values[name], found.lines[name] = [] if value is None else value, section.line(typed)
    return found


class TrackerReader:
    """`settings` is what the file says. `configured` has the provider and the packs judge it."""

    def __init__(self, root: Section, secrets: Secrets, folder: Path) -> None:
        self._folder = folder
        self._root, self._secrets, self._report = root, secrets, root.report
        self._sections = self._choose()
        self._chosen_by = (self._sections[-1], "provider" if self._sections[1:] else "kind")
        self._kind = plugins.anchored((self._chosen_by[0][self._chosen_by[1]] or "").strip(), folder)
        if self._kind.lower() in plugins.installed(plugins.TRACKERS):
            self._kind = self._kind.lower()
        self._provider: TrackerProvider | None = None
        if self._kind:
            line = self._chosen_by[0].line(self._chosen_by[1])
            self._provider = _plugin(plugins.tracker_provider, self._kind, line, self._report)
        self._options = _options(self._sections, self._provider.option_keys if self._provider else ())
        self._packs = self._mount()
        self.settings = self._read()
        self._withhold_other_credentials()

    def configured(self, environ: Mapping[str, str]) -> tuple[TrackerSettings, tuple[str, ...]]:
        """The settings to run with, and the mounted packs' skills."""
        settings, provider, report = self.settings, self._provider, self._report
        if not provider or self._secrets.failed:
            return settings, ()
        if unknown := [key for key in settings.options if key not in provider.option_keys]:
            message = f'unsupported tracker option(s) for kind "{self._kind}": {", ".join(unknown)}'
            fix = suggest(unknown[0], [*provider.option_keys, *self._sections[0].table.keys])
            report.error(message, self._options.line(unknown[0]), fix, "dispatch")
            settings = replace(settings, options={k: v for k, v in settings.options.items() if k not in unknown})
        options = _configure(partial(provider.configure, settings, environ), self._options, report)
        if options is None:  # The packs build on these options, and would only repeat the complaint.
            return settings, ()
        settings = replace(settings, options=options)
        packs = {name: pack for name, (pack, _) in self._packs.items() if pack}
        by_pack = {name: self._configure_pack(name, pack, settings, environ) for name, pack in packs.items()}
        settings = replace(settings, packs={name: options or {} for name, options in by_pack.items()})
        if len(packs) > 1 and not report.problems:
            self._check_tool_names(provider, packs, settings)
        return settings, tuple(str(skill) for pack in packs.values() for skill in pack.skills)

    def board_url(self, settings: TrackerSettings) -> str | None:
        with suppress(Exception):  # A link is not worth a failed load.
            if self._provider and not self._report.problems:
                return self._provider.board_url(settings)
        return None

    def _choose(self) -> list[Section]:
        """The sections that describe the tracker, weakest first: `tracker`, then its entry of `trackers`."""
        tracker, bundles, report = self._root["tracker"], self._root["trackers"].named, self._report
        kind = (tracker["kind"] or "").strip()
        if not kind:
            if "kind" in tracker.given or "kind" not in tracker.lines:
                fix = f"Add `kind: {next(iter(bundles), 'local')}` under `tracker:` in the front matter."
                if not self._root.lines:
                    fix = f"No settings were found: they go between a --- on the first line and the next ---. {fix}"
                report.error("tracker.kind is required", tracker.line(), fix, "dispatch")
            return [tracker]
        if not bundles:
            return [tracker]
        bundle = bundles.get(kind) or next((b for name, b in bundles.items() if name.lower() == kind.lower()), None)
        if not bundle:
            report.error(f"trackers.{kind} is required by tracker.kind", tracker.line("kind"), suggest(kind, bundles))
            return [tracker, Section(tracker.table, f"trackers.{kind}", None, tracker.line("kind"), report)]
        report.include(bundle.report)
        if not bundle.given.get("provider", "?" if "provider" in bundle.lines else "").strip():
            fix = f"Add `provider:` with one of: {', '.join(sorted(plugins.installed(plugins.TRACKERS)))}."
            report.error(f"{bundle.path}.provider is required", bundle.line(), fix)
        if "dispatch" in bundle.given and tracker["dispatch"].given:
            message = f"tracker.dispatch is ignored: {bundle.path}.dispatch replaces it whole"
            report.warn(message, tracker.line("dispatch"), "Keep all the dispatch keys in one of the two.")
        return [tracker, bundle]

    def _holder(self, key: str) -> Section:
        return next((section for section in reversed(self._sections) if key in section.given), self._sections[0])

    def _read(self) -> TrackerSettings:
        provider, options = self._provider, self._options
        fallbacks = {**KNOWN_FALLBACKS.get(self._kind, {}), **(provider.fallback_env if provider else {})}
        secret_keys = provider.secret_keys if provider else [key for key in options.values if names_a_secret(key)]

        def resolve(key: str, text: str | None) -> str | None:
            secret = key == "api_key" or key in secret_keys or names_a_secret(key)
            line, fallback = options.line(key), fallbacks.get(key)
            return self._secrets.resolve(text, f"tracker.{key}", line, secret=secret, fallback=fallback) or None

        def core(key: str) -> Any:
            return self._holder(key)[key]

        values = dict(options.values)
        for key in dict.fromkeys([*secret_keys, *fallbacks]):
            outer, _, inner = key.partition(".")  # As in `mcp.token`.
            if inner:
                if isinstance(nested := values.get(outer), dict) and isinstance(nested.get(inner), str):
                    values[outer] = nested | {inner: resolve(key, nested[inner])}
            elif key not in ("api_key", "assignee") and isinstance(values.get(key, ""), str):
                resolved = resolve(key, values.pop(key, None))
                values |= {key: resolved} if resolved else {}
        active, terminal = core("active_states"), core("terminal_states")
        if both := [state for state in active if state_key(state) in map(state_key, terminal)]:
            message = f"tracker.active_states: {', '.join(both)} is also terminal, so no issue runs in it"
            self._report.warn(message, options.line("active_states"), "Take it out of one of the two lists.")
        if not active:
            self._report.warn("tracker.active_states is empty, so no issue runs", options.line("active_states"))
        return TrackerSettings(
            provider=self._kind,
            endpoint=core("endpoint") or (provider.default_endpoint if provider else None),
            api_key=resolve("api_key", core("api_key")),
            assignee=resolve("assignee", core("assignee")),
            active_states=tuple(map(str.strip, active)),
            terminal_states=tuple(map(str.strip, terminal)),
            dispatch=self._routing(core("dispatch")),
            options=values,
            packs={name: options.values for name, (_, options) in self._packs.items()},
        )

    def _routing(self, dispatch: Section) -> Routing:
        routes = dispatch["only_routes"]
        if routes is not None:
            routes = tuple(dict.fromkeys(route.strip().lower() for route in routes))
            if "" in routes:
                message = "tracker.dispatch.only_routes must not contain blank routes"
                self._report.error(message, dispatch.line("only_routes"), "Remove the blank item.")
        return Routing(
            accept_unrouted=dispatch["accept_unrouted"],
            only_routes=routes,
            route_label_prefix=dispatch["route_label_prefix"].strip(),
        )

    def _mount(self) -> dict[str, tuple[ToolPack | None, _Options]]:
        installed = plugins.installed(plugins.TOOL_PACKS)
        own = self._provider.packs if self._provider else ()
        sections: dict[str, list[Section]] = {
            name: [] for name in (own if own is not None else {self._kind.rpartition("#")[2]} & installed.keys())
        }
        for name, section in self._root["tools"].named.items():
            sections[name.lower() if name.lower() in installed else plugins.anchored(name, self._folder)] = [section]
        mounted = {}
        for name, given in sections.items():
            pack = _plugin(plugins.tool_pack, name, given[0].line() if given else None, self._report)
            options = _options(given, pack.option_keys if pack else ())
            for key, value in options.values.items():
                if isinstance(value, str):
                    path, line = f"tools.{name}.{key}", options.line(key)
                    options.values[key] = self._secrets.resolve(value, path, line, secret=names_a_secret(key))
            mounted[name] = pack, options
        return mounted

    def _withhold_other_credentials(self) -> None:
        for fallbacks in KNOWN_FALLBACKS.values():
            self._secrets.variables.update(variable for key, variable in fallbacks.items() if key != "assignee")
        for section in (self._root["tracker"], *self._root["trackers"].named.values()):
            for key, value in (section.given | section.options).items():
                if names_a_secret(key) and isinstance(value, str) and (reference := VARIABLE.fullmatch(value)):
                    self._secrets.variables.add(reference[1])

    def _configure_pack(
        self, name: str, pack: ToolPack, settings: TrackerSettings, environ: Mapping[str, str]
    ) -> dict[str, Any] | None:
        options = self._packs[name][1]
        for key in options.values.keys() - set(pack.option_keys):
            if pack.option_keys:
                message = f"tools.{name}.{key} is not supported (known keys: {', '.join(pack.option_keys)})"
                self._report.error(message, options.line(key), suggest(key, pack.option_keys), "dispatch")
            else:
                message = f'tools.{name} is not supported by the "{name}" pack'
                self._report.error(message, options.section_line, f"Write `{name}: {{}}`.", "dispatch")
        known = {key: value for key, value in options.values.items() if key in pack.option_keys}
        return _configure(partial(pack.configure, known, settings, environ), options, self._report)

    def _check_tool_names(
        self, provider: TrackerProvider, packs: dict[str, ToolPack], settings: TrackerSettings
    ) -> None:
        client = provider.connect(settings)  # Neither this nor `tools` touches the network.
        owners: dict[str, str] = {}
        for name, pack in packs.items():
            for tool in pack.tools(settings.packs[name], settings, client):
                if (owner := owners.setdefault(tool.name, name)) != name:
                    message = f'tool name collision: {tool.name} is declared by both the "{owner}" and "{name}" packs'
                    self._report.error(message, self._packs[name][1].section_line, "Mount only one.", "dispatch")


def _plugin(find: Callable[[str], Any], name: str, line: int | None, report: Report) -> Any:
    try:
        return find(name)
    except plugins.PluginError as error:
        report.error(str(error), line, error.fix, "dispatch")
        return None


def _configure(configure: Callable[[], dict[str, Any]], options: _Options, report: Report) -> dict[str, Any] | None:
    try:
        return configure()
    except Exception as failure:  # A plugin's bug must cost a reload, not the daemon.
        for error in failure.exceptions if isinstance(failure, ExceptionGroup) else [failure]:
            if isinstance(error, OptionError):
                report.error(str(error), options.line(error.key), None, "dispatch")
            else:
                fix = "Report this to the author of the provider or pack."
                report.error(f"checking the options failed: {error!r}", options.section_line, fix, "dispatch")
        return None
