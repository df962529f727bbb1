import gzip
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lorenz.remote.errors import RemoteError
from lorenz.remote.http import HttpClient
from tests.support.memory import MIB

pytestmark = pytest.mark.capped
MORE_BYTES = 1536 << 20  # Each thread reserves 72 MiB, and a bus message is copied several times.


@pytest.fixture(autouse=True)
def open_routes(monkeypatch):
    monkeypatch.setattr("lorenz.web.routes.access_to", lambda _: "public")


def tracker_that_sends(status, megabytes, encoding):
    class Reply(BaseHTTPRequestHandler):
        def do_GET(self):
            body = gzip.compress(b" " * MIB) * megabytes
            self.send_response(status)
            self.send_header("Content-Encoding", encoding)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(gzip.compress(body) if "," in encoding else body)

    server = HTTPServer(("127.0.0.1", 0), Reply)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return HttpClient("demo", f"http://127.0.0.1:{server.server_port}", {})


def test_a_compressed_reply_up_to_the_limit():
    assert len(tracker_that_sends(200, 32, "gzip").request("GET").content) == 32 * MIB


@pytest.mark.parametrize(("status", "encoding"), [(200, "gzip"), (200, "gzip, gzip"), (302, "gzip"), (500, "gzip")])
def test_a_reply_that_unpacks_to_gigabytes_is_refused(status, encoding):
    with pytest.raises(RemoteError, match="reply is larger than 32 MiB"):
        tracker_that_sends(status, 2048, encoding).request("GET")
