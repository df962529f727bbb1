"""The HTTP client of every remote tracker and forge. A subclass reads its service's rate limits."""

import math
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from http.cookiejar import DefaultCookiePolicy
from typing import Any
from urllib.parse import quote, urljoin

import orjson
import requests
import urllib3

from lorenz import __version__
from lorenz.remote import transport
from lorenz.remote.errors import RateLimited, RemoteError, Unavailable, excerpt, outcome_unknown
from lorenz.remote.limiter import Quota, Refusal, deadline, limiter_for, timing
from lorenz.remote.proxies import LOGIN_REQUIRED, proxy_for
from lorenz.workflow.redaction import Redactor

RETRIES = 4
MAX_REDIRECTS = 3
MAX_REPLY_BYTES = 32 << 20
MAX_PAUSE_SECONDS = 3600  # A wrong clock or header must not silence an account for days.
CREDENTIAL_HEADER = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)
IN_TROUBLE = "The service or a proxy is in trouble; see its status page if this lasts."
FAILURES = (requests.RequestException, urllib3.exceptions.HTTPError, TimeoutError)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # In any letter case.
    content: bytes
    data: Any  # The body as JSON. None if it is empty or not JSON.
    links: Mapping[str, str]  # From `Link`: rel -> URL.

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    def number(self, header: str) -> float | None:
        try:
            value = float(self.headers.get(header, ""))
        except ValueError:
            return None
        return value if math.isfinite(value) else None

    def seconds_until(self, epoch_seconds: float) -> float:
        """The seconds until a moment, counted by the server's clock if ours is clearly off."""
        now, theirs = time.time(), _epoch(self.headers.get("Date", ""))
        return max(0, epoch_seconds - (theirs if theirs and abs(theirs - now) > 5 else now))

    @property
    def retry_after(self) -> float | None:
        date = _epoch(self.headers.get("Retry-After", ""))
        return self.seconds_until(date) if date else self.number("Retry-After")


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Even when told not to follow a redirect, requests reads its body, whatever the size."""


class HttpClient:
    """Safe from several threads. Making one does not block."""

    interval_key = "polling.interval_ms"  # The setting that makes this client's requests rarer.
    file_origins: Collection[str] = ()  # The service's other hosts that ask for the credential before they send a file.

    def __init__(self, name: str, base_url: str, headers: Mapping[str, str], credential_fix: str = "") -> None:
        """`name` starts each error, as in `jira api status 502`. `credential_fix` ends that of a 401 or 403."""
        self.name, self.base_url = name, base_url
        self.credential_fix = credential_fix or "Check that tracker.api_key is current and may do this."
        self._headers = {key: value.strip() for key, value in headers.items()}
        credential = self._headers.get("Authorization", "")
        # An MCP gateway may take its credential in a header of its own, such as X-Api-Key.
        values = (value for key, value in self._headers.items() if CREDENTIAL_HEADER.search(key))
        self._redactor = Redactor(secret for value in values if len(secret := value.rpartition(" ")[2]) > 3)
        self._origin = _origin(base_url)
        self.limiter = limiter_for(repr(self._origin), credential)
        self._session = _Session()
        self._session.headers.update({"User-Agent": f"lorenz/{__version__}", "Accept": "application/json"})
        self._session.trust_env = False  # Or else ~/.netrc would replace the credential.
        self._session.auth = lambda request: request  # And so would a login in the address.
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=()))
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, transport.Adapter())

    def refusal(self, reply: Reply) -> Refusal | None:
        """Override it if the service has other ways to say "too many requests"."""
        return Refusal(reply.retry_after) if reply.status == 429 else None

    def quotas(self, reply: Reply) -> Iterable[Quota]:
        """Override it if the service's replies say what is left."""
        return ()

    def refusal_fix(self, reply: Reply) -> str:
        """For a 401 or 403. Override it if the reply says what the credential lacks."""
        return self.credential_fix

    def request(
        self,
        method: str,
        path: str = "",
        *,
        params: Mapping[str, Any] | None = None,
        json: Any = None,
        form: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        write: bool | None = None,
        accept: Collection[int] = (),
        expect_json: bool = True,
        bucket: str = "",
        subject: str = "",
        retries: int = RETRIES,
        timeout: float | None = None,
    ) -> Reply:
        """A reply whose status is 2xx or in `accept`; anything else raises a RemoteError.

        `path` follows the base URL, or is a whole URL on its host. Put users' text into it through `segment`.
        `write` defaults to true unless the method is GET or HEAD. Pass false for whatever is safe to repeat.
        `subject` starts an error in place of `<name> api`.
        """
        subject, timeout = subject or f"{self.name} api", timeout or timing.timeout
        write = method not in ("GET", "HEAD") if write is None else write
        url = self._url(path)
        sent = self._headers | ({} if json is None else {"Content-Type": "application/json"}) | dict(headers or {})
        if not all(value.isascii() and value.isprintable() for value in sent.values()):
            raise RemoteError(f"{self.name}: the credential has a line break or a non-ASCII character. Copy it again.")
        options = {"params": params, "data": form if json is None else orjson.dumps(json), "headers": sent}
        until, attempt = deadline(), 0
        while True:
            if wait := self.limiter.admit(bucket, until):
                raise self._rate_limited(subject, wait, None)
            wait = timing.first_retry * 2**attempt
            try:
                reply = self._follow(method, url, options, accept, timeout)
            except FAILURES as failure:
                error, may_repeat = self._unanswered(subject, failure, write, timeout)
            else:
                self.limiter.report(bucket, self.quotas(reply))
                if refusal := self.refusal(reply):
                    wait = min(wait if refusal.wait is None else max(0, refusal.wait), MAX_PAUSE_SECONDS)
                    self.limiter.pause(None if refusal.whole_account else bucket, wait)
                    error, may_repeat = self._rate_limited(subject, wait, reply), True
                elif reply.status in accept or _is_success(reply, expect_json):
                    return reply
                else:
                    error, may_repeat = self._failed(subject, reply, write)
            attempt += 1
            if not may_repeat or attempt > retries or time.monotonic() + wait > until:
                raise error
            time.sleep(wait)

    def download(
        self, url: str, subject: str, *, signed_in: bool = False, may_be_html: bool = False, size: int | None = None
    ) -> Iterator[bytes]:
        """The pieces of a file that the service has pointed to. No error names the address, which may be signed.

        It may be on any host. With `signed_in`, this client's own host gets the credential, and may redirect to any.
        Only its `size` tells a file that `may_be_html` from a sign-in page.
        """
        ends = deadline()
        fix = "Check that this machine may reach the service's file storage."
        try:
            with self._open_file(url, subject, signed_in) as got:
                if got.status_code == 429:
                    raise RateLimited(f"{subject} status 429: rate limit reached. Try again later.", 429)
                if got.status_code >= 500:
                    raise Unavailable(f"{subject} status {got.status_code}. {IN_TROUBLE}", got.status_code)
                if got.status_code != 200:
                    fix = self.credential_fix if signed_in and got.status_code in (302, 401, 403) else fix
                    raise RemoteError(f"{subject} status {got.status_code}. {fix}", got.status_code)
                is_html, received = got.headers.get("Content-Type", "").startswith("text/html"), 0
                is_sign_in_page = is_html and not may_be_html
                while not is_sign_in_page and (chunk := got.raw.read1(1 << 16, decode_content=True)):
                    if time.monotonic() > ends:
                        raise TimeoutError
                    received += len(chunk)
                    yield chunk
                if is_html and not (may_be_html and size in (None, received)):
                    fix = f"{self.credential_fix} {fix}" if signed_in else fix
                    raise RemoteError(f"{subject} came as an HTML page, such as a sign-in page. {fix}")
        except FAILURES as failure:
            has_broken_off = not (transport.never_connected(failure) or transport.timed_out(failure))
            kind = Unavailable if has_broken_off else RemoteError
            raise kind(f"{subject} could not be fetched ({type(failure).__name__}). {fix}") from None

    def _open_file(self, url: str, subject: str, signed_in: bool) -> requests.Response:
        for _ in range(MAX_REDIRECTS + 1):
            if not url.startswith(("https://", f"{self._origin[0]}://")):
                raise RemoteError(f"{subject} is at an address that is not HTTPS, so Lorenz does not fetch it.")
            is_service = signed_in and _origin(url) in (self._origin, *map(_origin, self.file_origins))
            headers = (self._headers if is_service else {}) | {"Accept": "*/*"}
            try:
                got = self._open("GET", url, headers=headers, timeout=timing.timeout)
            except FAILURES as failure:
                if obstacle := self._obstacle(failure, url):
                    raise RemoteError(f"{subject} could not be fetched: {obstacle.message}") from None
                raise
            if not (is_service and got.is_redirect):
                break
            got.close()
            url = urljoin(url, got.headers["Location"])
        return got

    def keep_secret(self, secret: str) -> None:
        """Masks one more credential in errors: one that is in none of the headers that this client was made with."""
        self._redactor.learn(secret)

    def redact(self, text: str) -> str:
        return self._redactor.exact(text)

    def _url(self, path: str) -> str:
        if not path.startswith(("http://", "https://")):
            return f"{self.base_url.rstrip('/')}/{path.lstrip('/')}" if path else self.base_url
        if _origin(path) != self._origin:
            raise RemoteError(
                f"{self.name} api pointed to another host, {_origin(path)[1]}, which does not get the credential. "
                "If the service has moved, put its new address in the workflow."
            )
        return path

    def _follow(self, method: str, url: str, options: dict[str, Any], accept: Collection[int], timeout: float) -> Reply:
        redirects = (301, 302, 303, 307, 308) if method in ("GET", "HEAD") else (307, 308)
        for _ in range(MAX_REDIRECTS + 1):
            reply = self._send(method, url, options, timeout)
            if reply.status in accept or reply.status not in redirects or "Location" not in reply.headers:
                break
            url, options = self._url(urljoin(url, reply.headers["Location"])), options | {"params": None}
        return reply

    def _send(self, method: str, url: str, options: dict[str, Any], timeout: float) -> Reply:
        ends, content = time.monotonic() + timeout, bytearray()
        with self._open(method, url, timeout=timeout, **options) as got:
            while chunk := got.raw.read1(1 << 16, decode_content=True):
                content += chunk
                if time.monotonic() > ends:
                    raise TimeoutError
                if len(content) > MAX_REPLY_BYTES:
                    message = f"{self.name} api reply is larger than {MAX_REPLY_BYTES >> 20} MiB. Ask for less."
                    raise RemoteError(message, got.status_code)
        try:
            data = orjson.loads(content)
        except orjson.JSONDecodeError:
            data = None
        links = {rel: link["url"] for rel, link in got.links.items()}
        return Reply(got.status_code, got.headers, bytes(content), data, links)

    def _open(self, method: str, url: str, **options: Any) -> requests.Response:
        proxy = proxy_for(url)
        proxies = {"all": proxy.url} if proxy else {}
        got = self._session.request(method, url, stream=True, allow_redirects=False, proxies=proxies, **options)
        if proxy and got.status_code == LOGIN_REQUIRED:  # Without TLS there is no tunnel, so it comes as a reply.
            got.close()
            raise RemoteError(f"{self.name}: {proxy.refusal(str(_origin(url)[1]), got.status_code)}", got.status_code)
        return got

    def _obstacle(self, failure: BaseException, url: str) -> transport.Obstacle | None:
        found = transport.obstacle(failure, str(_origin(url)[1]), proxy_for(url))
        return found and found._replace(message=self.redact(found.message))

    def _unanswered(
        self, subject: str, failure: BaseException, write: bool, timeout: float
    ) -> tuple[RemoteError, bool]:
        """The error, and whether the request may be repeated."""
        failed, causes = f"{subject.removesuffix(' failed:')} request failed:", transport.causes_of(failure)
        obstacle = self._obstacle(failure, self.base_url)
        if obstacle and not (write and obstacle.may_have_arrived):
            return RemoteError(f"{failed} {obstacle.message}"), obstacle.may_pass
        if transport.timed_out(failure):
            what = f"{subject} timeout after {timeout * 1000:.0f}ms"
        else:
            what = f"{failed} {excerpt(self.redact(str(causes[-1])), 200)}"
        if write and not transport.never_connected(failure):
            return outcome_unknown(what), False
        return RemoteError(f"{what}. Check the network, and that {self._origin[1]} is the right host and is up."), True

    def _failed(self, subject: str, reply: Reply, write: bool) -> tuple[RemoteError, bool]:
        status, body = reply.status, self.redact(reply.text)
        shown = "an HTML page" if body.lstrip().startswith("<") else excerpt(" ".join(body.split())) or "no body"
        what = f"{self.name}_invalid_json: {shown}" if status < 300 else f"{subject} status {status}: {shown}"
        may_pass = status < 300 or status >= 500 or status == 408
        if write and may_pass:
            return outcome_unknown(what, status, body), False
        if status < 300:
            fix = "Check the endpoint, and whether a proxy or a sign-in page answers in its place."
            return RemoteError(f"{what}. {fix}", status, body), True
        if may_pass:
            fix = IN_TROUBLE
        elif status in (401, 403):
            fix = self.refusal_fix(reply)
        else:
            fix = "Check the endpoint." if status < 400 or reply.data is None else ""
        proxy_could_answer = reply.data is None and self._origin[0] == "http"
        if proxy_could_answer and (proxy := proxy_for(self.base_url)):
            fix = f"The proxy {proxy.address} may have answered. If so, add {self._origin[1]} to NO_PROXY."
        return RemoteError(f"{what}. {fix}" if fix else what, status, body), may_pass

    def _rate_limited(self, subject: str, wait: float, reply: Reply | None) -> RateLimited:
        what = f"{subject} status 429: rate limit reached" if reply else f"{subject} rate limit"
        fix = f"If this recurs, raise {self.interval_key} or give Lorenz an account of its own."
        message = f"{what}; the next request can go in {math.ceil(wait)} s. {fix}"
        return RateLimited(message, reply.status, self.redact(reply.text)) if reply else RateLimited(message)


def segment(value: object) -> str:
    """Any text as one segment of a URL's path."""
    if str(value) in ("", ".", ".."):  # Escaped or not, these would name another route.
        raise RemoteError(f'"{value}" is not a valid name')
    return quote(str(value), safe="")


def _is_success(reply: Reply, expect_json: bool) -> bool:
    return reply.status < 300 and not (expect_json and _lacks_json(reply))


def _lacks_json(reply: Reply) -> bool:
    return reply.data is None and bool(reply.content.strip())


def _origin(url: str) -> tuple[str | None, str | None, int]:
    parts = urllib3.util.parse_url(url)  # The parser that will pick the host to connect to.
    return parts.scheme, parts.host, parts.port or (443 if parts.scheme == "https" else 80)


def _epoch(http_date: str) -> float | None:
    parts = parsedate_tz(http_date)
    return mktime_tz(parts) if parts else None
