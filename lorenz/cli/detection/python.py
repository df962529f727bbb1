"""A Python project. Each checkout gets its own `.venv`, in which the package is that checkout's copy."""

import re
import shlex
import tomllib
from collections.abc import Iterable
from typing import Any

from lorenz.cli.detection.files import Files
from lorenz.cli.detection.recipe import Recipe
from lorenz.model.json_values import dig

FOR_TESTS, FOR_DEVELOPERS = ("test", "tests", "testing"), ("dev", "develop", "development")
MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements.txt")
REQUIREMENTS = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "requirements/{}.txt",
    "{}-requirements.txt",
    "{}_requirements.txt",
    "{}/requirements.txt",
)
TEST_FILES = r"(.*/)?(test_[^/]*|[^/]*_test|tests?)\.py"
TEST_FILES_READ = 20
LEFTOVERS = ("__pycache__/", "*.egg-info/", ".pytest_cache/", ".hypothesis/", ".coverage", ".coverage.*", ".tox/")
ACTIVATE = ". .venv/bin/activate"
# Active before a package manager runs, which would otherwise install into the daemon's own, or under the user's home.
NEW_VENV = ("python3 -m venv .venv", ACTIVATE)


def is_declared(files: Files) -> bool:
    return any(name in files for name in MANIFESTS)


def recipe(files: Files) -> Recipe | None:
    runner = _runner(files)
    if not (runner or is_declared(files)):
        return None
    project, needs_pytest = _pyproject(files), runner == "-m pytest"
    if "uv.lock" in files:
        return _with_uv(files, project, runner)
    if managed := _install_by_manager(files, project):
        program, install = managed
        is_locked = any(files.says(name, '"pytest"') for name in ("poetry.lock", "Pipfile.lock", "pdm.lock"))
        lines = [install, "pip install -q pytest"] if needs_pytest and not is_locked else [install]
    else:
        program, lines = "python3", _install_by_pip(files, project, needs_pytest)
    return Recipe(
        programs=("python3", program),
        set_up=(*NEW_VENV, *lines),
        tests=(ACTIVATE, f"python {runner}") if runner else (),
        leftovers=LEFTOVERS,
        advice=f"The project and its packages are installed in `.venv`, so start commands with `{ACTIVATE} &&`.",
    )


def _with_uv(files: Files, project: dict[str, Any], runner: str | None) -> Recipe:
    # Without --frozen, a machine with another index or another uv rewrites the lock file.
    options = ["--frozen", *(f"--extra {name}" for name in _for_tests(_extras(files, project)))]
    options += [f"--group {name}" for name in FOR_TESTS if name in _table(project, "dependency-groups")]
    if _table(project, "tool", "uv", "workspace"):
        options.append("--all-packages")
    lacks_pytest = runner == "-m pytest" and not files.says("uv.lock", r'^name = "pytest"')
    run = " ".join(["uv run", *options, *(["--with pytest"] if lacks_pytest else [])])
    return Recipe(
        programs=("uv",),
        set_up=(" ".join(["uv sync", *options]),),
        tests=(f"{run} python {runner}",) if runner else (),
        leftovers=LEFTOVERS,
        advice=f"Run the project's Python commands with `{run}`.",
    )


def _install_by_manager(files: Files, project: dict[str, Any]) -> tuple[str, str] | None:
    """The program, and its command. It does without the user's own settings, where the sandbox would stop it."""
    poetry, extras = _table(project, "tool", "poetry"), _for_tests(_extras(files, project))
    has_poetry_packages = poetry.keys() & {"dependencies", "dev-dependencies", "group"}
    if "poetry.lock" in files or has_poetry_packages:
        groups = _for_tests(name for name in _table(poetry, "group") if _table(poetry, "group", name).get("optional"))
        options = [*(f"--extras {name}" for name in extras), *(f"--with {name}" for name in groups)]
        return "poetry", " ".join(["POETRY_CONFIG_DIR=.venv/poetry poetry install --no-interaction", *options])
    if "Pipfile" in files:
        return "pipenv", "pipenv sync --dev" if "Pipfile.lock" in files else "pipenv install --dev"
    if "pdm.lock" in files:
        return "pdm", " ".join(["PDM_CONFIG_FILE=.venv/pdm.toml pdm sync", *(f"--group {name}" for name in extras)])
    return None


