from tests.support.timing import timing  # noqa: F401
