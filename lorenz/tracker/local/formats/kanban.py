"""kanban-md: `kanban/tasks/007-title.md`, with ids that are plain numbers and a counter in its settings."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from lorenz.tracker.local import card, files
from lorenz.tracker.local.card import Card, CardError
from lorenz.tracker.local.formats.base import Config, NewCard, ToolFormat, inside, is_same_folder, slug, utc

ARCHIVED = "archived"
_NEXT_ID = re.compile(r"(?<=^next_id:)[ \t]*([0-9]{1,18})\b", re.M)


class Kanban(ToolFormat):
    name = title = "kanban-md"
    has_fixed_statuses = True
    created_keys = ("created",)

    @classmethod
    def find(cls, path: str) -> tuple[str, Config] | None:
        here = Path(path)
        for folder in (here, here.parent):
            config = Config.read(folder / "config.yml", "tasks_dir:")
            if not config:
                continue
            tasks = folder / (config.text("tasks_dir") or "tasks")
            if folder == here or is_same_folder(tasks, here):
                return os.fspath(folder), config
        return None

    @property
    def cards_folder(self) -> str:
        tasks = inside(self.path, self.config.text("tasks_dir") or "tasks")
        return tasks if tasks and (self.config.path or os.path.isdir(tasks)) else self.path

    @property
    def statuses(self) -> Sequence[str]:
        return self.config.names("statuses") or ("backlog", "todo", "in-progress", "review", "done", ARCHIVED)

    @property
    def priorities(self) -> Sequence[str]:
        return self.config.names("priorities")[::-1] or super().priorities

    def id_of(self, given: str) -> str | None:
        return str(int(given)) if re.fullmatch("[0-9]{1,18}", given) else None

    def id_for(self, number: int, taken: Collection[str]) -> str:
        return str(number)

    def reserve(self, number: int) -> int:
        if not self.config.path:
            return number
        old = files.read(self.config.path)
        counter = _NEXT_ID.search(old.text)
        number = max(number, int(counter[1]) if counter else 0)
        if counter and not files.replace(self.config.path, old, _NEXT_ID.sub(f" {number + 1}", old.text)):
            raise CardError(f"another program has just saved {self.config.path}; try again")
        return number

    def parse(self, text: str) -> Card:
        parsed, is_blocked = super().parse(text), card.value(text, "blocked").lower() == "true"
        hold = (card.value(text, "block_reason") or "no reason is given") if is_blocked else ""
        return parsed._replace(hold=hold, claimed_by=card.value(text, "claimed_by"))

    def render(self, issue_id: str, new: NewCard) -> tuple[str, str]:
        keys = {
            "id": issue_id,
            "title": card.scalar(new.title.strip()),
            "status": card.scalar(new.fields.status),
            "priority": self.priority_word(new.fields.priority) or self._default("priority") or self.priority_word(3),
            "created": _time(new.at),
            "updated": _time(new.at),
            "tags": card.scalars(new.fields.labels),
            "depends_on": list(new.fields.blocked_by),
            "class": self._default("class"),
        }
        return f"{issue_id:0>3}-{slug(new.title.lower())}.md", card.assemble(keys, new.body)

    def dates_of_move(self, text: str, status: str, at: int) -> dict[str, str | None]:
        """The dates that a move sets. The tool's flow metrics depend on them."""
        columns = [column for column in self.statuses if column != ARCHIVED]
        dates: dict[str, str | None] = {"updated": _time(at)}
        if status in columns[1:] and not card.value(text, "started"):
            dates["started"] = _time(at)
        if status in columns:
            dates["completed"] = _time(at) if status == columns[-1] else None
        return dates

    def _default(self, key: str) -> str:
        name = self.config.text(f"defaults.{key}")
        return name and card.scalar(name)


def _time(at: int) -> str:
    return f"{utc(at):%Y-%m-%dT%H:%M:%SZ}"
