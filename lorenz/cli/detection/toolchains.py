"""The hooks for a project, from the tools that its files show it to use."""

import shlex
from dataclasses import replace
from fnmatch import fnmatchcase

from lorenz.cli.detection import node, python
from lorenz.cli.detection.files import Files
from lorenz.cli.detection.recipe import Recipe

CMAKE = "cmake -S . -B build && cmake --build build && (cd build && ctest --output-on-failure --no-tests=error)"
GRADLE = Recipe(programs=("java",), tests=("./gradlew test",), leftovers=(".gradle/", "/build/", "/*/build/"))
# Each has a file, and a pattern that the file must hold. These tools fetch what they need as they build.
BUILD_TOOLS = (
    ("Cargo.toml", "", Recipe(programs=("cargo",), tests=("cargo test",), leftovers=("/target/", "/Cargo.lock"))),
    ("go.mod", "", Recipe(programs=("go",), set_up=("go mod download",), tests=("go test ./...",))),
    ("gradlew", "", GRADLE),
    ("pom.xml", "", Recipe(programs=("mvn",), tests=("mvn -B test",), leftovers=("/target/", "/*/target/"))),
    (
        "CMakeLists.txt",
        r"(?i)enable_testing|\bCTest\b",
        Recipe(programs=("cmake",), tests=(CMAKE,), leftovers=("/build/",)),
    ),
)


def hooks_for(files: Files, folder: str = ".") -> Recipe:
    """For the project at the repository's top or, if there is none, for the one in the workflow's `folder`."""
    found = _recipes(files)
    if found or folder == ".":
        return _joined(found, files, "")
    inside = files.under(folder)
    return _joined(_recipes(inside), inside, folder)


def _recipes(files: Files) -> list[Recipe]:
    built = [recipe for name, pattern, recipe in BUILD_TOOLS if name in files and files.says(name, pattern)][:1]
    target, javascript = _make_target(files), node.recipe(files)
    # A script with a test of its own does not make a Python project of another kind of project.
    is_of_another_kind = built or javascript or target
    is_python = python.is_declared(files) or not is_of_another_kind
    scripted = [recipe for recipe in (python.recipe(files) if is_python else None, javascript) if recipe]
    if tested := [recipe for recipe in scripted if recipe.tests]:
        return [*tested, *built]
    if target:  # It knows the flags that the build tool needs.
        make = Recipe(programs=("make",), tests=(f"make {target}",))
        return [*(replace(recipe, tests=()) for recipe in built or scripted), make]
    return built or scripted


def _make_target(files: Files) -> str | None:
    makefile = next((name for name in ("GNUmakefile", "makefile", "Makefile") if name in files), "")
    return next((target for target in ("test", "check") if files.says(makefile, rf"^{target}\s*:(?!:?=)")), None)


def _joined(recipes: list[Recipe], files: Files, folder: str) -> Recipe:
    leftovers = [pattern for recipe in recipes for pattern in recipe.leftovers if not _is_committed(pattern, files)]
    leftovers = [f"/{folder}{pattern}" if folder and pattern.startswith("/") else pattern for pattern in leftovers]
    # This is the workspace's own list, so the user's .gitignore need not have them.
    exclude = [f"printf '%s\\n' {shlex.join(leftovers)} >> .git/info/exclude  # Never committed."] if leftovers else []

    def in_folder(lines: list[str]) -> list[str]:
        return [f"cd {shlex.quote(f'./{folder}')}", *lines] if folder and lines else lines

    return Recipe(
        programs=tuple(dict.fromkeys(program for recipe in recipes for program in recipe.programs)),
        set_up=(*exclude, *in_folder([line for recipe in recipes for line in recipe.set_up])),
        tests=tuple(in_folder([line for recipe in recipes for line in recipe.tests])),
        insists_on=tuple(path for recipe in recipes for path in recipe.insists_on),
        advice=" ".join(recipe.advice for recipe in recipes if recipe.advice),
    )


def _is_committed(pattern: str, files: Files) -> bool:
    """Then such files are part of this project, and an agent's new ones must not be hidden."""
    glob = ("" if pattern.startswith("/") else "*/") + pattern + ("*" if pattern.endswith("/") else "")
    return any(fnmatchcase(f"/{name}", glob) for name in files.names)
