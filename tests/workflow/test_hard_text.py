"""Text that once crashed a parser, or took it time that grew faster than the text."""

import subprocess
import sys
from pathlib import Path

import pytest

from lorenz.model.bridges import bridge_family
from lorenz.tracker.jira.from_adf import from_adf
from lorenz.tracker.jira.to_adf import to_adf
from lorenz.workflow import jinja_engine, liquid_engine
from lorenz.workflow.errors import TemplateError
from lorenz.workflow.load import parse_workflow
from lorenz.workflow.templates import SAMPLE_ISSUE, render_hook
from tests.support import fuzz_targets

pytestmark = pytest.mark.capped
# A function far into each target. Seeds that were refused before it would leave the fuzzer nothing to vary.
FUZZED = {
    "front_matter": "lorenz.workflow.yaml12.to_python",
    "workflow": "lorenz.workflow.template_checks.check_syntax",
    "hook_template": "lorenz.workflow.liquid_engine.render",
    "jinja_prompt": "lorenz.workflow.jinja_engine.render",
    "cards": "lorenz.tracker.local.card.with_status",
    "query": "lorenz.tracker.query.run",
    "acp": "lorenz.session.acp.policy.judge",
    "trace": "lorenz.ledger.traces.items.patch",
    "bus": "actors.wire.encode",
    "chat": "lorenz.tracker.chat.fold.fold",
    "approvals": "lorenz.session.acp.policy.judge",
    "markdown": "lorenz.tracker.jira.from_adf.from_adf",
    "adf": "lorenz.tracker.jira.from_adf.from_adf",
    "redaction": "lorenz.workflow.redaction.text",
}


@pytest.mark.parametrize("name", fuzz_targets.TARGETS)
def test_a_fuzzers_seeds_reach_the_code_that_it_is_for(name):
    target, reached = fuzz_targets.TARGETS[name], set()
    sys.setprofile(lambda frame, *_: reached.add(f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"))
    try:
        for seed in target.seeds:
            target.run(seed)
    finally:
        sys.setprofile(None)
    assert FUZZED[name] in reached


@pytest.mark.parametrize(
    ("start", "piece"), [("", "{"), ("", "{% a "), ("{% end", "if"), ("{{", " "), ("", "{% raw %}")]
)
def test_liquid_that_is_left_open_is_refused_with_its_line(start, piece):
    with pytest.raises(TemplateError, match="is not closed") as refusal:
        liquid_engine.parse("{{ a }}\n" + start + piece * 100_000)
    assert refusal.value.problem.line == 2


def test_liquid_may_be_left_open_inside_raw():
    assert liquid_engine.render("{% raw %}{{ {%{% endraw %}", {}) == "{{ {%"


@pytest.mark.parametrize(
    ("template", "piece", "expected"),
    [
        ("{{@1@}}", " ", "1"),
        ("{%@if true@%}1{% else@%}2{% endif@%}", " \n", "1"),
        ("{% liquid@%}", "\n", ""),
        ("{% liquid echo 1@| plus: 1 %}", " ", "2"),
        ("{% # @%}", "\\'\n", ""),
        ("{% comment %}{% ! @ %}{% endcomment %}", "{{", ""),
        ("{{ '@' | size }}", "([", "200000"),
    ],
)
def test_a_long_tag_is_read(template, piece, expected):
    assert liquid_engine.render(template.replace("@", piece * 100_000), {}) == expected


@pytest.mark.parametrize(
    ("piece", "cause"), [(" ", "expected"), ("\\'", "unexpected"), ("(", "100 brackets"), ("['a'", "100 brackets")]
)
def test_a_long_output_that_means_nothing_is_refused(piece, cause):
    with pytest.raises(TemplateError, match=cause):
        liquid_engine.parse("{{" + piece * 200_000 + "}}")


def test_an_expression_up_to_the_limit_on_brackets():
    assert liquid_engine.render("{{ a" + "[0]" * 100 + " }}", {"a": "x"}) == "x"


def test_thousands_of_variables_each_have_their_line():
    source = "\n" * 700_000 + "".join(f"{{{{ a.b{number} }}}}\n" for number in range(8000))
    assert max(reference.line for reference in liquid_engine.references(source)) == 708_000


@pytest.mark.parametrize(("code", "cause"), [("1" * 5000, "too large"), ("a" + ".b" * 400, "too deeply")], ids=len)
def test_a_long_jinja_expression_is_refused(code, cause):
    with pytest.raises(TemplateError, match=cause):
        jinja_engine.parse("{{ " + code + " }}")


def test_a_hook_with_thousands_of_outputs_on_one_line():
    source = "---\nhooks:\n  before_run: echo " + "{{ issue.title }} " * 6000 + "\n---\n"
    workflow = parse_workflow(Path("/project/WORKFLOW.md"), source=source, environ={"HOME": "/home/me"})
    hook = render_hook(workflow.hooks.scripts["before_run"], SAMPLE_ISSUE)
    printed = subprocess.run(["bash"], input=hook, capture_output=True, text=True, check=True).stdout
    assert printed == " ".join([SAMPLE_ISSUE.title] * 6000) + "\n"


@pytest.mark.parametrize("text", ["*" * 2000 + "a" + "*" * 2000, "*a _b " * 500 + "a" + " b_ a*" * 500], ids=len)
def test_emphasis_without_end_is_refused(text):
    with pytest.raises(ValueError, match="nests emphasis too deeply"):
        to_adf(text)


def paragraph(*pieces):
    content = [{"type": "text", "text": text, "marks": [{"type": mark}]} for text, mark in pieces]
    return from_adf({"content": [{"type": "paragraph", "content": content}]})


@pytest.mark.slow
def test_long_texts_from_jira():
    assert paragraph((f"<{':' * 500_000} a", "")) == f"<{':' * 500_000} a"
    assert paragraph((f" {'a' * 500_000}", "code")) == f"` {'a' * 500_000}`"
    assert paragraph(*[("a", "em"), (" ", "")] * 40_000) == " ".join(["*a*"] * 40_000)


def test_a_heading_of_any_level():
    heading = {"type": "heading", "attrs": {"level": 10**10}, "content": [{"type": "text", "text": "a"}]}
    assert from_adf({"content": [heading]}) == "###### a"


def test_thousands_of_quotes_each_followed_by_a_plain_line():
    assert len(to_adf("> ---\nx\n" * 4000)["content"]) >= 4000


def test_a_bridge_command_with_a_huge_argument():
    assert bridge_family("codex-acp --config " + "x" * 1_000_000) == "codex"
