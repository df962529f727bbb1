"""The vendors' specifications, which the project may not hold a copy of. Without them nothing is validated."""

import json
import os
from functools import cache
from pathlib import Path

VARIABLE = "LORENZ_API_SPECS"
FOLDER = Path(os.environ[VARIABLE]).resolve() if os.environ.get(VARIABLE) else None


def read(name):
    return (FOLDER / name).read_text()


@cache
def document(name):
    return json.loads(read(name))


def validate(value, name, definition=None):
    """Against the JSON Schema in that file, or against one of its definitions."""
    if FOLDER:
        _validator(name, definition).validate(value)


@cache
def _validator(name, definition):
    from jsonschema.validators import validator_for

    schema = document(name)
    if definition:
        schema = schema | {"$ref": f"#/{'$defs' if '$defs' in schema else 'definitions'}/{definition}"}
    return validator_for(schema)(schema)
