"""Files and command lines that name a key with no effect still load."""

import json

import pytest
from msgspec.structs import replace

from lorenz.model.settings import Overrides
from lorenz.workflow.retired import RETIRED

FLAGS_AND_FEATURES = [name for name in RETIRED if name.startswith(("flags.", "features."))]


def front_matter(name):
    path = name.split(".", 1) if name in FLAGS_AND_FEATURES else name.replace("<name>", "codex").split(".")
    value = True
    for key in reversed(path[1:]):
        value = {key: value}
    return f"{path[0]}: {json.dumps(value)}"


@pytest.mark.parametrize("name", RETIRED)
def test_a_retired_key_changes_nothing_and_says_what_to_do(load, name):
    workflow, plain = load(front_matter(name)), load()
    (warning,) = workflow.warnings
    assert warning.endswith(f"has no effect (/project/WORKFLOW.md:2). {RETIRED[name]}")
    assert replace(workflow, source=plain.source, digest=plain.digest, lines=plain.lines, warnings=()) == plain


@pytest.mark.parametrize("row", FLAGS_AND_FEATURES)
def test_the_command_line_and_the_environment_are_named_as_the_source(load, row):
    group, name = row.split(".", 1)
    noun = group.removesuffix("s")
    variable = f"LORENZ_{noun}_{name}".replace(".", "__").upper()
    workflow = load(overrides=Overrides(**{group: (f"{name}=true",)}), **{variable: "1"})
    assert workflow.warnings == tuple(
        f"{noun} {name} (from {source}) has no effect. {RETIRED[row]}" for source in (f"--{noun}", variable)
    )


@pytest.mark.parametrize(
    "front",
    [
        "server: {issueStorePath: ~/issues.db}",
        "agents: {gpt-5.1: {bridge_command: x, strictMcpConfig: false}}",
        "status_overrides: {In Progress: {agents: {claude: {strict_mcp_config: false}}}}",
        "status_overrides: {Todo: {claude: {strict_mcp_config: false}}}",
    ],
)
def test_in_any_spelling_and_in_an_override(load, front):
    (warning,) = load(front).warnings
    assert "has no effect (/project/WORKFLOW.md:2). Remove it" in warning


def test_in_another_section_the_same_name_is_a_mistake(refused):
    assert "polling contains unsupported keys: refresh_ms" in str(refused("polling: {refresh_ms: 5}"))
