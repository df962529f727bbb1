import json
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from lorenz.ledger.traces import fold, long_calls, pages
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


@pytest.mark.parametrize("words", ["", "Two", "Two, and far more"], ids=["shorter", "as long", "longer"])
def test_a_replaced_trace_is_followed_from_its_start(path, words):
    append(path, turn(), chunk("One"))
    old = timeline_view(path)
    path.write_text(turn() + chunk(words))
    new = timeline_view(path, after=old["end"], mark=old["mark"])
    assert (new["reset"], [item.get("text", "") for item in new["items"]]) == (True, ["Go", words])
    append(path, chunk("."))
    assert not timeline_view(path, after=new["end"], mark=new["mark"])["reset"]


def hook(status, **where):
    return line("hook_execution", {"hookName": "verify", "status": status, "output": status}, **where)


def all_pages(path, limit=200, run=None):
    page = last_page(path, limit=limit, run=run)
    items = page.items
    while page.before:
        page = last_page(path, page.before, limit, run)
        items = page.items + items
    return items


@pytest.mark.parametrize("megabytes", [1, 4])
@pytest.mark.parametrize("writer", ["another slot", "the call itself"])
def test_a_call_that_stays_open_while_megabytes_are_written_is_one_step(path, writer, megabytes):
    padding = "x" * 10_000
    noise = chunk(padding, run="run-2", slot=1) if writer == "another slot" else result("a", padding, "in_progress")
    append(path, turn(), call("a", "make test"), hook("started"))
    first = last_page(path)
    append(path, noise * 105 * megabytes, hook("completed"), result("a", "passed"))

    followed, page = {}, first
    while page.end < path.stat().st_size:
        page = follow(path, page.end)
        followed |= {item.id: item for item in page.items}
        assert all(item.open for item in page.items if item.status == "in_progress")
    for items in (all_pages(path), followed.values()):
        steps = [(item.id, item.title, item.status, item.text) for item in items if item.kind in ("tool", "hook")]
        assert steps == [
            (first.items[1].id, "make test", "completed", "passed"),
            (first.items[2].id, "verify", "completed", "completed"),
        ]


def test_the_search_for_the_start_of_a_call_is_bounded(path):
    with patch.object(fold, "BLOCK_BYTES", 1000), patch.object(pages, "BLOCK_BYTES", 1000):
        append(path, call("a"), result("a", "more", "in_progress") * 2000, result("a", "done"))
        with (
            patch.object(pages, "lines_about", wraps=long_calls.lines_about) as search,
            patch.object(long_calls, "parse", wraps=parse) as parsing,
        ):
            assert gist(last_page(path))[-1] == ("tool", "done", "completed")
    [(_, _, start, stop)] = [each.args for each in search.call_args_list]
    assert stop - start <= fold.CALL_BLOCKS * 1000
    assert sum(each.args[0].startswith(b"{") for each in parsing.call_args_list) <= long_calls.LINES_A_CALL


def test_only_a_request_that_was_granted_with_nobody_asked_is_left_out(path):
    kinds = ["auto_approved", "required", "granted", "denied", "cancelled"]
    append(path, *(line(f"approval_{kind}", {"request": {"toolCall": {"title": "ls"}}}) for kind in kinds))
    assert [item.status for item in last_page(path).items] == ["asked", "approved", "denied", "cancelled"]


def diff(old, new, kind=None):
    return {"type": "diff", "path": "a", "oldText": old, "newText": new, "_meta": {"kind": kind}}


CLAUDE = {"_meta": {"claudeCode": {}}}


@pytest.mark.parametrize(
    ("diffs", "located", "more", "headers"),
    [
        ([diff("a\nb", "a\nB\nC"), diff("y\nz", "Y\nz")], [39, 71], {}, ["@@ -39,2 +39,3 @@", "@@ -70,2 +71,2 @@"]),
        ([diff("a\nb", "a\nB")], [2], CLAUDE, ["@@ -2,2 +2,2 @@"]),
        ([diff("a\nb", "a\nB")], [2], {}, ["@@"]),  # It may as well be the whole file.
        ([diff("b", "B")], [None], CLAUDE, ["@@"]),  # Before the edit is made.
        ([diff("b", "B"), diff("y", "Y")], [7], {}, ["@@", "@@"]),
        ([diff("b\n", "B\n", "update"), diff(None, "new\n", "add")], [], {}, ["@@", "@@ -0,0 +1,1 @@"]),
        ([diff("\f\nb\n", "\f\nb\r\n", "modify")], [None], {}, ["@@ -1,2 +1,2 @@"]),
    ],
)
def test_an_edit_has_line_numbers_only_if_its_place_is_known(path, diffs, located, more, headers):
    locations = [{"path": "a", "line": number} for number in located]
    append(path, update("tool_call", toolCallId="1", content=diffs, locations=locations, **more))
    assert [edit.patch().split("\n")[0] for edit in last_page(path).items[0].edits] == headers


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
    st.builds(lambda status, where: hook(status, **where), st.sampled_from(["started", "completed"]), slots),
)


def with_starts_of_runs(burst, latest):
    """`latest` has each slot's run so far."""
    for text in burst:
        run, slot = json.loads(text)["runId"], json.loads(text)["slot"]
        if latest.get(slot) != run:
            latest[slot] = run
            yield line("workspace_prepared", "here", run=run, slot=slot)
        yield text


def but_for_open_calls(items):
    """A follower is not told when a turn's end closes a call that began blocks before."""
    return [replace(item, open=False) if item.status == "in_progress" else item for item in items]


@given(st.lists(st.lists(lines, min_size=1, max_size=12), max_size=12), st.integers(1, 30), st.sampled_from([1, 3, 32]))
def test_paging_back_and_following_agree_with_one_pass_over_the_file(bursts, limit, call_blocks):
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(fold, "BLOCK_BYTES", 1000),
        patch.object(pages, "BLOCK_BYTES", 1000),
        patch.object(fold, "CALL_BLOCKS", call_blocks),
        patch.object(pages, "CALL_BLOCKS", call_blocks),
    ):
        path, whole, followed, size, offset = Path(folder, "trace"), fold.Fold(), {}, 0, 0
        latest = {}
        for burst in [list(with_starts_of_runs(burst, latest)) for burst in bursts]:
            append(path, *burst)
            for text in burst:
                whole.add(size, parse(text.encode()))
                size += len(text)
            while offset < size:
                page = follow(path, offset)
                followed, offset = followed | {item.id: item for item in page.items}, page.end
        assert but_for_open_calls(followed.values()) == but_for_open_calls(whole.items)

        for run in (None, "run-2"):
            assert last_page(path, limit=limit, run=run).end == size
            items = all_pages(path, limit, run)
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
