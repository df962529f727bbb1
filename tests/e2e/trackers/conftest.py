from tests.support.timing import timing  # noqa: F401
from tests.support.trackers.backends import backend, client, connection, pytest_generate_tests  # noqa: F401
