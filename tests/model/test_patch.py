import os
import subprocess

import pytest

from lorenz.model.patch import CUT, Line, left_out_line, parse_hunks, parse_patch
from lorenz.model.patch_limit import LimitedPatch, limited
from lorenz.workflow.redaction import Redactor

NAMES = ["plan b/notes.md", 'say "hi".txt', "tab\there", "two\nlines", "é ü/日本.txt", "back\\slash", " edge ", "x b/x"]
LIKE_HEADERS = "-- a/x\n++ b/x\ndiff --git a/y b/y\n@@ -1 +1 @@\n\\ No newline\n!bang\n\nform\x0cfeed\u2028on\n"


class Repository:
    def __init__(self, path):
        self.path = path
        self.git("init", "-q")

    def git(self, *arguments):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.path), "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(["git", *arguments], cwd=self.path, env=environment).decode()

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(exist_ok=True)
            (self.path / name).write_bytes(text.encode())

    def tree(self):
        self.git("add", "-A")
        return self.git("write-tree").strip()

    def patch(self, before, after):
        self.write(before)
        old = self.tree()
        self.write(after)
        return self.git("diff", old, self.tree())


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)


def numstat(output):
    words = iter(output.split("\0")[:-1])
    for word in words:
        added, removed, path = word.split("\t", 2)
        old_path, path = (None, path) if path else (next(words), next(words))
        yield old_path, path, *((None, None) if added == "-" else (int(added), int(removed)))


@pytest.mark.parametrize("setting", ["core.quotePath=true", "core.quotePath=false", "diff.suppressBlankEmpty=true"])
def test_names_and_counts_are_those_that_git_gives(repository, setting):
    top = repository.path
    repository.write({name: f"{name!r}\n\nold\n" for name in NAMES})
    repository.write({f"from {name}": f"{number}\n" * 50 for number, name in enumerate(NAMES)})
    repository.write({"plain": "p\n" * 9, "gone": LIKE_HEADERS, "tool": "t\n", "retyped": "1\n2\n", "picture": "\0a"})
    old = repository.tree()
    repository.write({name: f"{name!r}\n\n{LIKE_HEADERS}" for name in NAMES} | {"empty": "", "picture": "\0b"})
    for number, name in enumerate(NAMES):
        (top / f"from {name}").unlink()
        repository.write({f"to b/{number}{NAMES[number - 1].replace('/', ' ')}": f"{number}\n" * (50 + number % 2)})
    (top / "plain").rename(top / "plain b")
    (top / "tool").chmod(0o755)
    for name in ("gone", "retyped"):
        (top / name).unlink()
    for name in ("link", "retyped"):
        (top / name).symlink_to("tool")
    repository.tree()
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    diff = ("-c", setting, "diff-tree", "-r", "-M", old, repository.git("write-tree").strip())

    files = parse_patch(repository.git(*diff, "-p"))

    found = [(f.old_path, f.path, *((None, None) if f.is_binary else (f.added, f.removed))) for f in files]
    assert found == list(numstat(repository.git(*diff, "--numstat", "-z")))
    kinds = {file.path: (file.status, file.old_mode, file.new_mode) for file in files}
    assert [kinds[name] for name in ("empty", "gone", "tool", "link", "retyped", "module", "plain b", "x b/x")] == [
        ("added", None, "100644"),
        ("deleted", "100644", None),
        ("modified", "100644", "100755"),
        ("added", None, "120000"),
        ("modified", "100644", "120000"),
        ("added", None, "160000"),
        ("renamed", None, None),
        ("modified", "100644", "100644"),
    ]
    for file in (file for file in files if file.path in NAMES):
        after = [(line.new, line.text) for line in parse_hunks(file.hunks) if line.kind in ("same", "added")]
        assert after == list(enumerate((top / file.path).read_bytes().decode().split("\n")[:-1], 1))
    inside = parse_patch(repository.git(*diff, "-p", "--src-prefix=a/my api/", "--dst-prefix=b/my api/"))
    assert [(f.old_path, f.path) for f in inside] == [(a and f"my api/{a}", f"my api/{b}") for a, b, *_ in found]


