"""Import `timing` where tests use the shared HTTP client."""

import pytest

from lorenz.remote import limiter


@pytest.fixture(autouse=True)
def timing(monkeypatch):
    """Short waits between retries, and no memory of an earlier test's server on the same port."""
    monkeypatch.setattr(limiter.timing, "first_retry", 0.001)
    monkeypatch.setattr(limiter.timing, "timeout", 30)  # So that a test may set it.
    monkeypatch.setattr(limiter, "_limiters", {})
    return limiter.timing
