from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from lorenz.cli.runs import runs
from lorenz.cli.target import Target
from lorenz.web.views.runs import runs_view
from tests.support.records import run_record, write_ledger


@pytest.fixture
def ask(tmp_path, monkeypatch):
    records = [run_record(1, outcome="failed"), run_record(2, "ENG-2", "failed", tokens=40, cost=0.5)]
    ledger = write_ledger(tmp_path / "ledger.db", records)

    def ask(*options, lacks=None):
        def reply(query):
            return {name: value for name, value in runs_view(ledger, (), query, "").items() if name != lacks}

        monkeypatch.setattr(Target, "source", lambda _: SimpleNamespace(runs=reply))
        return CliRunner().invoke(runs, options)

    return ask


@pytest.mark.parametrize(
    ("issue", "spend"),
    [
        ("eng-1", "Not counted here: 1 run went to 1 issue not landed."),
        ("ENG-2", "Not counted here: $0.5000 and 40 tokens went to 1 issue not landed, in 1 run."),
        ("ENG-9", "Nothing in this selection was spent on issues that have not landed."),
    ],
)
def test_outcomes_speak_only_of_the_selection_and_of_what_was_reported(ask, issue, spend):
    assert ask("--outcomes", "--issue", issue).output.splitlines()[1:] == ["No issue landed in this selection.", spend]


@pytest.mark.parametrize("options", [("--outcomes",), ("--agent", "codex"), ("--since", "1h", "--json")])
def test_an_option_that_the_daemon_would_ignore_is_refused(ask, options):
    refused = ask(*options, lacks="since")
    assert refused.exit_code == 1 and f"too old for {options[0]}. Run `lorenz restart`" in refused.output
    assert (ask(*options).exit_code, ask("--failed", lacks="since").exit_code) == (0, 0)
