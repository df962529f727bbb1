import pytest

from tests.support.forges.gitea.backend import Gitea
from tests.support.forges.github.backend import GitHub
from tests.support.forges.gitlab.backend import GitLab
from tests.support.gitea import gitea, gitea_repo  # noqa: F401
from tests.support.timing import timing  # noqa: F401

BACKENDS = (Gitea, GitHub, GitLab)


def pytest_generate_tests(metafunc):
    """A test gets every backend that has the flags it `needs`."""
    chosen = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    if "backend" not in metafunc.fixturenames or any("backend" in names for names in chosen):
        return
    flags = [flag for mark in metafunc.definition.iter_markers("needs") for flag in mark.args]
    kinds = [kind for kind in BACKENDS if all(getattr(kind, flag) for flag in flags)]
    cases = [pytest.param(kind, id=kind.name, marks=kind.marks) for kind in kinds]
    metafunc.parametrize("backend", cases, indirect=True)


@pytest.fixture
def backend(request):
    backend = request.param(request.getfixturevalue(request.param.fixture))
    yield backend
    backend.close()
    assert not backend.server.violations, backend.server.violations[0]


@pytest.fixture
def forge(backend):
    return backend.connect()
