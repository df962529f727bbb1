import pytest
from msgspec.structs import replace

from lorenz.workflow import allowance, jinja_engine, liquid_engine
from lorenz.workflow.errors import TemplateError
from lorenz.workflow.templates import SAMPLE_ISSUE, render_hook
from lorenz.workflow.variables import issue_variables

pytestmark = pytest.mark.capped
ISSUE = replace(SAMPLE_ISSUE, description="a\n" * 500_000)
ENGINES = {"liquid": liquid_engine, "jinja": jinja_engine}
TEXT = "issue.description"


def render(engine, source):
    return ENGINES[engine].render(source.replace("TEXT", TEXT), issue_variables(ISSUE))


def doubling(expression, start="'ab'"):
    loop = "{% for _ in range(60) %}{% set n.a = " + expression + " %}{% endfor %}"
    return "{% set n = namespace(a=" + start + ") %}" + loop + "{{ n.a }}"


@pytest.mark.parametrize("engine", ENGINES)
def test_output_up_to_the_limit(engine):
    assert len(render(engine, "{{ TEXT }}" * 4)) == 4_000_000
    with pytest.raises(TemplateError, match="output stream limit"):
        render(engine, "{{ TEXT }}" * 4 + ".")


@pytest.mark.parametrize(("engine", "items"), [("liquid", "(1..N)"), ("jinja", "'.' * N")])
def test_loops_up_to_the_limit(engine, items):
    loop = "{% for i in " + items + " %}.{% endfor %}"
    assert len(render(engine, loop.replace("N", "100000"))) == 100_000
    with pytest.raises(TemplateError, match="loop iteration limit"):
        render(engine, loop.replace("N", "100001"))


@pytest.mark.parametrize(
    ("engine", "source"),
    [
        ("liquid", "{{ TEXT | replace: 'a', TEXT }}"),
        ("liquid", "{{ (1..99999) | join: TEXT }}"),
        ("liquid", "{% assign a = TEXT %}{% for i in (1..60) %}{% assign a = a | append: a %}{% endfor %}"),
        ("liquid", "{% assign a = '' | push: TEXT %}{% for i in (1..12) %}{% assign a = a | concat: a %}{% endfor %}"),
        ("liquid", "{{ 0 | date: '%999999999Y' }}"),
        ("jinja", "{{ TEXT | replace('a', TEXT) }}"),
        ("jinja", "{{ TEXT.replace('a', TEXT) }}"),
        ("jinja", "{{ range(99999) | join(TEXT) }}"),
        ("jinja", "{{ TEXT.join(TEXT) }}"),
        ("jinja", "{{ [TEXT] * 99999 }}"),
        ("jinja", "{{ 'a' | center(9999999999) }}"),
        ("jinja", "{{ 'a'.ljust(9999999999) }}"),
        ("jinja", "{{ '%1999999999d' % 1 }}"),
        ("jinja", "{{ '%*d' % (1999999999, 1) }}"),
        ("jinja", "{{ [1] | slice(999999999) | list }}"),
        ("jinja", "{{ [1] | tojson(indent=999999999) }}"),
        ("jinja", "{{ TEXT | indent(100000) }}"),
        ("jinja", "{{ TEXT | indent(TEXT) }}"),
        ("jinja", "{{ '{:1999999999}'.format(1) }}"),
        ("jinja", "{{ ((9 ** 999) ** 999) ** 999 }}"),
        ("jinja", "{% set a %}{% for i in range(9999) %}{{ TEXT }}{% endfor %}{% endset %}"),
        ("jinja", doubling("n.a ~ n.a")),
        ("jinja", doubling("n.a + n.a")),
        ("jinja", doubling("[n.a, n.a]", TEXT)),
        ("jinja", doubling("n.a * n.a", "9")),
    ],
)
def test_a_value_that_would_fill_the_memory_is_refused(engine, source):
    with pytest.raises(TemplateError, match=r"too large.*Loop less"):
        render(engine, source)


@pytest.mark.parametrize(
    "source",
    [
        "{% for i in HUGE reversed %}{% endfor %}",
        "{% if true and HUGE contains 'a' %}{% endif %}",
        "{% if false %}{% elsif HUGE == blank %}{% endif %}",
        "{% tablerow i in HUGE %}{% endtablerow %}",
        "{% assign a = '' | split: '' | concat: HUGE %}",
        "{{ HUGE }}",
    ],
)
def test_a_huge_range_is_refused_wherever_it_stands(source):
    with pytest.raises(TemplateError, match=r"a range has more than 100000 items\. Loop less"):
        render("liquid", source.replace("HUGE", "(1..9999999999)"))


def test_liquid_blocks_up_to_the_limit():
    assert render("liquid", "{% if true %}" * 30 + "." + "{% endif %}" * 30) == "."
    with pytest.raises(TemplateError, match="nested more than 30 deep"):
        render("liquid", "{% if true %}" * 31 + "." + "{% endif %}" * 31)


@pytest.mark.parametrize("count", [900, 5000])
def test_an_endless_condition_is_refused(count):
    with pytest.raises(TemplateError, match="too many parts"):
        render("liquid", "{% if true" + " and true" * count + " %}{% endif %}")


@pytest.mark.parametrize(
    ("engine", "source"),
    [
        ("liquid", "{% for i in (1..99999) %}{% assign a = TEXT | upcase %}{% endfor %}"),
        ("jinja", "{% for i in range(99999) %}{% set a = TEXT | upper %}{% endfor %}"),
        ("jinja", "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(40) }}"),
    ],
)
def test_work_without_end_is_stopped(engine, source):
    allowance.MAX_CPU_SECONDS = 0.1
    with pytest.raises(TemplateError, match=r"takes more than 0\.1 s"):
        render(engine, source)


def test_counting_leaves_jinjas_loops_as_they_were():
    source = "{% for a in ['x', 'y'] %}{{ a ~ loop.revindex }}/{{ loop.length }} {% endfor %}"
    assert render("jinja", source + "{% for a in [] %}{% else %}none{% endfor %}") == "x2/2 y1/2 none"


def test_a_hook_cannot_print_an_issue_without_end():
    with pytest.raises(TemplateError, match=r"4000000 characters.*truncate"):
        render_hook("{% for i in (1..9999) %}echo {{ issue.description }}\n{% endfor %}", ISSUE)
