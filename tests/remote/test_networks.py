# ruff: noqa: F811
"""Every client of Lorenz's, behind a real proxy and a private certificate authority."""

import json
import socket
import sys
import traceback
from contextlib import closing
from urllib.parse import quote, urlsplit

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from lorenz.cli.client import ApiError, Client
from lorenz.model.daemon import Endpoint
from lorenz.pool.drivers.kubernetes.cluster import Cluster
from lorenz.remote.errors import OutcomeUnknown
from lorenz.remote.http import HttpClient
from lorenz.sdk import TrackerError, WorkerError
from lorenz.tracker.chat.sockets import first_frame
from lorenz.workflow.redaction import Redactor
from tests.support.company import PASSWORD, Company, company  # noqa: F401
from tests.support.trackers.chat.socket_server import SocketServer
from tests.support.trackers.standin import Response, StandIn

ANSWER = {"items": []}
OPENSSL = pytest.mark.skipif(sys.platform == "darwin", reason="macOS checks certificates itself, in its own words")


class Service(StandIn):
    def __init__(self):
        super().__init__()
        self.sockets = SocketServer(self)

    def handle(self, request):
        return Response(ANSWER)

    def opened(self, peer):
        peer.say(ANSWER)

    def closed(self, peer):
        pass


@pytest.fixture
def service():
    yield (made := Service())
    made.sockets.close()
    made.close()
    assert not made.violations


def write(url):
    return HttpClient("demo", url, {}).request("POST", json={}).data


def download(url):
    return json.loads(b"".join(HttpClient("demo", url, {}).download(f"{url}/file?ticket=hush", "the file")))


def listen(url):
    return first_frame("the socket", f"{url}/?ticket=hush", dict)


@pytest.fixture(params=[write, download, listen])
def reach(request):
    return request.param


@pytest.fixture
def plain(reach, service):
    return service.sockets.url if reach is listen else service.url


@pytest.fixture
def trusted(company, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(company.root_file))


def complaint(reach, url, kind=TrackerError):
    with pytest.raises(kind) as raised:
        reach(url)
    shown = "".join(traceback.format_exception(raised.value, limit=0))  # With the causes that a log would show.
    assert not any(secret in shown for secret in ("hush", PASSWORD, quote(PASSWORD, safe=""), "outcome unknown"))
    assert "REDACTED" not in Redactor(()).text(str(raised.value))
    return str(raised.value)


def test_a_private_authority_is_refused_until_a_variable_names_it(company, reach, plain, monkeypatch):
    url = company.with_tls(plain)
    said = complaint(reach, url)
    assert "TLS certificate shown for 127.0.0.1 is not trusted" in said and "SSL_CERT_FILE" in said

    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        with monkeypatch.context() as patch:
            patch.setenv(variable, str(company.root_file))
            assert reach(url) == ANSWER


@OPENSSL
def test_the_systems_store_is_trusted_even_beside_a_stale_variable(company, reach, plain, monkeypatch):
    monkeypatch.setenv("SSL_CERT_DIR", str(company.store()))  # Only OpenSSL reads it: it moves the system's store.
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/no/such/file")

    assert reach(company.with_tls(plain)) == ANSWER


@OPENSSL
def test_a_refused_certificate_comes_with_the_fix_for_its_cause(company, service, trusted, monkeypatch, tmp_path):
    assert "clock" in complaint(write, company.with_tls(service.url, days_left=-1))
    assert "host name that the certificate is for" in complaint(write, company.with_tls(service.url, address="::1"))

    url, saved = company.with_tls(service.url), tmp_path / "root.cer"
    monkeypatch.setenv("SSL_CERT_FILE", str(saved))
    assert f"SSL_CERT_FILE names {saved}, which can't be read" in complaint(write, url)
    saved.write_bytes(company.root.public_bytes(Encoding.DER))
    assert "not in PEM form" in complaint(write, url)
    assert not service.requests
    saved.write_bytes(b"\xef\xbb\xbf" + company.root_file.read_bytes().replace(b"\n", b"\r\n"))
    assert write(url) == ANSWER


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_proxy_carries_all_but_what_no_proxy_names(company, trusted, reach, plain, monkeypatch, scheme):
    url = company.with_tls(plain)
    monkeypatch.setenv("HTTPS_PROXY", company.proxy(scheme).removeprefix("http://"))
    assert reach(url) == ANSWER and company.carried == [urlsplit(url).port]

    monkeypatch.setenv("NO_PROXY", "example.com, 127.0.0.0/8")
    assert reach(url) == ANSWER and len(company.carried) == 1


