"""`forge`: where pull requests go. What the workflow leaves out comes from the repository's `origin`."""

import re
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from lorenz.model.plugin_bugs import describe_bug, require_instance
from lorenz.model.settings import ForgeSettings
from lorenz.sdk import ForgeProvider
from lorenz.workflow import plugins
from lorenz.workflow.options import Options, find_plugin, schema_of
from lorenz.workflow.origin import HTTP_ADDRESS, Origin, OriginUnknown, origin_of, parse_origin
from lorenz.workflow.reader import Section, suggest
from lorenz.workflow.redaction import names_a_secret
from lorenz.workflow.secrets import Secrets
from lorenz.workflow.values import VARIABLE

NO_ORIGIN = "workspace.repo has no origin on a forge"
_REPO = re.compile(r"(?!\.+/)[\w.+-]+(/(?!\.+(/|$))[\w.+-]+)+", re.ASCII)


def read_forge(root: Section, source: str | None, secrets: Secrets, folder: Path, to_run: bool) -> ForgeSettings | None:
    """`source` is `workspace.repo`."""
    section, report = root["forge"], root.report
    for key, value in (section.given | section.options).items():  # No agent gets these, also while they are unused.
        if names_a_secret(key) and isinstance(value, str) and (reference := VARIABLE.fullmatch(value)):
            secrets.variables.add(reference[1])
    if root["delivery"]["via"] != "pull_request":
        if "forge" in root.given:
            report.warn("forge has no effect", section.line(), "Set `delivery.via: pull_request`.")
        return None
    if not (to_run and source):
        return None
    reader = _ForgeReader(section, section.line() or root["delivery"].line("via"), secrets)
    return reader.read(source, folder)


class _ForgeReader:
    def __init__(self, section: Section, line: int | None, secrets: Secrets) -> None:
        self._section, self._line, self._secrets = section, line, secrets

    def read(self, source: str, folder: Path) -> ForgeSettings | None:
        try:
            origin = parse_origin(self._text("repo")) or origin_of(source)  # It names the host that the token is for.
        except OriginUnknown as error:
            origin = None
            if not self._text("endpoint"):  # Or the token of a private server would go to the public site.
                self._refuse("endpoint", str(error), "Mend that, or set forge.provider, forge.endpoint and forge.repo.")
                return None
        section, named = self._section, self._text("provider") or (origin and origin.provider)
        if not named:
            known = ", ".join(sorted(plugins.installed(plugins.FORGES)))
            cause = f"origin, {origin.url}, does not tell it" if origin else NO_ORIGIN
            self._refuse("provider", f"forge.provider is required, since {cause}", f"Use one of: {known}.")
            return None
        name = named.lower() if named.lower() in plugins.installed(plugins.FORGES) else plugins.anchored(named, folder)
        if not (provider := find_plugin(plugins.forge_provider, name, section, "provider")):
            return None
        endpoint, repo = self._endpoint(provider, origin), self._repo(origin)
        api_key = self._resolve("api_key", section["api_key"], secret=True, fallback=provider.token_variable)
        if not (endpoint and repo) or self._secrets.failed:
            return None
        timing = {key: section[key] for key in ("interval_ms", "expect_checks", "checks_start_ms", "checks_timeout_ms")}
        bots = tuple(bot.strip().lower().removeprefix("@") for bot in section["review_bots"])
        settings = ForgeSettings(provider=name, endpoint=endpoint, repo=repo, api_key=api_key, review_bots=bots)
        return self._configured(provider, replace(settings, **timing))

    def _configured(self, provider: ForgeProvider, settings: ForgeSettings) -> ForgeSettings | None:
        options = Options([self._section], schema_of(provider), "forge")
        for key in options.unknown:
            fix = suggest(key, options.table.keys | self._section.table.keys)
            self._section.report.error(f"forge.{key} is no key of {settings.provider}", options.line(key), fix)
        declared = dict(options.table.leaves())
        for name, value in options.values.items():
            if name in declared and isinstance(value, str):
                options.values[name] = self._resolve(name, value, secret=declared[name].secret)
        values = options.completed(self._secrets.environ)
        configured = options.configured(partial(provider.configure, replace(settings, options=values)))
        return None if configured is None else replace(settings, options=configured)

    def _endpoint(self, provider: ForgeProvider, origin: Origin | None) -> str | None:
        """The token goes there, so a host that ssh alone can resolve is never guessed."""
        site, fix = origin.site if origin else provider.public_site, "Give the API's address, as https://HOST/PATH."
        endpoint = self._text("endpoint").rstrip("/")
        if site and not endpoint:
            try:
                endpoint = require_instance(provider.endpoint_of(site), str, "endpoint_of")
            except Exception as error:  # A bug in a plug-in fails the load, and must not end the daemon.
                self._refuse("endpoint", f"forge.endpoint could not be worked out: {describe_bug(error)}", fix)
                return None
        if not endpoint:
            cause = f"origin, {origin.url}, has an alias for its host" if origin else NO_ORIGIN
            self._refuse("endpoint", f"forge.endpoint is required, since {cause}", fix)
            return None
        if not HTTP_ADDRESS.fullmatch(endpoint):
            self._refuse("endpoint", "forge.endpoint must be an HTTP address with no login or query", fix)
            return None
        return endpoint

    def _repo(self, origin: Origin | None) -> str | None:
        typed, fix = self._text("repo"), "Write it as owner/name."
        found = parse_origin(typed) if typed else origin
        if not (repo := found.repo if found else typed.strip("/").removesuffix(".git")):
            self._refuse("repo", f"forge.repo is required, since {NO_ORIGIN}", fix)
            return None
        if not _REPO.fullmatch(repo):
            self._refuse("repo", f"forge.repo is no repository: {repo}", fix)
            return None
        return repo

    def _text(self, key: str) -> str:
        return self._resolve(key, self._section[key], secret=False) or ""

    def _resolve(self, key: str, text: str | None, secret: bool, fallback: str | None = None) -> str | None:
        line = self._section.lines.get(key, self._line)
        return (
            self._secrets.resolve(text, f"forge.{key}", line, secret=secret, fallback=fallback) or ""
        ).strip() or None

    def _refuse(self, key: str, message: str, fix: str) -> None:
        self._section.report.error(message, self._section.lines.get(key, self._line), fix, "dispatch")
