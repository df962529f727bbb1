"""taskmd: `tasks/GROUP/007-title.md`, with any depth of groups."""

import os
import secrets
import string
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from pathlib import Path

from lorenz.tracker.local import card, ids
from lorenz.tracker.local.formats.base import Config, Folder, NewCard, ToolFormat, inside, is_same_folder, slug

CONFIG = ".taskmd.yaml"
# The tool skips these too.
IGNORED_FOLDERS = ("node_modules", "vendor", "dist", "build", "out", "target", "__pycache__")


class Taskmd(ToolFormat):
    name = title = "taskmd"
    has_fixed_statuses, is_flat = True, False
    created_keys = ("created_at", "created")

    @classmethod
    def find(cls, path: str) -> tuple[str, Config] | None:
        here = Path(path)
        for project in (here, *here.parents):
            if config := Config.read(project / CONFIG):
                top = inside(project, config.text("task-dir") or config.text("dir"))
                if top and (project == here or is_same_folder(top, here)):
                    return top, config
        return None

    @property
    def statuses(self) -> Sequence[str]:
        return ("pending", "in-progress", "in-review", "blocked", "completed", "cancelled")

    def folders(self) -> Iterator[Folder]:
        ignored = {*IGNORED_FOLDERS, *self.config.names("ignore")}
        yield Folder(self.path)
        for folder, names, _ in os.walk(self.path):
            names[:] = sorted(name for name in names if name[0] != "." and name not in ignored)
            for path in (os.path.join(folder, name) for name in names):
                if not os.path.islink(path):
                    yield Folder(path, is_archive="archive" in Path(path).relative_to(self.path).parts)

    def prefix(self, taken: Collection[str]) -> str:
        named = self.config.text("id.prefix") if self.config.text("id.strategy") == "prefixed" else ""
        in_use = super().prefix(taken)
        if not named or not self.id_of(f"{named}1") or in_use.rstrip("-").lower() == named.lower():
            return in_use
        return named

    def id_for(self, number: int, taken: Collection[str]) -> str:
        if self.config.text("id.strategy") in ("random", "ulid"):
            length = min(max(self.config.number("id.length"), 6), 26)
            letters = (secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length - 2))
            return f"{secrets.choice(string.digits)}{''.join(letters)}{secrets.choice(string.ascii_lowercase)}"
        return f"{self.prefix(taken)}{number:0{min(self.config.number('id.padding') or 3, ids.MAX_PADDING)}}"

    def render(self, issue_id: str, new: NewCard) -> tuple[str, str]:
        title = new.title.strip()
        keys = {
            "id": card.quoted(issue_id),
            "title": card.quoted(title),
            "status": card.scalar(new.fields.status),
            "priority": self.priority_word(new.fields.priority),
            "dependencies": _quoted_list(new.fields.blocked_by),
            "tags": _quoted_list(new.fields.labels),
            "created_at": _day(new.at),
        }
        return f"{issue_id}-{slug(title.lower())}.md", card.assemble(keys, f"# {title}", new.body)

    def dates_of_move(self, text: str, status: str, at: int) -> dict[str, str | None]:
        return {f"{end}_at": _day(at) if status == end else None for end in ("completed", "cancelled")}


def _quoted_list(names: Sequence[str]) -> str:
    return f"[{', '.join(card.quoted(name.strip()) for name in names if name.strip())}]"


def _day(at: int) -> str:
    return date.fromtimestamp(at // 1000).isoformat()
