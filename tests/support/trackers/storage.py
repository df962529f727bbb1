"""A service's file storage, on another origin. It wants a signed address, and must never get the service's token."""

import uuid

from tests.support.trackers.standin import Response, StandIn


class Storage(StandIn):
    def __init__(self):
        self.files, self.public, self.signatures = {}, set(), {}
        super().__init__()

    def signed(self, path, parameter="signature"):
        """A new address each time."""
        self.signatures[signature := uuid.uuid4().hex] = path
        return f"{self.url}{path}?{parameter}={signature}"

    def handle(self, request):
        assert not (request.headers["Authorization"] or request.headers["PRIVATE-TOKEN"])
        is_signed = request.path in map(self.signatures.get, request.query.values())
        if not (is_signed or request.path in self.public):
            return Response({"error": "unauthorized"}, 401)
        content = self.files[request.path]
        kind = "text/html" if content.startswith(b"<html") else "application/octet-stream"
        return Response(content, headers={"Content-Type": kind})

    def close(self):
        super().close()
        assert not self.violations, self.violations[0]
