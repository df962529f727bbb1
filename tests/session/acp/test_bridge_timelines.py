"""What the timeline makes of the published bridges' own reports."""

import pytest

from lorenz.web.views.timeline import timeline_view
from tests.session.acp.test_bridges import start  # noqa: F401

pytestmark = pytest.mark.agents
PATCH = "*** Begin Patch\n*** Update File: a.txt\n@@\n line 39\n-line 40\n+forty\n*** End Patch"


@pytest.mark.parametrize(
    ("family", "header"), [("claude", "@@ -37,7 +37,7 @@"), ("codex", "@@"), ("gemini", "@@ -37,7 +37,7 @@")]
)
def test_an_edit_of_line_40_is_one_step_with_true_line_numbers_or_none(start, tmp_path, family, header):  # noqa: F811
    file = tmp_path / "workspace/a.txt"
    change = {"file_path": str(file), "old_string": "line 40", "new_string": "forty"}
    steps = {
        "claude": [{"tool": "Read", "arguments": {"file_path": str(file)}}, {"tool": "Edit", "arguments": change}],
        "codex": [{"shell": f"apply_patch <<'EOF'\n{PATCH}\nEOF"}],
        "gemini": [{"tool": "replace", "arguments": change | {"instruction": "Spell it out"}}],
    }
    run = start(family, {"EDIT": steps[family]})
    file.write_text("".join(f"line {number}\n" for number in range(1, 81)))
    run.agent.open()
    run.turn("EDIT")

    items = timeline_view(run.trace_file)["items"]
    [patch] = [edit["patch"] for item in items for edit in item.get("edits", ())]
    assert patch.startswith(f"{header}\n") and " line 39\n-line 40\n+forty\n" in patch
    assert "approval" not in [item["kind"] for item in items]
