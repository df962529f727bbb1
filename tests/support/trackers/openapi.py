"""Checks requests and replies against a vendor's OpenAPI 3.0 file. A mismatch is an AssertionError."""

import json
import re
from functools import cache, lru_cache
from urllib.parse import unquote

from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match

from tests.support import specs


@cache
def load(name):
    return OpenApi(json.loads(specs.read(name), object_hook=_with_null)) if specs.FOLDER else Unchecked()


class Unchecked:
    """In place of a file that is not at hand."""

    def check_request(self, request):
        pass

    def check_response(self, operation, response, *, if_listed=False):
        pass


def _with_null(schema):
    if schema.get("nullable") is not True:
        return schema
    return {"anyOf": [{"type": "null"}, {key: value for key, value in schema.items() if key != "nullable"}]}


class OpenApi:
    def __init__(self, document, validator=Draft4Validator):
        self._document, self._root = document, validator(document)
        self._routes = [
            (re.compile(re.sub(r"\{\w+\}", "([^/]+)", template)), template)
            for template in sorted(document["paths"], key=lambda template: template.count("{"))
        ]
        self._check_text = lru_cache(4096)(self._check_text)  # A poll gets the same pages again and again.

    def check_request(self, request):
        """Returns the operation."""
        matches = ((found, template) for route, template in self._routes if (found := route.fullmatch(request.path)))
        found, template = next(matches, (None, None))
        assert found, "the specification has no such path"
        operation = self._document["paths"][template][request.method.lower()]
        values = list(map(unquote, found.groups()))
        declared = {p["name"]: p["schema"] for p in map(self._resolved, operation.get("parameters", ()))}
        for name, text in (dict(zip(re.findall(r"\{(\w+)\}", template), values, strict=True)) | request.query).items():
            kind = declared[name].get("type")
            self._check(
                declared[name], text.split(",") if kind == "array" else int(text) if kind == "integer" else text
            )
        if request.body or operation.get("requestBody", {}).get("required"):
            assert request.headers["Content-Type"] == "application/json"
            self._check(operation["requestBody"]["content"]["application/json"]["schema"], request.json)
        return operation

    def check_response(self, operation, response, *, if_listed=False):
        if if_listed and str(response.status) not in operation["responses"]:
            return
        content = self._resolved(operation["responses"][str(response.status)]).get("content", {})
        if schema := content.get("application/json", {}).get("schema"):
            self._check(schema, response.body)

    def _resolved(self, part):
        if "$ref" not in part:
            return part
        _, _, group, name = part["$ref"].split("/")
        return self._document["components"][group][name]

    def _check(self, schema, value):
        self._check_text(json.dumps(schema), json.dumps(value))

    def _check_text(self, schema, value):
        error = best_match(self._root.evolve(schema=json.loads(schema)).iter_errors(json.loads(value)))
        assert error is None, f"{error.json_path}: {error.message}"
