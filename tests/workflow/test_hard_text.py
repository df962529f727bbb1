"""Text that once crashed a parser, or took it time that grew faster than the text."""

import subprocess
from pathlib import Path

import pytest

from lorenz.workflow import jinja_engine, liquid_engine
from lorenz.workflow.errors import TemplateError
from lorenz.workflow.load import parse_workflow
from lorenz.workflow.templates import SAMPLE_ISSUE, render_hook

pytestmark = pytest.mark.capped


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
