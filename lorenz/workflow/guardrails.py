"""`approvals`, `sandbox`, `workspace.repo` and `agents.<kind>.prices`, which need more than a type to be right."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from lorenz.model.repos import credentials_of, is_url
from lorenz.model.settings import Approvals, Prices, SandboxSettings
from lorenz.workflow.reader import Section
from lorenz.workflow.secrets import Secrets
from lorenz.workflow.values import VARIABLE


def read_approvals(section: Section) -> Approvals:
    for key in ("ask", "deny"):
        if not all(pattern.strip() for pattern in section[key]):
            message = f"{section.dotted(key)} must not contain blank patterns"
            section.report.error(message, section.line(key), 'Remove the item, or write "*" for every request.')
    return Approvals(**section.values())


def read_sandbox(section: Section, workflow: Path, environ: Mapping[str, str]) -> SandboxSettings:
    def paths(key: str) -> Iterator[str]:
        for text in map(str.strip, section[key]):
            if "*" in text:
                message = f"{section.dotted(key)}: {text} is used as typed, since patterns do not expand"
                section.report.warn(message, section.line(key), "Name the folder, which stands for all that is in it.")
            if re.match("~(/|$)", text):
                yield text
            elif path := section.expand(key, text, environ, str(workflow.parent)):
                yield path

    read, write = tuple(paths("read")), tuple(paths("write"))
    return SandboxSettings(enabled=section["enabled"], read=read, write=write, unix_sockets=section["unix_sockets"])


def read_prices(section: Section) -> Prices | None:
    if missing := [key for key in ("input", "output") if key not in section.lines]:
        message = f"{section.path} needs {' and '.join(missing)}"
        section.report.error(message, section.line(), "Give dollars for a million tokens, as {input: 3, output: 15}.")
    return Prices(**section.given) if {"input", "output"} <= section.given.keys() else None


def read_repo(
    section: Section, workflow: Path, environ: Mapping[str, str], secrets: Secrets
) -> tuple[str | None, str | None]:
    """The repository and its base. A leading `~` is left for the machine that has the workspace."""
    report, line = section.report, section.line("repo")
    repo, base = (section["repo"] or "").strip(), (section["base"] or "").strip() or None
    if base and not re.fullmatch(r"[^-\s:*?\[\\][^\s:*?\[\\]*", base):
        report.error(f"workspace.base is no branch, tag or commit: {base}", section.line("base"), "Write, say, main.")
    if not repo:
        if base:
            report.warn("workspace.base has no effect without workspace.repo", section.line("base"), "Set that too.")
        return None, None
    if section["isolation"] == "none":
        report.error('workspace.isolation = "none" does not support workspace.repo', line, "Remove one of them.")
    section.warn_of_variables("repo", repo)
    if (variable := VARIABLE.fullmatch(repo)) and not (repo := environ.get(variable[1], "").strip()):
        report.error(f"workspace.repo is {variable[0]}, which is not set", line, "Set it.", "dispatch")
        return None, None
    if not is_url(repo):
        return (repo if re.match("~(/|$)", repo) else os.path.normpath(workflow.parent / repo)), base
    if login := credentials_of(repo):
        secrets.values.update([login.password or login.user, login.as_typed])
        secrets.variables.update([variable[1]] if variable else [])
    return repo, base


def read_copy(section: Section) -> tuple[str, ...]:
    names, line = [os.path.normpath(name.strip()) for name in section["copy"]], section.line("copy")
    if names and not section["repo"]:
        section.report.error("workspace.copy needs workspace.repo", line, "Set that too, or copy in after_create.")
    for name in names:
        if os.path.isabs(name) or name.split("/")[0] in (".", "..", ".git", "~"):
            fix = "Name it from the top of the repository, as in config/local.env."
            section.report.error(f"workspace.copy: {name} is not a file in the repository's folder", line, fix)
    return tuple(dict.fromkeys(names))
