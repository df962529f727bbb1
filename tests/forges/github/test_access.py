"""Sign-in as an App, and what the doctor says of a credential."""

import time
from functools import cache

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from lorenz.sdk import ForgeError
from tests.support.forges.github.backend import GitHub
from tests.support.forges.github.server import APP_ID
from tests.support.forges.protocol import on

pytestmark = on(GitHub)


@cache
def key(name):
    return rsa.generate_private_key(65537, 2048)


def pem(name="installed"):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    return key(name).private_bytes(*form).decode()


def as_app(backend, **options):
    backend.server.app_key = key("installed").public_key()
    del backend.server.tokens[backend.secret]  # It is still in the settings, as GITHUB_TOKEN may be.
    return backend.connect(options={"app_id": str(APP_ID)} | (options or {"private_key": pem()}))


def test_an_app_uses_one_token_for_the_api_and_for_git(backend, pull):
    forge = as_app(backend)

    assert forge.read(pull.number).state == "open"
    access = forge.git_access()

    assert list(backend.server.tokens) == [access.password]
    assert (access.url, access.user) == (f"{backend.server.url}/acme/shop.git", "x-access-token")


def test_a_key_may_be_on_one_line(backend, pull):
    assert as_app(backend, private_key=pem().replace("\n", "\\n")).find("work") == pull.number


def test_a_token_is_renewed_while_it_would_still_last_through_a_push(backend, pull, monkeypatch):
    forge, clock = as_app(backend), time.time

    def token_after(minutes):
        monkeypatch.setattr(time, "time", lambda: clock() + minutes * 60)
        return forge.git_access().password

    first = token_after(0)
    assert token_after(45) == first
    assert token_after(55) != first

    monkeypatch.setattr(time, "time", lambda: clock() + 3 * 3600)
    assert forge.read(pull.number).state == "open"
    assert len(backend.server.tokens) == 3


def test_a_revoked_token_is_replaced_and_the_write_happens_once(backend, pull):
    forge = as_app(backend)
    forge.git_access()
    backend.server.tokens.clear()

    forge.comment(pull.number, "Done")

    assert backend.comments(pull.number) == ["Done"]


def test_a_failed_renewal_is_an_error_and_is_tried_again(backend):
    forge = as_app(backend)
    backend.server.inject("empty_reply", when=lambda request: request.method == "POST")
    with pytest.raises(ForgeError):
        forge.git_access()

    backend.server.heal()
    assert forge.git_access().password in backend.server.tokens


def test_a_log_does_not_show_the_apps_token(backend, pull):
    forge = as_app(backend)
    token = forge.git_access().password
    backend.ci(pull.head, "failed", log=f"echo {token}\n")

    log = forge.log(forge.read(pull.number).checks[0])

    assert log.startswith("echo ") and token not in log


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (lambda: {"private_key": pem("another")}, "that the private key is that App's"),
        (lambda: {"private_key": pem()[:200]}, "is not an RSA key in PEM form"),
    ],
)
def test_a_wrong_key_is_named_and_not_shown(backend, options, cause):
    (finding,) = as_app(backend, **options()).check(None)

    assert finding.status == "error" and cause in finding.message
    assert "MII" not in finding.message and "eyJ" not in finding.message


def test_an_app_that_is_not_installed_is_named(backend):
    forge = as_app(backend)
    backend.server.app_key = None

    with pytest.raises(ForgeError, match="App 4242 is not installed on acme/shop"):
        forge.git_access()


@pytest.mark.parametrize("connect", [GitHub.connect, as_app], ids=["token", "app"])
def test_the_doctor_tries_each_permission_and_changes_nothing(backend, repo, connect):
    backend.protect(checks=("test",))
    branches = dict(repo.branches)

    findings = connect(backend).check(None)

    assert [(each.id, each.status) for each in findings] == [
        (name, "ok") for name in ("credential", "push", "pull_requests", "checks")
    ]
    assert findings[-1].message.endswith("Required on main: test")
    assert (repo.branches, repo.pulls) == (branches, {})


@pytest.mark.parametrize(
    ("permission", "cause"),
    [
        ("contents", "may not push to acme/shop: Write access to repository not granted"),
        ("pull_requests", "may not open a pull request"),
        ("actions", "may not read the Actions"),
        ("statuses", "may not read the Commit statuses"),
    ],
)
def test_the_doctor_names_a_permission_that_the_token_lacks(backend, forge, permission, cause):
    backend.server.lacks.add(permission)

    finding = forge.check("main")[-1]

    assert finding.status == "error" and cause in finding.message


def test_the_doctor_names_a_missing_base_and_an_archived_repository(backend, forge):
    assert "has no branch release/2" in forge.check("release/2")[-1].message

    backend.server.is_archived = True
    assert "is archived" in forge.check(None)[-1].message


def test_a_sign_in_page_in_place_of_git_is_no_leave_to_push(backend, forge):
    backend.server.inject("sign_in_page", when=lambda request: ".git/" in request.path)

    finding = forge.check(None)[-1]

    assert (finding.id, finding.status) == ("push", "error")
