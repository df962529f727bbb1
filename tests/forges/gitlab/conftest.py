import pytest


@pytest.fixture
def project(backend):
    return backend.project


@pytest.fixture
def mr(backend):
    """An open merge request from `work` into `main`, as the stand-in keeps it."""
    backend.push("work")
    return backend.requests[backend.person_opens("work")]
