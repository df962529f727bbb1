import gc
import os
import signal
import sys
import zlib
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from lorenz.sandbox.kernel import MOVES_ABI, landlock_abi
from tests.support import specs
from tests.support.caps import pytest_pyfunc_call  # noqa: F401
from tests.support.commands import quick_rig  # noqa: F401
from tests.support.rig import Rig
from tests.support.sshd import Relay, Sshd

E2E = Path(__file__).with_name("e2e")

# A background job or nohup ignores these, and the programs under test would inherit that.
for number, usual in ((signal.SIGINT, signal.default_int_handler), (signal.SIGHUP, lambda *_: None)):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, usual)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure():
    must_validate = specs.FOLDER or os.environ.get("LORENZ_NO_SKIPS")
    if must_validate and not (specs.FOLDER and specs.FOLDER.is_dir()):
        raise pytest.UsageError(f"{specs.VARIABLE} names no folder. CONTRIBUTING.md lists the files that it must hold.")


def pytest_itemcollected(item):
    if "api_specs" in item.fixturenames:
        item.add_marker("specs")
    if item.path.is_relative_to(E2E):
        item.add_marker("e2e")


def pytest_collection_modifyitems(config, items):
    """Each worker takes a stretch of the list. With the files mixed, one computes while another waits for a daemon."""
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: zlib.crc32(item.nodeid.partition("::")[0].encode()))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is collected lives until the exit, so the garbage collector need not search it, now or later."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_terminal_summary(terminalreporter):
    if not specs.FOLDER:
        terminalreporter.line(f"Validation against the vendors' specifications was off: {specs.VARIABLE} is not set.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("it needs /proc, or a process that adopts orphans")
    if item.get_closest_marker("landlock") and landlock_abi() < MOVES_ABI:
        pytest.skip("it needs Landlock")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so a test that skips there has been lost."""
    report = yield
    if report.skipped and os.environ.get("LORENZ_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped, which CI does not allow: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def no_state_folder_of_the_developers():
    """A scratch HOME would not hide it."""
    os.environ.pop("LORENZ_STATE_DIR", None)


@pytest.fixture(scope="session")
def lorenz():
    return str(Path(sys.executable).with_name("lorenz"))


@pytest.fixture
def make_rig(lorenz):
    """`make_rig(config, prompt)`: a scratch project for a real daemon. All that it starts ends with the test."""
    with ExitStack() as rigs:

        def make(*arguments, **options):
            rig = rigs.enter_context(Rig(lorenz, *arguments, **options))
            rigs.callback(lambda: rig.log.exists() and print(rig.log.read_text(), rig.event_log()[-6000:]))
            return rig

        yield make


@pytest.fixture(scope="session")
def api_specs():
    """For a test that is nothing but a validation, which is thereby in the tier `specs`."""
    if not specs.FOLDER:
        pytest.skip(f"set {specs.VARIABLE} to the folder with the vendors' specifications")
    return specs.FOLDER


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def make_sshd(stack, monkeypatch):
    """The latest one's client settings are in force, in place of this machine's."""
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)

    def make(*settings, **options):
        server = stack.enter_context(Sshd(*settings, **options))
        monkeypatch.setenv("LORENZ_SSH_CONFIG", str(server.client_config))
        return server

    return make


@pytest.fixture
def sshd(make_sshd):
    return make_sshd()


@pytest.fixture
def relay(stack, sshd):
    relay = stack.enter_context(Relay(sshd.port))
    sshd.known_hosts.write_text(f"[127.0.0.1]:{relay.port} {sshd.host_key}\n")
    relay.destination = f"127.0.0.1:{relay.port}"
    return relay