def test_a_proxy_in_the_way_is_named_with_the_fix_and_without_its_password(company, trusted, reach, plain, monkeypatch):
    url, company.blocks = company.with_tls(plain), True
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        absent = f"127.0.0.1:{deaf.getsockname()[1]}"
        faults = {
            company.proxy(password=None): "wants a login (status 407). Set HTTPS_PROXY to http:// and then USER:",
            company.proxy(password="hush"): "refused the login (status 407)",
            company.proxy(): "did not connect to 127.0.0.1 (status 403). Have it allow",
            f"http://ann:hush@{absent}": f"the connection through the proxy {absent} failed",
            f"http://ann:hush#1@{absent}": "HTTPS_PROXY is not a proxy's address",
            f"http://127.0.0.1:1/hush@{absent}": "HTTPS_PROXY is not a proxy's address",
            f"socks5://ann:hush@{absent}": "HTTPS_PROXY names a SOCKS proxy",
        }
        for proxy, words in faults.items():
            monkeypatch.setenv("HTTPS_PROXY", proxy)
            assert words in complaint(reach, url)


def test_a_service_without_tls_has_the_proxy_of_its_own_variable(company, reach, plain, monkeypatch):
    monkeypatch.setenv("http_proxy", company.proxy())
    assert reach(plain) == ANSWER and company.carried == [urlsplit(plain).port]

    monkeypatch.setenv("http_proxy", company.proxy(password=None))
    assert "wants a login (status 407). Set HTTP_PROXY" in complaint(reach, plain)


def test_a_proxy_that_answers_for_a_local_service_is_suspected(company, service, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", company.proxy())
    company.blocks = True

    assert complaint(write, service.url).endswith("may have answered. If so, add 127.0.0.1 to NO_PROXY.")


def test_a_write_whose_tunnel_breaks_is_not_repeated(company, trusted, monkeypatch):
    received = []

    async def hang_up(reader, writer):
        received.append(await reader.readuntil(b"{}"))
        writer.close()

    monkeypatch.setenv("HTTPS_PROXY", company.proxy())
    with pytest.raises(OutcomeUnknown):
        write(company.with_tls(f"http://127.0.0.1:{company.listen(hang_up)}"))
    assert len(received) == 1


def test_the_command_line_reaches_its_daemon_past_any_proxy(company, service, monkeypatch):
    def tasks(url):
        return Client(Endpoint(kind="http", address=url), "hush").tasks()

    url = company.with_tls(service.url)
    for variable in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(variable, company.proxy())
    assert "TLS certificate shown for 127.0.0.1" in complaint(tasks, url, ApiError)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(company.root_file))

    assert tasks(service.url) == tasks(url) == ANSWER and not company.carried


@pytest.fixture
def pods(tmp_path):
    def listed(url, cluster=None):
        kubeconfig = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": url} | (cluster or {})}],
        }
        (path := tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        return Cluster({"kubeconfig": str(path), "context": None, "namespace": "ours"}, 30).pods("")

    return listed


def test_a_cluster_with_its_own_authority_is_checked_against_that_alone(company, trusted, service, pods, tmp_path):
    with closing(Company(tmp_path)) as cluster:
        settings = {"certificate-authority": str(cluster.root_file), "proxy-url": company.proxy("https")}

        said = complaint(lambda url: pods(url, settings), company.with_tls(service.url), WorkerError)
        assert said.endswith("must be signed by the kubeconfig's certificate-authority.")
        assert pods(cluster.with_tls(service.url), settings) == [] and len(company.carried) == 2


def test_the_kubernetes_driver_signs_in_to_the_proxy(company, service, pods, monkeypatch):
    url = company.with_tls(service.url)
    monkeypatch.setenv("HTTPS_PROXY", company.proxy(password="hush"))
    assert "refused the login" in complaint(pods, url, WorkerError)
    monkeypatch.setenv("HTTPS_PROXY", company.proxy().removeprefix("http://"))
    assert "TLS certificate shown for 127.0.0.1" in complaint(pods, url, WorkerError)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(company.root_file))

    assert pods(url) == [] and company.carried == [urlsplit(url).port] * 2
