"""The manual's lists, held against the source."""

import re
from pathlib import Path

from lorenz.cli.commands import COMMANDS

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
