"""What differs between boards: where the cards are, and how one is read and written."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from lorenz.model.json_values import first_value
from lorenz.model.time import iso
from lorenz.tracker.local import card, files, ids
from lorenz.tracker.local.card import PRIORITY_WORDS, Card, CardError, Fields
from lorenz.tracker.local.statuses import TODO, Statuses, counterpart
from lorenz.workflow import yaml12

log = logging.getLogger(__name__)

MAX_SLUG = 50  # Characters, so that a name in any script is within 255 bytes.


class NewCard(NamedTuple):
    fields: Fields
    title: str
    body: str
    at: int  # Epoch milliseconds.


class Folder(NamedTuple):
    path: str
    is_archive: bool = False  # Its cards can be read and can unblock others, but never run.


class Format:
    """Lorenz's own format, which is also the base class of the others."""

    name: ClassVar[str] = "lorenz"
    has_fixed_statuses: ClassVar[bool] = False  # The tool would reject or hide a card with another status.

    def __init__(self, path: str, id_prefix: str) -> None:
        self.path, self._id_prefix = path, id_prefix

    @property
    def cards_folder(self) -> str:
        """Where a new card goes."""
        return self.path

    @property
    def statuses(self) -> Sequence[str]:
        return ()

    @property
    def first_status(self) -> str:
        """The status of a card that is ready to be worked on."""
        return counterpart(TODO, self.statuses) or next(reversed(Statuses(self.statuses).unstarted), "Todo")

    def prefix(self, taken: Collection[str]) -> str:
        """The prefix of new ids, on a board that has these ids."""
        return self._id_prefix

    def id_for(self, number: int, taken: Collection[str]) -> str:
        return f"{self._id_prefix}{number}"

    def reserve(self, number: int) -> int:
        """Keep the other tool from using the number. Returns it, or the next that the tool has not used."""
        return number

    def parse(self, text: str) -> Card:
        parsed = card.parse(text)
        with suppress(CardError):  # These keys may also be the user's own, so only ids count.
            names = card.dependencies(text)
            cards = [name for name in names if ids.spelt(name, self._id_prefix) or re.fullmatch("[0-9]+", name)]
            return with_blockers(parsed, cards)
        return parsed

    def render(self, issue_id: str, new: NewCard) -> tuple[str, str]:
        """The file's name and its text."""
        return f"{issue_id}.md", card.render(new.fields, new.title, new.body)

    def with_status(self, text: str, status: str, at: int) -> str:
        return card.with_status(text, status)

    def with_comment(self, text: str, at: int, author: str, body: str) -> str:
        return card.with_comment(text, iso(at), author, body)

    def link_targets(self, link: str, card_path: str) -> Iterator[str]:
        """The paths that a link in a card may mean."""
        if not os.path.isabs(link):
            yield os.path.join(os.path.dirname(card_path), link)


class Config(NamedTuple):
    """A tool's own settings."""

    path: str = ""
    values: dict[str, Any] = {}
    fault: str = ""

    @classmethod
    def read(cls, path: Path, sign: str = "") -> "Config | None":
        """None, unless there is such a file and a line of it starts with the pattern `sign`."""
        try:
            text = files.read(os.fspath(path)).text.removeprefix("\ufeff")
        except (OSError, CardError) as error:
            if not os.path.lexists(path):
                return None
            cause = error.strerror if isinstance(error, OSError) else error
            fault = f"{path} cannot be read ({cause}), so Lorenz assumes the tool's defaults. Mend it."
            if sign:  # The file has a common name, and may be another program's.
                log.warning("%s", fault)
                return None
            return cls(os.fspath(path), {}, fault)
        if not re.search(f"^(?:{sign})", text, re.M):
            return None
        try:
            values = yaml12.to_python(root) if (root := yaml12.compose(text)) else {}
        except yaml12.YamlError as error:
            fault = f"{path}:{error.line}: not valid YAML ({error}), so Lorenz assumes the tool's defaults. Mend it."
            return cls(os.fspath(path), {}, fault)
        return cls(os.fspath(path), values if isinstance(values, dict) else {})

    def text(self, key: str) -> str:
        """`key` may be dotted."""
        found = first_value(self.values, key)
        return str(found).strip() if isinstance(found, str | int) else ""

    def number(self, key: str) -> int:
        return int(self.text(key)) if re.fullmatch("[0-9]{1,18}", self.text(key)) else 0

    def names(self, key: str) -> list[str]:
        """Each item is a name, or a map that has one."""
        items = self.values[key] if isinstance(self.values.get(key), list) else []
        return [str(name) for item in items if (name := item.get("name") if isinstance(item, dict) else item)]


