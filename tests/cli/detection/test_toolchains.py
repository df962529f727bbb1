"""The hooks that `lorenz init` writes for a project's own tools."""

import json

import pytest

from lorenz.cli.detection.files import Files
from lorenz.cli.detection.toolchains import hooks_for

UNITTEST = "import unittest\nclass Test(unittest.TestCase):\n    def test_it(self):\n        import app\n"


NODE = {"package.json": '{"scripts": {"test": "echo testing && vitest"}}'}
PLACEHOLDER = {"package.json": json.dumps({"scripts": {"test": 'echo "Error: no test specified" && exit 1'}})}
PYTEST = {"tests/test_app.py": "def test_it(): pass"}
EXTRAS = "[project.optional-dependencies]\ndev = []\ntests = []\n"


@pytest.mark.parametrize(
    ("files", "install", "tests"),
    [
        (PYTEST | {"pyproject.toml": EXTRAS}, "pip install -q -e '.[tests]' pytest", "python -m pytest"),
        (PYTEST | {"pyproject.toml": "[project]\n[dependency-groups]\ndev = []"}, "-e . --group dev pytest", "pytest"),
        (
            PYTEST | {"pyproject.toml": "[tool.ruff]", "requirements/dev.txt": ""},
            "-q -r requirements/dev.txt pytest",
            "pytest",
        ),
        (PYTEST | {"setup.py": "", "setup.cfg": "[options.extras_require]\ntest = a"}, "'.[test]' pytest", "pytest"),
        (
            PYTEST | {"pyproject.toml": EXTRAS, "uv.lock": ""},
            "--frozen --extra tests",
            "--with pytest python -m pytest",
        ),
        (PYTEST | {"pyproject.toml": "", "poetry.lock": 'name = "pytest"'}, "install --no-interaction", "pytest"),
        ({"setup.py": "", "tests/__init__.py": "", "tests/test_app.py": UNITTEST}, "-e .", "python -m unittest"),
        ({"setup.py": "", "tests/unit/test_a.py": UNITTEST, "tests/test_b.py": UNITTEST}, "-e . pytest", "pytest"),
        ({"pyproject.toml": "[oops"}, "-e .", None),
        (NODE | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm run test"),
        (NODE | {"yarn.lock": "__metadata:"}, "yarn install --immutable", "yarn run test"),
        (PLACEHOLDER | {"package-lock.json": ""}, "npm ci", None),
        (PLACEHOLDER | {"bun.lock": "", "a.test.ts": ""}, "bun install --frozen-lockfile", "bun test"),
        (PLACEHOLDER | PYTEST | {"go.mod": ""}, "go mod download", "go test ./..."),
        ({"go.mod": "", "Makefile": "test := 1\ncheck: all"}, "go mod download", "make check"),
    ],
)
def test_the_hooks_use_the_project_s_own_tools(files, install, tests):
    hooks = hooks_for(Files(files, files.get))
    assert hooks.set_up[-1].endswith(install)
    assert hooks.tests[-1].endswith(tests) if tests else not hooks.tests


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_kind_of_file_that_the_project_commits_is_no_leftover(is_committed):
    files = {"Cargo.toml": ""} | ({"Cargo.lock": ""} if is_committed else {})
    (exclude,) = hooks_for(Files(files, files.get)).set_up
    assert "/target/" in exclude and ("Cargo.lock" in exclude) != is_committed
