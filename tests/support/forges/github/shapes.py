"""Completes a REST reply from its schema, so that the stand-in need only write the fields that mean something."""

from tests.support import specs

BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


def completed(name, /, **fields):
    """A record of the named schema. A field that the schema does not have is a KeyError."""
    if not specs.FOLDER:
        return fields
    return _complete(specs.document("github.openapi.json")["components"]["schemas"], {"$ref": name}, fields)


def _complete(schemas, schema, value):
    if "$ref" in schema:
        schema = schemas[schema["$ref"].rpartition("/")[2]]
    if value is None:
        if schema.get("nullable"):
            return None
        if choices := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
            return _complete(schemas, choices[0], None)
        value = schema["enum"][0] if "enum" in schema else BLANKS[schema.get("type", "object")]
    if not isinstance(value, dict):
        return value
    given = dict.fromkeys(schema.get("required", ())) | value
    return {key: _complete(schemas, schema["properties"][key], part) for key, part in given.items()}
