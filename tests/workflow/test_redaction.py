import pytest

from lorenz.workflow.redaction import Redactor

redactor = Redactor(["hunter2", "hunter2-long", "ab"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ab hunter2-long hunter2", "ab # #"),
        ("Authorization: Bearer a.b-c next", "Authorization: Bearer # next"),
        ("a bearer token. Bearer tokens, Bearer token.x", "a bearer token. Bearer tokens, Bearer #"),
        ("sent Basic dXNlcjpwYXNz, as in Basic usage", "sent Basic #, as in Basic usage"),
        ("https://me:p@ss@host/a@b", "https://#@host/a@b"),
        ("read op://vault/item/key now", "read # now"),
        ("GITHUB_TOKEN=x&Api-Key: y, password='a b' z", "GITHUB_TOKEN=#&Api-Key: #, password='#' z"),
        (r'{\"secret\": \"x\", "inputTokens": 5}', r'{\"secret\": \"#\", "inputTokens": 5}'),
        ("if token == other", "if token == other"),
    ],
)
def test_text(text, expected):
    once = redactor.text(text)
    assert once == redactor.text(once) == expected.replace("#", "[REDACTED]")


def test_values_keep_their_shape_and_their_numbers():
    usage = {"inputTokens": 5, "token": 7, "tokenUsage": {"model": "m"}, "secret": None}
    assert redactor.value({"usage": usage, "list": [{"apiKey": "x"}, "hunter2"]}) == {
        "usage": usage,
        "list": [{"apiKey": "[REDACTED]"}, "[REDACTED]"],
    }


def test_deep_nesting_neither_crashes_nor_leaks():
    value = "hunter2"
    for _ in range(5000):
        value = [value]
    assert "hunter2" not in str(redactor.value(value))
