"""`tracker` and `trackers`: which tracker is in use, its options and its secrets."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from lorenz.model.issue import state_key
from lorenz.model.settings import DeliverySettings, Routing, TrackerSettings
from lorenz.workflow import plugins
from lorenz.workflow.options import Options, find_plugin, schema_of
from lorenz.workflow.packs import Packs
from lorenz.workflow.provider_keys import credential_variables
from lorenz.workflow.reader import Section, suggest
from lorenz.workflow.redaction import names_a_secret
from lorenz.workflow.secrets import Secrets
from lorenz.workflow.symphony import keys as symphony
from lorenz.workflow.values import VARIABLE

_OWN_REFERENCES = ("api_key", "assignee")  # Every tracker has these keys, but its provider names their variables.


class TrackerReader:
    """`settings` is what the file says. `configured` has the provider and the packs check it."""

    def __init__(self, root: Section, secrets: Secrets, folder: Path) -> None:
        self._root, self._secrets, self._report = root, secrets, root.report
        self._sections = self._choose()
        chosen, key = self._sections[-1], "provider" if self._sections[1:] else "kind"
        kind = plugins.anchored((chosen[key] or "").strip(), folder)
        self._kind = kind = kind.lower() if kind.lower() in plugins.installed(plugins.TRACKERS) else kind
        self._provider = provider = find_plugin(plugins.tracker_provider, kind, chosen, key) if kind else None
        self._options = Options(self._sections, schema_of(provider), "tracker")
        self.packs = Packs(root["tools"], self._own_packs(), secrets, folder)
        self.settings = self._read()
        self._withhold_other_credentials()

    def configured(self, environ: Mapping[str, str]) -> TrackerSettings:
        settings, provider, unknown = self.settings, self._provider, self._options.unknown
        if not provider or self._secrets.failed:
            return settings
        if unknown:
            self._refuse(unknown)
        completed = replace(settings, options=self._options.completed(environ))
        options = self._options.configured(partial(provider.configure, completed, environ))
        if options is None:  # The packs build on these options, and would only repeat the complaint.
            return settings
        settings = replace(settings, options=options)
        settings = replace(settings, packs=self.packs.configured(settings, environ))
        self.packs.check_tool_names(provider, settings)
        return settings

    @property
    def usual_review_state(self) -> str:
        starter = self._provider and self._provider.starter
        return starter.review_state if starter else DeliverySettings().review_state

    def board_url(self, settings: TrackerSettings) -> str | None:
        if not self._provider or self._report.problems:
            return None
        try:
            return self._provider.board_url(settings)
        except Exception as error:  # A plug-in's bug costs only the link. Its message might quote a secret.
            message = f"the dashboard has no link to the board: board_url raised {type(error).__name__}"
            self._report.warn(message, self._options.section.line(), "Tell the plug-in's author.")
            return None

    def _refuse(self, unknown: list[str]) -> None:
        """Each of Symphony's options has a fix of its own, and the rest share one."""
        by_fix: dict[str | None, list[str]] = {}
        for name in unknown:
            by_fix.setdefault(symphony.fix_for(f"tracker.{name}", self._kind), []).append(name)
        for fix, names in by_fix.items():
            message = f'unsupported tracker option(s) for kind "{self._kind}": {", ".join(names)}'
            fix = fix or suggest(names[0], self._options.table.keys | self._sections[0].table.keys)
            self._report.error(message, self._options.line(names[0]), fix, "dispatch")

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
        bundle.report = report  # Now that it is the one in use, its faults count.
        if not bundle.given.get("provider", "?" if "provider" in bundle.lines else "").strip():
            fix = f"Add `provider:` with one of: {', '.join(sorted(plugins.installed(plugins.TRACKERS)))}."
            report.error(f"{bundle.path}.provider is required", bundle.line(), fix)
        if "dispatch" in bundle.given and tracker["dispatch"].given:
            message = f"tracker.dispatch is ignored: {bundle.path}.dispatch replaces it whole"
            report.warn(message, tracker.line("dispatch"), "Keep all the dispatch keys in one of the two.")
        return [tracker, bundle]

    def _own_packs(self) -> Iterable[str]:
        """The packs that the provider names, or else the one that has its name."""
        own = self._provider.packs if self._provider else ()
        return {self._kind.rpartition("#")[2]} & plugins.installed(plugins.TOOL_PACKS).keys() if own is None else own

    def _read(self) -> TrackerSettings:
        provider, options, secrets = self._provider, self._options, self._secrets

        def core(key: str) -> Any:
            return next((each for each in reversed(self._sections) if key in each.given), self._sections[0])[key]

        options.resolve_declared(secrets, but=_OWN_REFERENCES)
        if not provider:  # Its secrets must still be masked, and only their names can tell them.
            options.resolve_texts(secrets, filter(names_a_secret, options.values))
        active, terminal = core("active_states"), core("terminal_states")
        if both := [state for state in active if state_key(state) in map(state_key, terminal)]:
            message = f"tracker.active_states: {', '.join(both)} is also terminal, so no issue runs in it"
            self._report.warn(message, options.line("active_states"), "Take it out of one of the two lists.")
        if not active:
            self._report.warn("tracker.active_states is empty, so no issue runs", options.line("active_states"))
        return TrackerSettings(
            provider=self._kind,
            endpoint=core("endpoint") or (provider.default_endpoint if provider else None),
            api_key=options.resolve(secrets, "api_key", core("api_key")) or None,
            assignee=options.resolve(secrets, "assignee", core("assignee")) or None,
            active_states=tuple(map(str.strip, active)),
            terminal_states=tuple(map(str.strip, terminal)),
            dispatch=self._routing(core("dispatch")),
            options=options.values,
            packs={name: options.values for name, options in self.packs.options.items()},
        )

    def _routing(self, dispatch: Section) -> Routing:
        def names(key: str, noun: str) -> tuple[str, ...]:
            found = tuple(dict.fromkeys(name.strip().lower() for name in dispatch[key]))
            if "" in found:
                message = f"tracker.dispatch.{key} must not contain blank {noun}"
                self._report.error(message, dispatch.line(key), "Remove the blank item.")
            return found

        return Routing(
            accept_unrouted=dispatch["accept_unrouted"],
            only_routes=None if dispatch["only_routes"] is None else names("only_routes", "routes"),
            route_label_prefix=dispatch["route_label_prefix"].strip(),
            required_labels=names("required_labels", "labels"),
        )

    def _withhold_other_credentials(self) -> None:
        sections = (self._root["tracker"], *self._root["trackers"].named.values())
        self._secrets.variables.update(credential_variables())
        for section in sections:
            self._secrets.variables.update(_secret_variables(section.given | section.options))


def _secret_variables(options: Mapping[Any, Any], *, are_headers: bool = False) -> Iterator[str]:
    """The variables that a tracker's options name as credentials, at any depth. A header may be `Token $NAME`."""
    for key, value in options.items():
        if isinstance(value, dict):
            yield from _secret_variables(value, are_headers=key == "headers")
        elif are_headers or names_a_secret(str(key)):
            last_word = str(value).rpartition(" ")[2]
            if reference := VARIABLE.fullmatch(last_word):
                yield reference[1]
