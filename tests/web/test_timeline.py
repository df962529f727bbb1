import json

import pytest

from lorenz.web.views.markdown import markdown_tree
from lorenz.web.views.timeline import timeline_view
from tests.support.traces import append, call, chunk


def test_a_wordy_trace_comes_in_small_pages_of_markdown_and_none_of_it_is_lost(tmp_path):
    append(path := tmp_path / "trace.jsonl", *(chunk(f"{n}".ljust(25_000, ".")) + call(f"{n}") for n in range(7)))
    pages = [timeline_view(path, markdown=True)]
    while before := pages[0]["before"]:
        pages.insert(0, timeline_view(path, before=before, markdown=True))

    assert [sum("markdown" in item for item in page["items"]) for page in pages] == [1, 3, 3]
    whole = timeline_view(path)["items"]
    assert [item["id"] for page in pages for item in page["items"]] == [item["id"] for item in whole]


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("<b onclick=x>", ["<b onclick=x>"]),
        ("[a](https://a.example)", [["a", {"href": "https://a.example"}, "a"]]),
        ("[a](javascript:x)", ["[a](javascript:x)"]),
        ("[a](/api/v1/stop)", [["span", {"title": "/api/v1/stop"}, "a"]]),
        ("![cat](http://a.example/c.png)", [["a", {"href": "http://a.example/c.png"}, "[image: cat]"]]),
        ("**a** `b`", [["strong", {}, "a"], " ", ["code", {}, "b"]]),
    ],
)
def test_markdown_gives_no_markup_and_only_web_links(text, nodes):
    assert markdown_tree(text) == [["p", {}, *nodes]]


def test_endless_emphasis_keeps_its_text():
    assert "deep" in json.dumps(markdown_tree("*a " * 3000 + "deep" + " a*" * 3000))


def test_markdown_past_the_limit_is_plain_text():
    text = "*a* ".ljust(50_000, "b")
    assert markdown_tree(text)[0][2] == ["em", {}, "a"]
    assert markdown_tree(text + "b") == [["pre", {}, text + "b"]]