class ToolFormat(Format):
    """Another tool's format. A card's id is in its front matter, and Lorenz writes what the tool would."""

    title: ClassVar[str]  # As the tool spells its name.
    created_keys: ClassVar[tuple[str, ...]]
    is_flat: ClassVar[bool] = True  # The tool reads no subfolders.

    @classmethod
    def find(cls, path: str) -> tuple[str, Config] | None:
        """The board's top folder and the tool's settings, if they say that `path` is a board of this tool."""
        raise NotImplementedError

    @classmethod
    def at(cls, path: str) -> Self:
        found = cls.find(path)
        return cls(found[0] if found else path, "")

    @cached_property
    def config(self) -> Config:
        found = self.find(self.path)
        return found[1] if found else Config()

    @property
    def priorities(self) -> Sequence[str]:
        """The most urgent first."""
        return ("critical", "high", "medium", "low")

    def folders(self) -> Iterator[Folder]:
        """The folders that hold cards."""
        yield Folder(self.cards_folder)

    def retired_ids(self) -> Iterator[str]:
        """The ids of cards that are no longer on the board."""
        return iter(())

    def id_of(self, given: str) -> str | None:
        """A card's id, from the value of its key `id`."""
        return given if re.fullmatch(r"[A-Za-z0-9]+(?:[._-][A-Za-z0-9]+)*", given) and len(given) <= 100 else None

    def id_in_name(self, name: str) -> str | None:
        found = re.match(rf"(?:[a-z]+-)?{ids.NUMBER}(?=[ _-]|\.md$)", name, re.I | re.A)
        return found and self.id_of(found[0])

    def prefix(self, taken: Collection[str]) -> str:
        prefixes = Counter(prefix for prefix, number in map(ids.split, taken) if number)
        return next((prefix for prefix, count in prefixes.most_common(1) if 2 * count > len(taken)), "")

    def parse(self, text: str) -> Card:
        parsed = with_blockers(card.parse(text, prefers_title_key=True), card.dependencies(text))
        priority = self._ranks.get(card.value(text, "priority").lower(), parsed.fields.priority)
        fields = parsed.fields._replace(priority=priority)
        return parsed._replace(fields=fields, created=card.value(text, *self.created_keys))

    def with_status(self, text: str, status: str, at: int) -> str:
        moved = card.with_status(text, status)
        return text if moved == text else card.with_dates(moved, self.dates_of_move(text, status, at))

    def dates_of_move(self, text: str, status: str, at: int) -> dict[str, str | None]:
        raise NotImplementedError

    def priority_word(self, priority: int | None) -> str:
        """The tool's nearest priority, as YAML."""
        if priority is None:
            return ""
        return card.scalar(min(self.priorities, key=lambda word: abs(self._ranks[word.lower()] - priority)))

    @cached_property
    def _ranks(self) -> dict[str, int]:
        """Lorenz's priority for each of the tool's words. A board's own words go by their order."""
        words = [word.lower() for word in self.priorities]
        if all(word in PRIORITY_WORDS for word in words):
            return {word: PRIORITY_WORDS[word] for word in words}
        return {word: 1 + 4 * position // max(len(words), 4) for position, word in enumerate(words)}


def with_blockers(parsed: Card, names: Sequence[str]) -> Card:
    return parsed._replace(fields=parsed.fields._replace(blocked_by=(*parsed.fields.blocked_by, *names)))


def slug(title: str, letters: str = "a-z0-9") -> str:
    return "-".join(re.findall(f"[{letters}]+", title))[:MAX_SLUG].rstrip("-") or "task"


def utc(at: int) -> datetime:
    return datetime.fromtimestamp(at // 1000, UTC)


def is_same_folder(one: str | Path, other: str | Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def inside(folder: str | Path, relative: str) -> str | None:
    """The path, unless it leaves the folder."""
    path = os.path.normpath(os.path.join(folder, relative))
    return path if Path(path).is_relative_to(folder) else None
