from types import SimpleNamespace

from click.testing import CliRunner

from lorenz.cli import logs
from lorenz.cli.client import ApiError, Unreachable
from lorenz.cli.target import Target


def test_following_says_once_that_it_is_refused_and_nothing_of_a_restart(monkeypatch):
    refusal = ApiError("unauthorized", "the token is wrong")
    answers = iter([[], Unreachable("the-address", "it restarts"), refusal, refusal, KeyboardInterrupt()])

    def events(*_):
        if isinstance(answer := next(answers), BaseException):
            raise answer
        return answer

    monkeypatch.setattr(logs, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(Target, "source", lambda _: SimpleNamespace(events=events))
    output = CliRunner().invoke(logs.logs, ["--follow"]).output
    assert output.count("the token is wrong") == 1 and "it restarts" not in output
