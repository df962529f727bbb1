"""The parts that need no server."""

import pytest

from lorenz.forges.gitea import provider
from lorenz.forges.gitea.checks import checks_of, matches
from lorenz.forges.gitea.forge import title_of
from lorenz.forges.gitea.records import Status
from lorenz.sdk import ForgeSettings, OptionError

SETTINGS = {"provider": "gitea", "endpoint": "https://example.com/git/api/v1", "repo": "acme/shop", "api_key": "k"}


def test_a_site_below_a_path_has_its_api_and_its_git_there():
    settings = ForgeSettings(**SETTINGS)

    assert provider.endpoint_of("https://example.com/git/") == settings.endpoint
    assert provider.configure(settings) == {}
    assert provider.connect(settings).git_access().url == "https://example.com/git/acme/shop.git"


@pytest.mark.parametrize(
    ("key", "value"),
    [("api_key", None), ("repo", "git/acme/shop"), ("repo", "acme/.."), ("endpoint", "https://example.com")],
)
def test_a_wrong_setting_is_refused_by_its_key(key, value):
    with pytest.raises(OptionError, match=f"forge.{key}") as raised:
        provider.configure(ForgeSettings(**SETTINGS | {key: value}))

    assert raised.value.key == key


@pytest.mark.parametrize(
    ("state", "description", "expected"),
    [
        ("failure", "Has been cancelled", "cancelled"),
        ("failure", "Cancelled after 3s", "cancelled"),
        ("failure", "Canceled after 1m2s", "cancelled"),
        ("failure", "Cancelled orders are counted twice", "failed"),
        ("a-state-of-a-later-version", "", "pending"),
    ],
)
def test_a_status_is_cancelled_only_in_the_words_of_actions(state, description, expected):
    (check,) = checks_of("abc", [Status(1, "ci", state, description)], [], "https://example.com/acme/shop/pulls/1")

    assert check.state == expected


@pytest.mark.parametrize(
    ("glob", "matched", "missed"),
    [
        ("ci", "ci", "CI"),
        ("ci", "ci", "ci/lint"),
        ("test (a, b)", "test (a, b)", "test a, b"),
        ("*", "a/b", None),
        ("py?", "py3", "py"),
        ("{a,b{c,d}}!", "bd!", "b!"),
        ("[!a-c]x", "dx", "bx"),
        (r"\*", "*", "a"),
        ("{a", None, "a"),
        ("[z-a]", None, "b"),
    ],
)
def test_globs(glob, matched, missed):
    assert matched is None or matches(glob, matched)
    assert missed is None or not matches(glob, missed)


def test_a_title_is_one_line_within_the_limit_and_makes_no_draft():
    assert title_of(" [wip] Add\nthe notes") == '"[wip]" Add the notes'
    assert title_of("Wipe " + "x" * 300) == "Wipe " + "x" * 250
