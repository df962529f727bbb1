import pytest

from lorenz.tracker.local import card
from lorenz.workflow import yaml12
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import parse_workflow

pytestmark = pytest.mark.capped


def test_a_workflow_up_to_the_limit(tmp_path):
    path = tmp_path / "WORKFLOW.md"
    path.write_text("---\ntracker: {kind: memory}\n---\n".ljust(1_000_000, "x"))
    assert len(parse_workflow(path).prompt) > 999_900
    for size in (1_000_001, 8 << 30):
        with path.open("ab") as file:
            file.truncate(size)
        with pytest.raises(WorkflowError, match="the file is over 1000000 bytes"):
            parse_workflow(path)


def aliases(value, count):
    return f"[&a {value}{', *a' * count}]"


@pytest.mark.parametrize(
    ("under", "over", "cause"),
    [
        ("[" * 64 + "a" + "]" * 64, "[" * 65 + "a" + "]" * 65, "deeper than 64"),
        (aliases(f"[{'a,' * 999}]", 98), aliases(f"[{'a,' * 999}]", 99), "more than 100000 values"),
        (aliases("a" * 100_000, 79), aliases("a" * 100_000, 80), "8000000 characters"),
    ],
    ids=["depth", "values", "text"],
)
def test_yaml_up_to_each_limit(under, over, cause):
    assert yaml12.to_python(yaml12.compose(under))
    with pytest.raises(yaml12.YamlError, match=cause):
        yaml12.compose(over)


@pytest.mark.parametrize(
    ("value", "cause"),
    [("[" * 99 + "]" * 99, "64 levels"), (aliases("a" * 100_000, 80), "aliases")],
    ids=["deep", "long"],
)
def test_yaml_past_a_limit_is_not_blamed_on_its_syntax(tmp_path, value, cause):
    text = f"---\nstatus: Todo\nnotes: {value}\n---\n"
    (tmp_path / "WORKFLOW.md").write_text(text)
    with pytest.raises(WorkflowError, match=rf"{cause} \(.*:3\)\. Nest less"):
        parse_workflow(tmp_path / "WORKFLOW.md")
    with pytest.raises(card.CardError, match=rf"too much front matter: .*{cause}\. Nest less"):
        card.parse(text)
