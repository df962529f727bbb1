import pytest


@pytest.fixture
def repo(backend):
    return backend.repository


@pytest.fixture
def pull(backend):
    """The stand-in's record of an open pull request from `work` into `main`."""
    backend.push("work")
    return backend.pull(backend.person_opens("work"))


@pytest.fixture(params=["check-runs", "fine-grained"])
def either_token(request, backend):
    """A test runs with a token that may read check runs, and again with one that may not."""
    if request.param == "fine-grained":
        backend.server.lacks.add("checks")
