"""The tests mirror the source, so that those of a module can be found from its path."""

import re
from pathlib import Path

TESTS = Path(__file__).parent
FILES = sorted(path.relative_to(TESTS) for path in TESTS.rglob("test_*.py"))
MIRRORED = [path for path in FILES if path.parts[0] != "e2e"]


def source_of(folder):
    return TESTS.parent / (folder if folder.parts[:1] == ("actors",) else "lorenz" / folder)


def test_each_folder_of_tests_is_named_after_a_package_of_the_source():
    assert [path for path in MIRRORED if not (source_of(path.parent) / "__init__.py").exists()] == []


def test_only_the_tests_in_e2e_start_a_daemon():
    def starts_a_daemon(path):
        return re.search(r"rig\w*(\(\))?\.(serve|start)\(", (TESTS / path).read_text())

    assert any(map(starts_a_daemon, FILES))
    assert list(filter(starts_a_daemon, MIRRORED)) == []


def test_each_test_in_e2e_is_filed_under_a_subject():
    assert [path for path in FILES if path.parent == Path("e2e")] == []
