import pytest
from click.testing import CliRunner

from lorenz.cli.add import add
from lorenz.tracker.local import card, files

pytestmark = pytest.mark.capped


def test_a_card_up_to_the_limit(tmp_path):
    path = tmp_path / "BOARD-1.md"
    path.write_text("---\nstatus: Todo\n---\n# Big\n".ljust(1 << 20, "x"))
    assert len(card.parse(files.read(str(path)).text).description) > 1_048_000
    for size in ((1 << 20) + 1, 8 << 30):
        with path.open("ab") as file:
            file.truncate(size)
        with pytest.raises(card.CardError, match="larger than 1 MiB"):
            files.read(str(path))


def test_an_endless_pipe_makes_no_card(tmp_path):
    (path := tmp_path / "WORKFLOW.md").write_text(f"---\ntracker: {{kind: local, path: {tmp_path}}}\n---\nGo.")
    with open("/dev/zero", "rb") as zeros:
        result = CliRunner().invoke(add, ["Title", "--body", "-", "--workflow", str(path)], input=zeros)
    assert "larger than 1 MiB" in result.stderr
    assert list(tmp_path.iterdir()) == [path]
