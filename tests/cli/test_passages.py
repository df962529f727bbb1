import json
import shutil
import subprocess
from importlib.resources import files

import pytest

from lorenz.cli.passages import split_passages

LONG = "x" * 61
CASES = [  # A value, its passages, and the rest.
    ({"id": 7, "short": "x" * 60, "long": LONG}, {"long": LONG}, {"id": 7, "short": "x" * 60}),
    ({"issue": {"body": "a\nb"}, "labels": [LONG]}, {"issue.body": "a\nb"}, {"labels": [LONG]}),
    ({"body": LONG, "empty": {}, "none": None, "zero": 0}, {"body": LONG}, {"empty": {}, "none": None, "zero": 0}),
    ({"a": {"b": {"c": {"d": LONG}}}}, {"a.b.c.d": LONG}, {}),
    ({"a": {"b": {"c": {"d": {"e": LONG}}}}}, {}, {"a": {"b": {"c": {"d": {"e": LONG}}}}}),
    (LONG, {}, LONG),
]


@pytest.mark.parametrize(("value", "passages", "rest"), CASES)
def test_long_texts_are_taken_out_and_nothing_is_lost(value, passages, rest):
    assert split_passages(value) == (passages, rest)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js, to run the dashboard's code")
def test_the_dashboard_splits_them_as_the_commands_do():
    module = files("lorenz.web").joinpath("static/assets/parts/passages.js").read_text()
    results = f"{json.dumps([value for value, *_ in CASES])}.map((value) => splitPassages(value))"
    script = f"{module}\nconsole.log(JSON.stringify({results}));"
    found = json.loads(subprocess.check_output(["node", "--input-type=module"], input=script, text=True))
    assert [(dict(passages), rest or {}) for passages, rest in found] == [case[1:] for case in CASES]
