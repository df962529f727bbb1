"""Settings, addresses and texts, which need no server."""

import pytest

from lorenz.forges.github import logs, provider
from lorenz.remote.github_settings import graphql_of
from lorenz.sdk import ForgeSettings, OptionError

KEY = "-----BEGIN RSA PRIVATE KEY-----"


def settings(**fields):
    given = {"endpoint": "https://github.example/api/v3", "repo": "acme/shop", "api_key": "a-token"} | fields
    return ForgeSettings(provider="github", **given)


@pytest.mark.parametrize(
    ("site", "rest", "graphql"),
    [
        ("https://github.com", "https://api.github.com", "https://api.github.com/graphql"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com", "https://api.acme.ghe.com/graphql"),
        ("https://git.example:8443", "https://git.example:8443/api/v3", "https://git.example:8443/api/graphql"),
        ("https://api.example", "https://api.example/api/v3", "https://api.example/api/graphql"),
    ],
)
def test_each_kind_of_site_has_its_addresses(site, rest, graphql):
    assert (provider.endpoint_of(site), graphql_of(rest)) == (rest, graphql)
    assert provider.connect(settings(endpoint=rest)).git_access().url == f"{site}/acme/shop.git"


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"api_key": None}, "forge.api_key is required"),
        ({"repo": "acme/.."}, "forge.repo must be owner/name"),
        ({"repo": "acme/shop/pulls"}, "forge.repo must be owner/name"),
        ({"options": {"private_key": KEY}}, "forge.app_id must be"),
        ({"options": {"app_id": "1"}}, "forge.private_key must be the text"),
        ({"options": {"app_id": "1", "private_key": "~/app.pem"}}, "forge.private_key must be the text"),
    ],
)
def test_a_wrong_setting_is_named(fields, problem):
    with pytest.raises(OptionError, match=problem):
        provider.configure(settings(**fields))


def test_an_app_needs_no_token():
    options = {"app_id": "Iv23liExample", "private_key": KEY}

    assert provider.configure(settings(api_key=None, options=options)) == options


@pytest.mark.parametrize("chunk", [1, 7, 64, 10_000])
def test_the_first_error_and_the_end_survive_however_a_log_arrives(monkeypatch, chunk):
    monkeypatch.setattr(logs, "PART_BYTES", 200)
    monkeypatch.setattr(logs, "AFTER_ERROR_BYTES", 50)
    for before, after in [(0, 0), (0, 300), (300, 0), (300, 5), (300, 20), (80, 80), (300, 300)]:
        log = b"step\n" * before + b"cause\n##[error]first\n" + b"tidy\n" * after + b"end\n"

        kept = logs.bounded(log[start : start + chunk] for start in range(0, len(log), chunk))

        assert b"cause\n##[error]first\n" in kept and kept.endswith(b"end\n")
        assert len(kept) <= 2 * (200 + len(logs.GAP))
        assert kept == log or logs.GAP in kept


def test_an_endless_log_is_not_read_to_its_end(monkeypatch):
    monkeypatch.setattr(logs, "MAX_READ_BYTES", 1000)

    assert logs.bounded(iter(lambda: b"line\n", None)).endswith(logs.GAP)
