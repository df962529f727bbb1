"""Makes the workflow reference and its JSON Schema from the table of keys. `scripts/reference` writes them."""

import json
import re
from pathlib import Path

from lorenz.workflow import provider_keys
from lorenz.workflow.keys import FLAGS, LEGACY_CLAUDE, LEGACY_CODEX, OVERRIDE, TRACKER, WORKFLOW, Key
from lorenz.workflow.retired import RETIRED, retired_in

DOCS = Path(__file__).parents[2] / "docs"
INTRODUCTION = """\
# Workflow reference

This page lists every key of a workflow. [WORKFLOW.md](workflow.md) explains the format, secrets and templates. Each
[tracker](trackers.md) and [worker driver](workers.md) has options of its own. For completion in an editor, point its
YAML support at [workflow.schema.json](workflow.schema.json).

`scripts/reference` generates both files from `lorenz/workflow/keys.py`, `provider_keys.py` and `retired.py`.
"""
RETIRED_INTRODUCTION = """
## Keys that have no effect

A workflow that has one of these still loads, with a warning. So does a flag or feature that comes from `--flag`,
`--feature`, `LORENZ_FLAG_*` or `LORENZ_FEATURE_*`.
"""
# Tables that only repeat another's keys.
SUMMARIES = [
    (TRACKER, "Any `tracker` key, and the provider's options."),
    (OVERRIDE, "`agent` and `agents` keys for issues in that state."),
    (LEGACY_CODEX, "Deprecated: use `agents.codex`."),
    (LEGACY_CLAUDE, "Deprecated: use `agents.claude`."),
]


def rows(path, node):
    summary = next((text for table, text in SUMMARIES if node is table and path != "tracker"), None)
    if isinstance(node, Key):
        yield f"| `{path}` | {node.type.name} | {shown(node.default)} | {node.help} |"
    elif summary or not (node.keys or node.each):
        yield f"| `{path}` | map | | {summary or 'Its options.'} |"
    else:
        for name, child in [*node.keys.items(), *([("<name>", node.each)] if node.each else [])]:
            yield from rows(f"{path}.{name}", child)


def shown(default):
    if default in (None, "", ()):
        return ""
    return f"`{', '.join(default) if isinstance(default, tuple) else json.dumps(default).strip(chr(34))}`"


def page():
    lines = [INTRODUCTION, "| Key | Type | Default | Meaning |", "|---|---|---|---|"]
    for name, table in WORKFLOW.keys.items():
        if name not in ("flags", "features", "observability"):
            lines += rows(name, table)
    lines += [row for name, key in FLAGS.items() for row in rows(f"flags.{name}", key)]
    lines += [RETIRED_INTRODUCTION, "| Key | What to do |", "|---|---|"]
    lines += [f"| `{name}` | {advice} |" for name, advice in RETIRED.items()]
    return "\n".join(lines) + "\n"


def schema_of(node, path=""):
    if isinstance(node, Key):
        kind = node.type.schema
        if kind.get("type") in ("integer", "number", "boolean"):  # These may be quoted.
            kind = kind | {"type": [kind["type"], "string"]}
        default = {} if node.default is None else {"default": node.default}
        return {"description": node.help, **default, "anyOf": [kind, {"type": "null"}]}
    properties = {name: schema_of(child, f"{path}.{name}".lstrip(".")) for name, child in node.keys.items()}
    properties |= {name: {"description": f"Has no effect. {advice}"} for name, advice in retired_in(path).items()}
    camel = {re.sub(r"_(.)", lambda letter: letter[1].upper(), name): value for name, value in properties.items()}
    spellings = {f"^{name}$": value for name, value in camel.items() if name not in properties}
    others = schema_of(node.each, f"{path}.<name>") if node.each else node.open or node is WORKFLOW
    return {
        "type": ["object", "null"],
        "properties": properties,
        "patternProperties": spellings,
        "additionalProperties": others,
    }


def options_by(key, tables):
    """An entry whose `key` names a built-in provider has that provider's options."""
    return [
        {
            "if": {"properties": {key: {"const": name}}, "required": [key]},
            "then": schema_of(table, name) | {"additionalProperties": True},
        }
        for name, table in tables.items()
    ]


def files():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Lorenz workflow", **schema_of(WORKFLOW)}
    schema["properties"]["trackers"]["additionalProperties"]["allOf"] = options_by("provider", provider_keys.TRACKERS)
    schema["properties"]["workers"]["additionalProperties"]["allOf"] = options_by("driver", provider_keys.DRIVERS)
    return {DOCS / "workflow-reference.md": page(), DOCS / "workflow.schema.json": json.dumps(schema) + "\n"}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
