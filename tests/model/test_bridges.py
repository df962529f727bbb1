import pytest

from lorenz.model.bridges import bridge_family

pytestmark = pytest.mark.capped


def test_a_bridge_command_with_a_huge_argument():
    assert bridge_family("codex-acp --config " + "x" * 1_000_000) == "codex"