def test_lines_keep_their_ends(repository):
    (file,) = parse_patch(repository.patch({"f": "a\nb\nc"}, {"f": "a\nb\r\nc\n"}))
    assert parse_hunks(file.hunks) == [
        Line("hunk", 1, 1, "@@ -1,3 +1,3 @@"),
        Line("same", 1, 1, "a"),
        Line("removed", 2, None, "b"),
        Line("removed", 3, None, "c", lacks_newline=True),
        Line("added", None, 2, "b\r"),
        Line("added", None, 3, "c"),
    ]


def test_masked_lines_keep_their_kinds_and_numbers(repository):
    before = {"f": "first-secret\nx first-secret\nend\n", "g": "a\ntakes-a-minus\nb\n"}
    after = {"f": "first-secret\nfirst-secret other-secret\nend\n", "g": "a\ntakes-a-plus\nb\n", "first-secret": "1\n"}
    patch = repository.patch(before, after)
    on_worker, at_home = Redactor(["first-secret"]), Redactor(["other-secret", "+takes-a-plus", "-takes-a-minus"])
    masked = at_home.code(on_worker.code(patch))

    def outline(text):
        return [(f.status, f.added, f.removed, [line[:3] for line in parse_hunks(f.hunks)]) for f in parse_patch(text)]

    assert "\n!!+" in masked and "\n![REDACTED]\n![REDACTED]\n" in masked
    assert outline(masked) == outline(patch)
    assert [file.path for file in parse_patch(masked)] == ["f", "[REDACTED]", "g"]
    assert parse_hunks(parse_patch(masked)[0].hunks)[2].text == "x [REDACTED]"


def test_a_file_that_is_left_out_has_its_counts(repository):
    header = repository.patch({}, {"big": "1\n"}).partition("@@")[0]
    (file,) = parse_patch(header + left_out_line(added=70, removed=3))
    assert (file.path, file.is_left_out, file.added, file.removed, file.hunks) == ("big", True, 70, 3, "")


def test_a_patch_that_was_cut_at_any_line_reads(repository):
    lines = repository.patch({"a": "1\n2\n"}, {"a": "1\n3\n", "b": "4\n"}).splitlines(keepends=True)
    for count in range(len(lines) + 1):
        files = parse_patch("".join(lines[:count]) + CUT)
        assert [file.path for file in files] == [line[-2] for line in lines[:count] if line.startswith("diff")]
        assert not any("Lorenz" in file.hunks for file in files)


def counts(patch):
    return [(file.path, file.added, file.removed) for file in parse_patch(patch)]


@pytest.mark.parametrize("chunk_size", [1, 7, 50, 1 << 20])
@pytest.mark.parametrize(("limit", "left_out"), [(9000, ""), (6000, "b"), (3000, "bd"), (1200, "abd")])
def test_past_its_limit_a_patch_loses_the_lines_of_its_largest_files(repository, chunk_size, limit, left_out):
    after = {"a": LIKE_HEADERS * 10, "b": "é" * 2000, "c": "small\n", "d": "new\n" * 300}
    patch = repository.patch({"d": "old\n" * 200}, after)
    shorter, data = LimitedPatch(limit), patch.encode()
    for start in range(0, len(data), chunk_size):
        shorter.add(data[start : start + chunk_size])
    text = shorter.whole()

    assert len(text.encode()) <= limit and counts(text) == counts(patch)
    assert [file.hunks for file in parse_patch(text)] == [
        "" if file.path in left_out else file.hunks for file in parse_patch(patch)
    ]
    undoing = subprocess.run(["git", "apply", "-R"], input=text.encode(), cwd=repository.path, capture_output=True)
    assert (undoing.returncode == 0) == (text == patch) == (not left_out)


def test_a_patch_that_is_masked_and_limited_can_be_limited_again(repository):
    patch = repository.patch({}, {"a": "line\n" * 900, "the-secret": "the-secret\n" * 90, "z": "small\n"})
    again = limited(Redactor(["the-secret"]).code(limited(patch, 3000)), 1000)
    assert counts(again) == [("a", 900, 0), ("[REDACTED]", 90, 0), ("z", 1, 0)]
    assert [file.is_left_out for file in parse_patch(again)] == [True, True, False]
    assert limited(again + CUT, 1000) == again + CUT


def test_a_patch_that_stops_midway_has_no_part_of_its_last_file(repository):
    patch = repository.patch({}, {"a": "first\n", "b": "a long line, and then the-secret\n"})
    unfinished = LimitedPatch()
    unfinished.add(patch.removesuffix("secret\n").encode())
    assert unfinished.so_far() == patch[: patch.index("diff --git a/b")] + CUT
