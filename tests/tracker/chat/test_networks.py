# ruff: noqa: F811
from urllib.parse import urlsplit

from tests.support.company import company  # noqa: F401
from tests.support.trackers.chat.socket_server import watching
from tests.support.trackers.discord.backend import DiscordBackend
from tests.support.trackers.protocol import on
from tests.support.trackers.slack.backend import SlackBackend


@on(SlackBackend, DiscordBackend)
def test_doctor_opens_the_socket_and_mentions_come_through_the_proxy(backend, connection, company, monkeypatch):
    def push():
        return next(finding for finding in connection.client().check() if finding.id == "push")

    sockets = backend.server._sockets
    sockets.url = company.with_tls(sockets.url)
    monkeypatch.setenv("HTTPS_PROXY", company.proxy())
    assert (found := push()).status != "ok" and "TLS certificate" in found.message
    monkeypatch.setenv("SSL_CERT_FILE", str(company.root_file))
    assert push().status == "ok"

    with watching(connection) as watcher:
        watcher.sees(backend.seed("Any").id, "Todo")
        assert company.carried == [urlsplit(sockets.url).port] * 3 and not watcher.errors()
