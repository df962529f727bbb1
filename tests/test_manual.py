"""The manual against the product."""

import json
import re
from pathlib import Path

import jsonschema
import pytest

from lorenz.workflow import yaml12
from tests.support import reference

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", PROJECT / "CONTRIBUTING.md", *sorted((PROJECT / "docs").glob("*.md"))]


def test_the_generated_reference_is_current():
    stale = [path.name for path, text in reference.files().items() if path.read_text() != text]
    assert not stale, "run scripts/reference"


def test_the_schema_accepts_the_example_workflows_and_refuses_a_misspelt_key():
    validator = jsonschema.Draft7Validator(json.loads((PROJECT / "docs" / "workflow.schema.json").read_text()))
    examples = [path.read_text() for path in (PROJECT / "tests" / "workflow" / "examples").glob("*.md")]
    assert len(examples) == 3
    for text in examples:
        validator.validate(yaml12.to_python(yaml12.compose(text.split("---\n")[1])))
    assert not validator.is_valid({"agent": {"max_turn": 3}})


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
