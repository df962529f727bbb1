from types import SimpleNamespace

from click.testing import CliRunner

from lorenz.cli import logs
from lorenz.cli.client import ApiError, Unreachable
from lorenz.cli.target import Target
from lorenz.cli.transcript import GrowingItems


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


def test_following_prints_each_word_once_and_waits_for_whole_lines():
    ticker = GrowingItems(full=False)

    def news(*texts, still_open=True):
        item = {"id": 1, "kind": "message", "at": None, "run": "run-1", "slot": 0, "open": still_open}
        return [line[-1][0] for line in ticker.news([item | {"text": text} for text in texts])]

    assert news("one\ntw") == ["one"]
    assert news("one\ntwo") == []
    assert news() == ["two"]
    assert news() == []
    assert news("one\ntwo\nthree", still_open=False) == ["three"]
