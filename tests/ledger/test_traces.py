import json
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lorenz.ledger.traces import fold, pages
from lorenz.ledger.traces.items import Edit
from lorenz.ledger.traces.lines import parse
from lorenz.ledger.traces.pages import follow, last_page
from lorenz.web.views.timeline import timeline_view
from tests.support.traces import append, call, chunk, line, result, turn, update


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.jsonl"


def gist(page):
    return [(item.kind, item.text, item.status) for item in page.items]


def test_the_slots_of_an_ensemble_do_not_mix(path):
    other = {"run": "run-2", "slot": 1}
    append(path, chunk("Hel"), chunk("Bon", **other), line("stderr", "noise"), chunk("lo"), chunk("jour", **other))
    append(path, call("a"), call("a", **other), result("a", "no", "failed", **other))
    assert gist(last_page(path)) == [
        ("message", "Hello", ""),
        ("message", "Bonjour", ""),
        ("stderr", "noise", ""),
        ("tool", "", "in_progress"),
        ("tool", "no", "failed"),
    ]
    assert [item.text for item in last_page(path, run="run-2").items] == ["Bonjour", "no"]


def test_following_gives_a_growing_item_again_and_waits_for_half_a_line(path):
    assert follow(path, 0).items == last_page(path).items == []
    append(path, turn(), chunk("One"), chunk(" two")[:40])
    first = last_page(path)
    append(path, chunk(" two")[40:])
    second = follow(path, first.end)
    assert [(item.id, item.text, item.open) for item in second.items] == [(first.items[-1].id, "One two", True)]
    path.write_text(turn("Anew"))
    third = follow(path, second.end)
    assert third.reset
    assert gist(third) == [("turn", "Anew", "")]


def test_a_call_that_a_killed_run_left_open_is_closed_by_the_next_run(path):
    append(path, call("a"), line("workspace_prepared", "here", run="run-2"))
    assert [(item.status, item.open) for item in last_page(path).items] == [("in_progress", False), ("", False)]


def test_odd_lines_cost_only_themselves(path):
    odd = ["not json\n", "[1]\n", "\n", chunk("a\ud800"), line("turn_started", 7), line("stderr", "x" * (3 << 20))]
    append(path, *odd, line("turn_failed", "no login", run=None).rstrip())
    items, offset = [], 0
    while offset < path.stat().st_size:
        page = follow(path, offset)
        items, offset = items + page.items, page.end
    assert [item.kind for item in items] == ["unknown", "unknown", "message", "turn", "note", "turn_end"]
    assert (items[2].text, items[-1].text) == ("a?", "no login")


def test_a_replaced_trace_is_followed_from_its_start(path):
    append(path, turn(), chunk("One"))
    end = timeline_view(path)["end"]
    path.write_text(turn())
    page = timeline_view(path, after=end)
    assert (page["reset"], [item["kind"] for item in page["items"]]) == (True, ["turn"])


def test_endless_nesting_costs_only_its_own_shape(path):
    append(path, call("a").replace('{"command": "ls"}', "[" * 1000 + "]" * 1000), turn())
    items = json.loads(json.dumps(timeline_view(path)["items"]))
    assert [item["kind"] for item in items] == ["unknown", "turn"]


@pytest.mark.parametrize(
    ("workspace", "path", "shown"),
    [("/w/A-1", "/w/A-1/src/a.py", "src/a.py"), ("/w/A-1", "/w/A-10/a.py", "/w/A-10/a.py"), (None, "/a.py", "/a.py")],
)
def test_an_edit_inside_the_workspace_is_named_from_there(workspace, path, shown):
    content = [{"type": "diff", "path": path, "newText": "x"}]
    folded = fold.Fold()
    folded.add(0, json.loads(update("tool_call", {"workspacePath": workspace}, toolCallId="1", content=content)))
    assert [edit.path for edit in folded.items[0].edits] == [shown]


slots = st.sampled_from([{}, {"run": "run-2", "slot": 1}, {"run": "run-3", "slot": 1}])
lines = st.one_of(
    st.builds(lambda size, where: chunk("x" * size, **where), st.sampled_from([1, 2, 3, 2500]), slots),
    st.builds(lambda where: chunk("y", **where), slots),
    st.builds(lambda key, where: call(key, **where), st.sampled_from("ab"), slots),
    st.builds(
        lambda key, status, where: result(key, "out", status, **where),
        *(st.sampled_from("ab"), st.sampled_from(["in_progress", "completed"]), slots),
    ),
    st.builds(lambda where: turn(**where), slots),
)


@given(st.lists(st.lists(lines, min_size=1, max_size=12), max_size=12), st.integers(1, 30))
def test_paging_back_and_following_agree_with_one_pass_over_the_file(bursts, limit):
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(fold, "BLOCK_BYTES", 1000),
        patch.object(pages, "BLOCK_BYTES", 1000),
    ):
        path, whole, followed, size, offset = Path(folder, "trace"), fold.Fold(), {}, 0, 0
        for burst in bursts:
            append(path, *burst)
            for text in burst:
                whole.add(size, parse(text.encode()))
                size += len(text)
            while offset < size:
                page = follow(path, offset)
                followed, offset = followed | {item.id: item for item in page.items}, page.end
        assert list(followed.values()) == whole.items

        for run in (None, "run-2"):
            page = last_page(path, limit=limit, run=run)
            assert page.end == size
            items = page.items
            while page.before:
                page = last_page(path, page.before, limit, run)
                items = page.items + items
            expected = [item for item in whole.items if run in (None, item.run)]
            assert [(item.id, item.text, item.status) for item in items] == [(i.id, i.text, i.status) for i in expected]


texts = st.lists(st.sampled_from(["a\n", "b\n", "c\n"]), max_size=30).map("".join)


@given(texts, texts)
def test_git_accepts_an_edits_patch(old, new):
    if old == new:
        assert Edit("f", old, new).patch() == ""
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "f").write_text(old)
        text = f"--- a/f\n+++ b/f\n{Edit('f', old, new).patch()}\n"
        subprocess.run(["git", "apply"], input=text, text=True, cwd=folder, check=True)
        assert Path(folder, "f").read_text() == new
