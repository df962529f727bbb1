import pytest
from msgspec.structs import replace

from lorenz.hosts.local import LocalHost
from lorenz.hosts.script import run_script
from lorenz.workflow.templates import SAMPLE_ISSUE, render_hook
from tests.support.memory import MIB, holding_under

pytestmark = pytest.mark.capped
MORE_BYTES = 1536 << 20  # Each thread reserves 72 MiB, and a bus message is copied several times.


def test_a_hook_takes_a_whole_card(tmp_path):
    description = "it's $(a) line\n".ljust(64) * (MIB // 64)
    hook = render_hook("printf %s {{ issue.description }} > out", replace(SAMPLE_ISSUE, description=description))
    assert run_script(LocalHost(), hook, str(tmp_path), 100_000).status == 0
    assert (tmp_path / "out").read_text() == description


def test_of_a_hooks_endless_output_only_the_ends_are_held(tmp_path):
    with holding_under(4 * MIB):
        result = run_script(LocalHost(), f"echo start; head -c {32 * MIB} /dev/zero", str(tmp_path), 170_000)
    assert result.status == 0 and result.length > 32 * MIB
    assert result.start.startswith("start") and len(result.start + result.end) == 32_768


@pytest.fixture(autouse=True)
def open_routes(monkeypatch):
    monkeypatch.setattr("lorenz.web.routes.access_to", lambda _: "public")
