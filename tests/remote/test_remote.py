"""What the remote trackers share, against a server that only says what it is told to."""

import socket
import time
from email.utils import formatdate

import pytest

from lorenz.remote import http
from lorenz.remote.errors import OutcomeUnknown, RateLimited, RemoteError
from lorenz.remote.limiter import Pacer, Quota, delay, tool_call
from lorenz.remote.paging import Page, all_pages
from lorenz.remote.signature import HIDDEN, VISIBLE, is_signed, sign
from lorenz.sdk import TrackerError
from tests.support.trackers.standin import Response, StandIn


class Scripted(StandIn):
    def __init__(self):
        super().__init__()
        self.script = []

    def handle(self, request):
        return self.script.pop(0) if self.script else Response({"ok": True})

    def client(self, token="secret-token"):
        return http.HttpClient("demo", self.url, {"Authorization": f"Bearer {token}"})


@pytest.fixture
def server():
    yield (server := Scripted())
    server.close()


@pytest.fixture
def elsewhere():
    yield (server := Scripted())
    server.close()


@pytest.mark.parametrize("form", [lambda: "900", lambda: formatdate(time.time() + 900, usegmt=True)])
def test_a_long_retry_after_pauses_the_account_and_fails_at_once(server, form):
    server.script = [Response({}, 429, {"Retry-After": form()})]

    for _ in range(2):
        with tool_call(), pytest.raises(RateLimited, match=r"can go in (8\d\d|900) s"):
            server.client().request("GET")

    assert len(server.requests) == 1
    assert server.client("another-account").request("GET").status == 200


def test_a_short_retry_after_is_waited_out(server):
    server.script = [Response({}, 429, {"Retry-After": "0.2"})]
    began = time.monotonic()

    assert server.client().request("POST", json={}).data == {"ok": True}
    assert time.monotonic() - began >= 0.2


def test_polls_slow_down_as_a_quota_runs_out_and_tool_calls_do_not():
    def waits(is_tool):
        return [delay(Quota(1000, left, 600), 0, 0, is_tool) for left in (900, 500, 260, 200, 0)]

    assert waits(is_tool=False) == [0, 2, 10, 600, 600]
    assert waits(is_tool=True) == [0, 0, 0, 0, 600]
    assert delay(Quota(1000, 0, 600), 601, 0, False) == delay(Quota(1000, 0, 600, valid_for=30), 31, 0, False) == 0


def test_a_request_whose_turn_is_too_far_off_fails_at_once():
    pacer = Pacer("demo", count=2, seconds=900)
    pacer.wait(), pacer.wait()

    with pytest.raises(RateLimited, match="demo api rate limit"):
        pacer.wait()


def test_the_credential_follows_a_redirect_only_on_its_own_host(server, elsewhere):
    server.script = [Response(None, 301, {"Location": "/moved"})]
    assert server.client().request("GET", "old").status == 200
    assert server.requests[-1].path == "/moved"

    server.script = [Response(None, 307, {"Location": elsewhere.url})]
    for path in ("old", f"{elsewhere.url}/page-2"):
        with pytest.raises(RemoteError, match="another host"):
            server.client().request("GET", path)
    assert elsewhere.requests == []


def test_the_credential_is_sent_as_it_was_meant_and_never_shown(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server.script = [Response({"message": "secret-token has expired"}, 401)]

    with pytest.raises(RemoteError, match=r"demo api status 401: .*\[REDACTED\] has expired.*api_key") as raised:
        server.client("secret-token\n").request("GET")

    assert "secret-token" not in raised.value.body
    assert [request.headers["Authorization"] for request in server.requests] == ["Bearer secret-token"]
    with pytest.raises(RemoteError, match="line break"):
        server.client("secret\ntoken").request("GET")


@pytest.mark.parametrize("mishap", ["timeout", "server_error", "partial_page", "sign_in_page"])
def test_a_write_that_may_have_happened_is_not_repeated(server, mishap):
    server.inject(mishap)

    with pytest.raises(OutcomeUnknown):
        server.client().request("POST", json={}, timeout=0.3 if mishap == "timeout" else None)

    assert len(server.requests) <= 1


def test_a_write_that_never_connected_is_a_plain_failure():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(RemoteError, match=r"^demo api .*Check the network"):
            http.HttpClient("demo", f"http://127.0.0.1:{deaf.getsockname()[1]}", {}).request("POST", timeout=0.2)


@pytest.mark.parametrize(
    ("mishap", "message"),
    [("html_page", "demo list failed: status 502"), ("partial_page", "demo list request failed: ")],
)
def test_an_error_starts_with_the_subject_of_its_request(server, mishap, message):
    server.inject(mishap)

    with pytest.raises(RemoteError, match=f"^{message}"):
        server.client().request("GET", subject="demo list failed:")


def test_a_reply_past_the_limit_is_refused(server, monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 1 << 20)
    server.script = [Response("x" * (2 << 20))]

    with pytest.raises(RemoteError, match="larger than 1 MiB"):
        server.client().request("GET")


@pytest.mark.parametrize(
    ("fetch", "message"),
    [
        (lambda cursor: Page([1], True, f"{cursor}+"), "page_limit_exceeded: things pages=101 max_pages=100"),
        (lambda cursor: Page([1] * 2501, True, f"{cursor}+"), "item_limit_exceeded: things items=5002 max_items=5000"),
        (lambda _: Page([], True, " "), "malformed_cursor: things"),
        (lambda _: Page([], True, "same"), "repeated_cursor: things"),
        (lambda _: Page([], None), "malformed_page: things"),
    ],
)
def test_the_page_guard(fetch, message):
    with pytest.raises(TrackerError, match=f"^demo_pagination_{message}"):
        all_pages("demo", "things", fetch)


def test_a_signature_is_always_the_last_line_and_outside_code():
    assert sign(sign("Plan") + "\n\nDone", HIDDEN) == f"Plan\n\nDone\n\n{HIDDEN}"
    assert sign("```py\nopen") == f"```py\nopen\n```\n\n{VISIBLE}"
    assert sign("````\n```\n````") == f"````\n```\n````\n\n{VISIBLE}"
    assert is_signed(sign("Plan").replace("\n", "\r\n") + "\r\n")
    assert not is_signed(f"Why?\n\n> Plan\n> {VISIBLE}")


def test_a_download_from_another_host_carries_no_credential_and_follows_no_redirect(server, elsewhere):
    elsewhere.script = [Response(b"a log"), Response(None, 302, {"Location": server.url})]

    assert b"".join(server.client().download(f"{elsewhere.url}/file?sig=signed", "the log")) == b"a log"
    with pytest.raises(RemoteError, match="the log status 302"):
        list(server.client().download(f"{elsewhere.url}/file?sig=signed", "the log"))

    assert [request.headers["Authorization"] for request in elsewhere.requests] == [None, None]
    assert not server.requests


def test_a_service_on_https_cannot_point_to_a_download_in_the_clear(server):
    client = http.HttpClient("demo", server.url.replace("http:", "https:"), {})

    with pytest.raises(RemoteError, match="not HTTPS"):
        list(client.download(f"{server.url}/file", "the log"))

    assert not server.requests
