"""What the review view is made of: files from git, what changed between submissions, colours, and line comments."""

import os

import pytest

from lorenz.git.command import Git
from lorenz.web.review import comparisons, highlighting
from lorenz.web.review.files import file_view, lines_views
from lorenz.web.review.highlighting import Source, highlighted
from lorenz.web.review.line_comments import LineComment, rework_message
from lorenz.web.review.revisions import Revision
from lorenz.web.views.markdown import markdown_tree
from lorenz.workflow.redaction import Redactor
from tests.support.repos import git, make_repo, sh


@pytest.fixture
def repo(tmp_path):
    repo = make_repo(tmp_path / "shop")
    made(repo, "seq 40 > shared; seq 40 > mine; seq 40 > theirs")
    return repo


def made(repo, script):
    sh(repo, script)
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Work")
    return git(repo, "rev-parse", "HEAD")


def submitted(repo, script):
    foundation = git(repo, "rev-parse", "HEAD")
    return Revision(slot=0, foundation=foundation, commit=made(repo, script), at=0)


def changed_lines(files, mask=str):
    """By path."""
    return {
        file.change.path: [
            (line["kind"], "".join(piece if isinstance(piece, str) else piece[1] for piece in line["text"]))
            for line in view["lines"]
            if line["kind"] in ("added", "removed")
        ]
        for file, view in zip(files, lines_views(files, False, mask), strict=True)
    }


def test_each_file_has_its_own_lines_whatever_its_name(repo):
    (repo / os.fsdecode(b"caf\xe9")).write_text("latin\n")
    script = "rm mine; mkdir mine; echo inner > mine/a; echo star > '*'; echo colon > ':(top)x'; chmod +x shared"
    revision = submitted(repo, f"{script}; echo '* -diff' > .gitattributes")
    (repo / ".git/index").unlink()  # The home repository has none, so an agent's attributes hide nothing.
    files = comparisons.own_change(Git(repo / ".git"), revision)

    lines = changed_lines(files)
    assert lines.pop("mine") == [("removed", str(number)) for number in range(1, 41)]
    assert lines == {
        "*": [("added", "star")],
        ".gitattributes": [("added", "* -diff")],
        ":(top)x": [("added", "colon")],
        "caf\N{REPLACEMENT CHARACTER}": [("added", "latin")],
        "mine/a": [("added", "inner")],
        "shared": [],
    }
    assert file_view(files[-1], str)["new_mode"] == "100755"


def test_since_the_last_submission_leaves_out_what_came_from_the_base(repo):
    start = git(repo, "rev-parse", "HEAD")
    first = submitted(repo, "sed -i 's/^5$/five/' shared mine; echo dropped > gone")
    git(repo, "checkout", "-q", start)
    made(repo, "sed -i 's/^30$/thirty/' shared theirs")
    new_base = git(repo, "rev-parse", "HEAD")
    second = submitted(repo, "sed -i 's/^5$/five/' shared; sed -i 's/^5$/FIVE/' mine")
    git(repo, "checkout", "-q", new_base)
    third = submitted(repo, "sed -i 's/^5$/FIVE/' shared mine")

    def since(earlier, later):
        files = comparisons.between(Git(repo / ".git"), earlier, later)
        return {file.change.path: file.has_base_changes for file in files}

    assert since(first, second) == {"gone": False, "mine": False}
    assert since(first, third) == {"gone": False, "mine": False, "shared": True}
    assert since(second, third) == {"shared": False}


def test_a_known_secret_is_masked_and_its_line_stays_an_addition(repo):
    files = comparisons.own_change(Git(repo / ".git"), submitted(repo, "echo 'KEY = \"s3cret-value-1\"' > a.py"))
    assert changed_lines(files, Redactor(["s3cret-value-1"]).code) == {"a.py": [("added", 'KEY = "[REDACTED]"')]}


def test_colours_span_lines_and_never_change_the_text():
    lines = ['\ufeffx = """one\r', "", 'def 😀"""  # lone\rreturn', "\tif y:"]
    coloured, unknown = highlighted([Source("src/a.py", lines), Source("a.unheard-of", ["if x"])])

    assert ["".join(each if isinstance(each, str) else each[1] for each in line) for line in coloured] == lines
    assert coloured[2][0] == ("string", 'def 😀"""') and coloured[3] == ["\t", ("keyword", "if"), " y:"]
    assert unknown == [["if x"]]


def test_a_lexer_that_hangs_leaves_its_file_plain(tmp_path, monkeypatch):
    (hanging := tmp_path / "lexing.py").write_text("import time; time.sleep(600)")
    monkeypatch.setattr(highlighting, "LEXING", hanging)
    monkeypatch.setattr(highlighting, "MAX_SECONDS", 0.1)
    assert highlighted([Source("a.py", ["if x:"])]) == [[["if x:"]]]


def test_a_quoted_line_or_name_cannot_end_its_quotation():
    comment = LineComment(path="a`b\nc.md", line=3, side="old", code="```", text="Keep *this*")
    *_, heading, quotation, remark = markdown_tree(rework_message("", [comment]))

    assert heading == ["h3", {}, ["code", {}, "a`b c.md"], ", removed line 3"]
    assert (quotation, remark) == (["pre", {}, "```"], ["p", {}, "Keep ", ["em", {}, "this"]])
