"""The certificates that Lorenz trusts, and the error for one that it does not."""

import os
import ssl
from contextlib import suppress

import certifi
import truststore

VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
UNKNOWN_AUTHORITY_FIX = (
    "If your company signs it, add the company's root certificate to the system's store, "
    "or name a PEM file that holds it in SSL_CERT_FILE."
)
# By OpenSSL's codes, for the faults that trusting an authority does not mend.
FIXES = {
    **dict.fromkeys((9, 10), "Check this machine's clock, or have the certificate renewed."),
    **dict.fromkeys((62, 64), "Use the host name that the certificate is for."),
}


def context() -> ssl.SSLContext:
    """A new one for each connection. truststore changes a context at each handshake, so sharing one is slow."""
    made = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # With certifi's list, a container that has no store of its own still reaches the public services.
    for path in {certifi.where(), *_named_paths().values()}:
        with suppress(OSError):  # A stale variable does no harm until a certificate is refused, and is named then.
            _load(made, path)
    return made


def refusal(host: str, error: ssl.SSLCertVerificationError) -> str:
    """The cause and the fix."""
    cause = f"the TLS certificate shown for {host} is not trusted ({error.verify_message.rstrip('.')})"
    return f"{cause}. {FIXES.get(error.verify_code) or _faulty_variable() or UNKNOWN_AUTHORITY_FIX}"


def _faulty_variable() -> str | None:
    for variable, path in _named_paths().items():
        try:
            _load(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), path)
        except ssl.SSLError:
            return f"{variable} names {path}, which is not in PEM form. Convert it with `openssl x509 -inform der`."
        except OSError as error:
            return f"{variable} names {path}, which can't be read ({error.strerror}). Correct it."
    return None


def _named_paths() -> dict[str, str]:
    return {variable: os.path.expanduser(path) for variable in VARIABLES if (path := os.environ.get(variable))}


def _load(into: ssl.SSLContext, path: str) -> None:
    into.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})
