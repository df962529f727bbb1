import pytest
from hypothesis import given
from hypothesis import strategies as st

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


def streamed(secrets, pieces):
    stream = Redactor(secrets).stream()
    return [stream.piece(piece).replace("[REDACTED]", "#") for piece in pieces]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["use h", "un", "te", "r2 now"], ["use h", "un", "#", " now"]),
        (["hunter", "2", "-", "long, hunter2", "."], ["#", "", "", ", #", "."]),
        (["hun", "gry ", "hunters"], ["hun", "gry ", "hunters"]),
        (["see https://", "example.org"], ["see https://", "example.org"]),
    ],
)
def test_a_secret_is_followed_across_pieces(pieces, expected):
    assert streamed(["hunter2", "hunter2-long", "https://hooks.example/T1/B2/c3d4"], pieces) == expected


@given(st.text("ABCDEF0123", min_size=3, max_size=60), st.sets(st.integers(0, 70)))
def test_however_a_secret_is_cut_only_its_start_gets_through(secret, cuts):
    text, cuts = f"it is {secret}, so", sorted(cuts)
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    before, _, after = "".join(streamed([secret], pieces)).partition("#")
    assert f"it is {secret[: min(11, len(secret) // 2)]}".startswith(before) and before.startswith("it is ")
    assert after.lstrip("#") == ", so"
