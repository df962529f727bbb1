"""Backlog.md: `backlog/tasks/task-7 - Title.md`, with marked sections and comments of its own."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from lorenz.model.issue import Comment
from lorenz.tracker.local import card, ids
from lorenz.tracker.local.card import Card
from lorenz.tracker.local.formats.base import Config, Folder, NewCard, ToolFormat, inside, is_same_folder, slug, utc

ROOT_CONFIG = "backlog.config.yml"
BEGIN, END = "<!-- COMMENTS:BEGIN -->", "<!-- COMMENTS:END -->"
POST_BEGIN, POST_END = "<!-- COMMENT:BEGIN -->", "<!-- COMMENT:END -->"  # A second form, which the tool also reads.

_MARK_LINE = re.compile(r"(?<![^\r\n])<!-- (?P<name>SECTION:[A-Z_]+|COMMENTS):(?P<edge>BEGIN|END) -->")
_SECTION_MARK = re.compile(r"^<!-- (?:SECTION:[A-Z_]+|AC|DOD):(?:BEGIN|END) -->[ \t]*(?:\n|\Z)", re.M)
_DESCRIPTION_HEADING = re.compile(r"\A\s*## Description[ \t]*$", re.I | re.M)
_RULE = re.compile(r"^[^\S\n]*---[^\S\n]*$", re.M)
_HEADER = re.compile(r"^(author|created):(.*)", re.I | re.M)
# Text that the tool would take for its own structure gains a backslash, which reading takes off again.
_STRUCTURE = (
    r"---[^\S\n]*$|##[ \t]+(?:description|implementation|notes|final summary|acceptance|definition of|comments)"
)
_MARK = r"!--\s*(?:SECTION|AC|DOD|COMMENTS?|lorenz):"
_NEEDS_ESCAPE = re.compile(rf"^([^\S\n]*+)(?=\\*+(?:{_STRUCTURE}))|(<)(?=\\*+{_MARK})", re.I | re.M)
_ESCAPED = re.compile(rf"^([^\S\n]*+)\\(?=\\*+(?:{_STRUCTURE}))|(<)\\(?=\\*+{_MARK})", re.I | re.M)


class Backlog(ToolFormat):
    name, title = "backlog.md", "Backlog.md"
    created_keys = ("created_date",)

    @classmethod
    def find(cls, path: str) -> tuple[str, Config] | None:
        here = Path(path)
        tops = [here, here.parent] if here.name == "tasks" else [here]
        for project in (here, *here.parents):
            if config := Config.read(project / ROOT_CONFIG):
                usual = ".backlog" if (project / ".backlog").is_dir() else "backlog"
                top = inside(project, config.text("backlog_directory") or usual)
                if top and any(is_same_folder(top, each) or project == here for each in tops):
                    return top, config
        for folder in tops:
            for name in ("config.yml", "config.yaml"):
                if config := Config.read(folder / name, "project_name:"):
                    return os.fspath(folder), config
        return None

    @property
    def cards_folder(self) -> str:
        tasks = os.path.join(self.path, "tasks")
        return tasks if self.config.path or os.path.isdir(tasks) else self.path

    @property
    def statuses(self) -> Sequence[str]:
        return self.config.names("statuses") or ("To Do", "In Progress", "Done")

    @property
    def priorities(self) -> Sequence[str]:
        return [word.lower() for word in self.config.names("priorities")] or ("high", "medium", "low")

    def folders(self) -> Iterator[Folder]:
        yield Folder(self.cards_folder)
        yield Folder(os.path.join(self.path, "completed"), is_archive=True)

    def retired_ids(self) -> Iterator[str]:
        """The ids of archived cards. The tool treats those as deleted, and would give the id to its next task."""
        with suppress(FileNotFoundError):
            yield from filter(None, map(self.id_in_name, os.listdir(os.path.join(self.path, "archive/tasks"))))

    def id_of(self, given: str) -> str | None:
        return super().id_of(given.upper())

    def prefix(self, taken: Collection[str]) -> str:
        named = self.id_of(self.config.text("task_prefix"))
        return f"{named}-" if named else super().prefix(taken) or "TASK-"

    def id_for(self, number: int, taken: Collection[str]) -> str:
        return f"{self.prefix(taken)}{number:0{min(self.config.number('zero_padded_ids'), ids.MAX_PADDING)}}"

    def parse(self, text: str) -> Card:
        parsed = super().parse(text)
        description, comments = parsed.description, ""
        if block := _comments_block(description):
            comments = description[block[0] + len(BEGIN) : block[1]]
            above = description[: block[0]].rstrip().removesuffix("## Comments").rstrip()
            description = f"{above}\n\n{description[block[1] + len(END) :].strip()}"
        description = _DESCRIPTION_HEADING.sub("", _SECTION_MARK.sub("", description)).strip()
        return parsed._replace(description=description, posts=tuple(_posts(comments)))

    def render(self, issue_id: str, new: NewCard) -> tuple[str, str]:
        keys = {
            "id": issue_id,
            "title": _quoted(new.title.strip()),
            "status": card.scalar(new.fields.status),
            "assignee": "[]",
            "created_date": f"'{_minute(new.at)}'",
            "labels": [_quoted(label.strip()) for label in new.fields.labels if label.strip()] or "[]",
            "dependencies": card.scalars(new.fields.blocked_by) or "[]",
            "priority": self.priority_word(new.fields.priority),
        }
        body = re.sub(rf"(?i)<(?={_MARK})", r"<\\", new.body.strip())
        section = f"## Description\n\n<!-- SECTION:DESCRIPTION:BEGIN -->\n{body}\n<!-- SECTION:DESCRIPTION:END -->"
        name = slug(new.title, r"\w")
        return f"{issue_id.lower()} - {name}.md", card.assemble(keys, section if body else "")

    def dates_of_move(self, text: str, status: str, at: int) -> dict[str, str | None]:
        return {"updated_date": f"'{_minute(at)}'"}

    def with_comment(self, text: str, at: int, author: str, body: str) -> str:
        """Adds a comment in the tool's form.

        The tool shows no other, and would put its own sections in the middle of Lorenz's.
        """
        before = self.parse(text)
        if before.comment_text:  # Someone has given it Lorenz's marker, and the tool's sections may be below that.
            return super().with_comment(text, at, author, body)
        body = _NEEDS_ESCAPE.sub(r"\1\2\\", card.with_lf(body).strip())
        header = f"author: {author}\ncreated: {_minute(at)}\n"
        post = f"{header}---\n{body}\n---\n"
        if block := _comments_block(text):
            if POST_BEGIN in text[block[0] : block[1]]:
                post = f"{POST_BEGIN}\n{header}\n{body}\n{POST_END}\n"
            return text[: block[1]] + card.with_line_ends_of(text, f"\n{post}") + text[block[1] :]
        gap = "\n" if text.endswith(("\n", "\r")) else "\n\n"
        if card.with_lf(text).endswith("\n\n"):
            gap = ""
        return text + card.with_line_ends_of(text, f"{gap}## Comments\n\n{BEGIN}\n{post}{END}\n")

    def link_targets(self, link: str, card_path: str) -> Iterator[str]:
        """Its web pages serve `assets/` from the board's top folder."""
        yield from super().link_targets(link, card_path)
        if found := re.fullmatch(rf"(?:/|\./|{re.escape(os.path.basename(self.path))}/)?(assets/.*)", link):
            yield os.path.join(self.path, found[1])


