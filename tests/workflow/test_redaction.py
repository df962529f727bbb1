import re
from concurrent.futures import ThreadPoolExecutor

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


KEY = "sk-test-Qx7Zr2Lm9Vb4Nc8Kd1Fg5Hj3"
PEM = "-----BEGIN KEY-----\nb3BlbnNzaC1rZXktdjEAAAAA\nQyNTUxOQAAACDx7Zr2Lm9Vb4\n-----END KEY-----"


def test_the_credentials_of_the_process_are_known(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    assert Redactor(()).code(f"token = postgres({KEY})") == "token = postgres([REDACTED])"


@pytest.mark.parametrize(
    ("secrets", "text", "expected"),
    [
        (['pa"ss/wörd'], r'{"a": "pa\"ss/w\u00f6rd"} ?p=pa%22ss%2Fw%C3%B6rd', '{"a": "#"} ?p=#'),
        ([PEM], "b3BlbnNzaC1rZXktdjEAAAAA\r\n", "#\r\n"),
        ([KEY], f"starts {KEY[:20]}… ends …{KEY[-17:]}, as sk-test- does", "starts #… ends …#, as sk-test- does"),
        ([KEY], f"a {KEY[:3]}[truncated]{KEY[-5:]} b", "a #[truncated]# b"),
        (["abc123", "123xyz"], "abc123xyz abc123abc123", "# ##"),
        (["https://hooks.example/T1/B2/c3d4"], "https://hooks.example/docs", "https://hooks.example/docs"),
    ],
    ids=["escaped", "one line", "shortened", "cut", "overlapping", "a like address"],
)
def test_a_secret_is_known_in_other_spellings_and_in_part(secrets, text, expected):
    assert Redactor(secrets).text(text) == expected.replace("#", "[REDACTED]")


def test_a_secret_inside_a_key_is_masked():
    assert Redactor([KEY]).value({f"/v1?k={KEY}": 1}) == {"/v1?k=[REDACTED]": 1}


def streamed(secrets, pieces):
    stream = Redactor(secrets).stream()
    return [shown.replace("[REDACTED]", "#") for shown in [*map(stream.piece, pieces), stream.end()]]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["use h", "un", "te", "r2 now"], ["use ", "", "", "# now", ""]),
        (["hunter", "2", "-", "long, hunter2", "."], ["", "", "", "#, ", "#.", ""]),
        (["hun", "gry ", "hunters"], ["", "hungry ", "hunters", ""]),
        (["see https://", "example.org"], ["see ", "https://example.org", ""]),
        (["it ends with ", "h"], ["it ends with ", "", "h"]),
        (["cut off in hunte"], ["cut off in ", "#"]),
    ],
)
def test_what_may_start_a_secret_is_held_back_until_it_can_be_told(pieces, expected):
    assert streamed(["hunter2", "hunter2-long", "https://hooks.example/T1/B2/c3d4"], pieces) == expected


@pytest.mark.parametrize("secret", [KEY, PEM, "ababab1", "aaaa"], ids=["key", "lines", "repeats", "one letter"])
def test_every_split_of_a_secret_in_three_shows_none_of_it(secret):
    for first in range(len(secret) + 1):
        for second in range(first, len(secret) + 1):
            pieces = [f"it is {secret[:first]}", secret[first:second], f"{secret[second:]}, so"]
            assert "".join(streamed([secret], pieces)) == "it is #, so"


@given(st.lists(st.text("abc", min_size=3, max_size=7), max_size=3), st.lists(st.text("abc ", max_size=5)))
def test_a_stream_shows_what_the_whole_text_would(secrets, pieces):
    shown = "".join(streamed(secrets, [*pieces, "."]))
    whole = Redactor(secrets).exact("".join(pieces) + ".").replace("[REDACTED]", "#")
    assert re.sub("#+", "#", shown) == re.sub("#+", "#", whole)


def test_an_open_stream_honours_what_is_learnt():
    learner = Redactor(())
    stream = learner.stream()
    assert stream.piece(f"known too late: {KEY[:5]}").endswith(KEY[:5])
    learner.learn(KEY)
    assert "".join(map(stream.piece, f"{KEY[5:]}, then {KEY}.")) == "[REDACTED], then [REDACTED]."
    assert Redactor(()).text(KEY) == KEY


def test_threads_lose_nothing_that_they_teach():
    learner, secrets = Redactor(()), [f"<secret {number}>" for number in range(300)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(learner.learn, secrets))
    assert learner.exact("".join(secrets)) == "[REDACTED]" * 300


def test_a_tools_arguments_lose_known_secrets_and_keep_their_code():
    arguments = {"s3cr3t-value": ["token = next()", "a s3cr3t-value", 1, None]}

    assert Redactor(["s3cr3t-value"]).code_in(arguments) == {"[REDACTED]": ["token = next()", "a [REDACTED]", 1, None]}
