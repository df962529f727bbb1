"""The manual's lists, held against the source."""

import re
from pathlib import Path
from typing import get_args

from lorenz.cli.commands import COMMANDS
from lorenz.model.bridges import BRIDGES, install_hint
from lorenz.model.snapshot import Reason

ROOT = Path(__file__).parents[2]
# An event's name where it is spelt out in the call that logs it. The few that are computed escape this.
LOGGED = re.compile(r'(?:draft\.log|Notice|transcript\.record|self\._report|self\._close)\(\s*(?:case, )?"(\w+)"')


def names_in(page, start, end):
    return set(re.findall(r"`(\w+)`", (ROOT / "docs" / page).read_text().partition(start)[2].partition(end)[0]))


def test_every_command_is_in_the_first_table():
    assert set(COMMANDS) - names_in("cli.md", "| Command |", "\n\n") == set()


def test_every_event_is_in_the_tables():
    logged = {name for path in ROOT.glob("lorenz/**/*.py") for name in LOGGED.findall(path.read_text())}
    assert {"run_started", "worker_joined", "steering"} <= logged
    listed = names_in("http.md", "## Events", "```") | names_in("workers.md", "## Events", "\n## ")
    assert {name.removeprefix("worker_pool_") for name in logged} - listed == set()


def test_every_reason_and_finding_of_why_is_explained():
    reasons = {reason for reason in get_args(Reason) if not reason.startswith("worker_")}  # Those are in workers.md.
    assert reasons - names_in("troubleshooting.md", "## One issue doesn't run", "\n## ") == set()
    findings = set(re.findall(r'(?:yield|return) "(\w+)", ', (ROOT / "lorenz/web/views/why.py").read_text()))
    assert {"paused", "no_work"} <= findings
    assert findings - names_in("troubleshooting.md", "## Nothing runs", "\n## ") == set()


def test_the_install_commands_name_the_tested_bridges():
    def commands_in(page):
        return set(re.findall(r"npm install -g [^\s`]+", (ROOT / page).read_text()))

    assert commands_in("docs/agents.md") == set(map(install_hint, BRIDGES))
    assert commands_in("README.md") == commands_in("docs/getting-started.md") == {install_hint("claude")}