def _install_by_pip(files: Files, project: dict[str, Any], needs_pytest: bool) -> list[str]:
    """In one command, so that a test tool which depends on the package does not bring in a published copy."""
    is_package = "setup.py" in files or bool(project.keys() & {"project", "build-system"})
    extras, groups = _extras(files, project) if is_package else [], _table(project, "dependency-groups")
    listed = {name: [form.format(name) for form in REQUIREMENTS] for name in (*FOR_TESTS, *FOR_DEVELOPERS)}
    listed = {name: found for name, paths in listed.items() if (found := [path for path in paths if path in files])}
    wanted = _for_tests([*extras, *groups, *listed])

    arguments = []
    if is_package:
        chosen = ",".join(name for name in wanted if name in extras)
        arguments += ["-e", f".[{chosen}]" if chosen else "."]
    if "requirements.txt" in files:
        arguments += ["-r", "requirements.txt"]
    for name in wanted:
        arguments += [word for path in listed.get(name, ()) for word in ("-r", path)]
        arguments += ["--group", name] if name in groups else []
    if needs_pytest:
        arguments.append("pytest")
    newer_pip = ["pip install -q 'pip>=25.1'  # The first with --group."] if "--group" in arguments else []
    return [*newer_pip, f"pip install -q {shlex.join(arguments)}"] if arguments else []


def _for_tests(names: Iterable[str]) -> list[str]:
    """Of extras or groups. A developer's has linters and documentation tools too, so it is the second choice."""
    present = set(names)
    return [name for name in FOR_TESTS if name in present] or [name for name in FOR_DEVELOPERS if name in present]


def _extras(files: Files, project: dict[str, Any]) -> list[str]:
    names = [*_table(project, "project", "optional-dependencies"), *_table(project, "tool", "poetry", "extras")]
    section = files.text("setup.cfg").partition("[options.extras_require]")[2].partition("\n[")[0]
    names += re.findall(r"^(\w+) *=", section, re.MULTILINE)
    if "extras_require" in (script := files.text("setup.py")):  # A wrong guess costs only a warning from pip.
        names += re.findall(r"""["'](\w+)["'] *:""", script)
    return names


def _runner(files: Files) -> str | None:
    """Python's arguments. pytest also runs unittest's tests, and fails if it finds none, so it is the default."""
    if not (tests := files.matching(TEST_FILES)):
        return None
    sample = tests[:TEST_FILES_READ]
    settings = [*MANIFESTS, "tox.ini", *files.matching(r"[^/]*requirements.*\.txt")]
    has_own_files = files.matching(r"pytest\.(ini|toml)|(.*/)?conftest\.py")
    if has_own_files or any(files.says(name, r"\bpytest\b") for name in (*settings, *sample)):
        return "-m pytest"
    if files.says("manage.py", r"\bdjango\b"):
        return "manage.py test"
    is_unittest = all(files.says(name, r"TestCase\b") and not files.says(name, r"^def test") for name in sample)
    folders = {name.rpartition("/")[0] for name in tests}
    if is_unittest and all(name.rpartition("/")[2].startswith("test") for name in tests):
        if all(_is_found_from_the_top(files, folder) for folder in folders):
            return "-m unittest"
        if len(folders) == 1:
            return f"-m unittest discover -s {shlex.quote(folders.pop())}"
    return "-m pytest"


def _is_found_from_the_top(files: Files, folder: str) -> bool:
    """unittest looks only into packages."""
    if not folder:
        return True
    return f"{folder}/__init__.py" in files and _is_found_from_the_top(files, folder.rpartition("/")[0])


def _pyproject(files: Files) -> dict[str, Any]:
    try:
        return tomllib.loads(files.text("pyproject.toml"))
    except tomllib.TOMLDecodeError:
        return {"project": {}}  # The installer will say what is wrong with it.


def _table(document: Any, *keys: str) -> dict[str, Any]:
    return found if isinstance(found := dig(document, *keys), dict) else {}