def _comments_block(text: str) -> tuple[int, int] | None:
    """Where its two marks start. Those inside a section, such as the description, are only an example."""
    inside_of, start = None, 0
    for mark in _MARK_LINE.finditer(text):
        if inside_of is None and mark["edge"] == "BEGIN":
            inside_of, start = mark["name"], mark.start()
        elif inside_of == mark["name"] and mark["edge"] == "END":
            if inside_of == "COMMENTS":
                return start, mark.start()
            inside_of = None
    return None


def _posts(block: str) -> Iterator[Comment]:
    """Each is some header lines, `---`, its text and `---`."""
    parts = _RULE.split(block)[:-1]
    marked = [post.partition(POST_END)[0].strip().partition("\n\n")[::2] for post in block.split(POST_BEGIN)[1:]]
    for header, body in marked or zip(parts[::2], parts[1::2], strict=False):
        given = {key.lower(): value.strip() for key, value in _HEADER.findall(header)}
        try:
            at = round(datetime.fromisoformat(given.get("created", "")).replace(tzinfo=UTC).timestamp() * 1000)
        except ValueError:
            at = 0
        if text := _ESCAPED.sub(r"\1\2", body.strip()):
            yield Comment(max(at, 0), given.get("author") or "operator", text)


def _minute(at: int) -> str:
    return f"{utc(at):%Y-%m-%d %H:%M}"


def _quoted(text: str) -> str:
    """Its YAML reader takes a bare `2026-01-02` for a date."""
    return card.quoted(text) if text[0].isdigit() else card.scalar(text)
