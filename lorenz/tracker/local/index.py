"""Which file is which card, and which Markdown files are none."""

import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from lorenz.sdk import TrackerError
from lorenz.tracker.local import files, ids
from lorenz.tracker.local.card import CardError
from lorenz.tracker.local.formats.base import ToolFormat
from lorenz.workflow import yaml12

MAX_GONE_FILES = 1000  # Whose ids are remembered, for the event that says that a file has gone.
SEARCH_DEPTH = 3  # For Markdown files in a subfolder that is not read.

_ID_LINE = re.compile(r"""(?<![^\r\n])id[^\S\r\n]*:[^\S\r\n]*["']?([^\s"'#]+)""", re.I)
# What file managers, sync programs and `git mergetool` put after the name of a file that they copy.
_COPY_MARK = re.compile(
    r"(?: (?:- )?[Cc]opy(?: [0-9]+| \([0-9]+\))?| ?\((?:[0-9]+|(?:another )?[Cc]opy(?: [0-9]+)?|.*conflicted copy.*)\)"
    r"|_(?:BASE|LOCAL|REMOTE|BACKUP)_[0-9]+)"
)
_STATUS_LINE = re.compile(r"(?<![^\r\n])status[^\S\r\n]*:", re.I)


@dataclass(frozen=True)
class Index:
    """The board's files at one moment. Its paths are absolute."""

    cards: dict[str, Sequence[str]] = field(default_factory=dict)  # By id, in numeric order. Two files are a fault.
    archived: Collection[str] = ()  # Ids.
    skipped: dict[str, str] = field(default_factory=dict)  # Markdown files that are no cards -> the cause and the fix.
    unread_folders: Sequence[str] = ()

    def find(self, name: str) -> str | None:
        """The card's id, from one in any letter case and with any zero padding."""
        return name if name in self.cards else self._by_key.get(ids.key(name))

    @cached_property
    def _by_key(self) -> dict[tuple[str, tuple[int, ...]], str]:
        return {ids.key(issue_id): issue_id for issue_id in self.cards}


class NameFinder:
    """For Lorenz's own format, in which the id starts the file's name. It reads no file."""

    def __init__(self, path: str, id_prefix: str) -> None:
        self._path, self._prefix = path, id_prefix
        self._file_name = ids.file_name(id_prefix)
        self._listed: tuple[files.Version | None, list[str], Index] = None, [], Index()  # One value, for threads.

    def folders(self) -> list[str]:
        return [self._path]

    def ids_of_files(self, names: Collection[str]) -> set[str]:
        return {self._prefix + found["number"] for found in map(self._file_name.fullmatch, names) if found}

    def last(self) -> Index:
        return self.recent()

    def recent(self) -> Index:
        """The last index, if the folder's time is unchanged.

        Some file systems don't date folders, so look up a miss again with `current`.
        """
        version, _, index = self._listed
        with suppress(OSError):  # `current` reports it.
            if files.version(os.stat(self._path)) == version:
                return index
        return self.current()

    def current(self) -> Index:
        began, version = time.time_ns(), None
        with suppress(OSError):  # `_list` reports it.
            folder = os.stat(self._path)
            version = files.version(folder) if files.has_settled(folder.st_ctime_ns, began) else None
        names = _list(self._path)
        _, listed, index = self._listed
        if names != listed:
            index = self._index_of(names)
        self._listed = version, names, index
        return index

    def _index_of(self, names: list[str]) -> Index:
        cards: dict[str, Sequence[str]] = {}
        skipped, others, plain = {}, set(names), set()
        matches = filter(None, map(self._file_name.fullmatch, names))
        for found in sorted(matches, key=lambda each: (*_order(each["number"]), bool(each["title"]), each[0])):
            issue_id, path = self._prefix + found["number"], f"{self._path}/{found[0]}"
            others.remove(found[0])
            if found["title"] and issue_id in plain:  # Such as `BOARD-7 copy.md` or `BOARD-7-notes.md`.
                skipped[path] = f"{issue_id} is {os.path.basename(cards[issue_id][0])}. Give this file another number."
                continue
            if _COPY_MARK.fullmatch(found["title"] or ""):  # It must not run again once its original is archived.
                skipped[path] = f"it seems to be a copy of {issue_id}. If it is a card, rename it."
                continue
            cards[issue_id] = (*cards.get(issue_id, ()), path)
            if not found["title"]:
                plain.add(issue_id)
        skipped |= {f"{self._path}/{name}": self._misnamed(name) for name in sorted(others) if is_markdown(name)}
        return Index(cards, skipped=skipped, unread_folders=_subfolders(self._path, others))

    def _misnamed(self, name: str) -> str:
        cause = f"a card's name is {self._prefix}<number>.md, with or without a title after the number."
        other = re.match(r"[A-Za-z][A-Za-z_-]*(?=[0-9])", name)
        is_other_prefix = other and ids.file_name(other[0]).fullmatch(name)
        setting = f", or set the tracker's `id_prefix: {other[0]}`" if other and is_other_prefix else ""
        return f"{cause} If it is a card, rename it{setting}."


class ContentFinder:
    """For other tools' formats, in which the id is in the front matter. It reads the files that have changed."""

    def __init__(self, format: ToolFormat) -> None:
        self._format = format
        self._ids: dict[str, tuple[files.Version | None, str | None]] = {}  # By path. Replaced whole, for threads.
        self._ids_by_name: dict[str, str] = {}  # Also of files that have gone.
        self._last: Index | None = None

    def folders(self) -> list[str]:
        paths = [self._format.path, *(folder.path for folder in self._format.folders())]
        return [path for path in dict.fromkeys(paths) if path == self._format.path or os.path.isdir(path)]

    def ids_of_files(self, names: Collection[str]) -> set[str]:
        if not any(map(is_markdown, names)):
            return set()
        with suppress(TrackerError):  # The next poll reports it.
            self.current()
        return set(filter(None, map(self._ids_by_name.get, names)))

    def last(self) -> Index:
        """The last index, for work that follows a listing and need not look at every file again."""
        return self._last or self.current()

    def recent(self) -> Index:
        return self.current()

    def current(self) -> Index:
        live: dict[str, list[str]] = {}
        archived: dict[str, list[str]] = {}
        known, skipped, unread = {}, {}, []
        folders = list(self._format.folders())
        for folder in folders:
            names = sorted(_list(folder.path))
            for name in filter(is_markdown, names):
                path = f"{folder.path}/{name}"
                known[path] = _, issue_id = self._id_of(path)
                if issue_id:
                    (archived if folder.is_archive else live).setdefault(issue_id, []).append(path)
                    self._ids_by_name[name] = issue_id
                else:
                    skipped[path] = (
                        f"it has no front matter with an id of {self._format.title}. "
                        "If it is a card, give it `id`, `title` and `status`."
                    )
            unread += _subfolders(folder.path, names) if self._format.is_flat else []
        self._ids = known
        if len(self._ids_by_name) > len(known) + MAX_GONE_FILES:
            present = set(map(os.path.basename, known))
            self._ids_by_name = {name: it for name, it in self._ids_by_name.copy().items() if name in present}
        cards = archived | live  # A tool may use an archived card's id again.
        in_order: dict[str, Sequence[str]] = {issue_id: cards[issue_id] for issue_id in sorted(cards, key=ids.key)}
        unread = sorted({*unread} - {folder.path for folder in folders})
        self._last = index = Index(in_order, archived.keys() - live.keys(), skipped, unread)
        return index

    def _id_of(self, path: str) -> tuple[files.Version | None, str | None]:
        """A card that is broken, or half saved, keeps its id. Otherwise it would count as gone."""
        version, last_id = self._ids.get(path, (None, None))
        in_name = None
        try:
            began, status = time.time_ns(), os.stat(path)
            if version == files.version(status):
                return version, last_id
            version = files.version(status) if files.has_settled(status.st_ctime_ns, began) else None
            in_name = self._format.id_in_name(os.path.basename(path))
            text = files.read(path).text
            front = yaml12.split_front_matter(text)
        except FileNotFoundError:
            return None, last_id
        except (OSError, CardError, yaml12.YamlError):
            return None, last_id or in_name
        keys = text[front.start : front.end] if front else ""
        if found := _ID_LINE.search(keys):
            return version, self._format.id_of(found[1])
        return version, last_id or (in_name if _STATUS_LINE.search(keys) or not text.strip() else None)


def is_markdown(name: str) -> bool:
    """Hidden files are editors' locks and the like."""
    return name.lower().endswith((".md", ".markdown")) and not name.startswith(".")


def markdown_in(folder: str, depth: int = SEARCH_DEPTH) -> Iterator[str]:
    """The Markdown files below a folder, found lazily since an archive may be large."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if is_markdown(entry.name):
                yield entry.path
            elif depth > 1 and entry.name[0] != "." and entry.is_dir(follow_symlinks=False):
                yield from markdown_in(entry.path, depth - 1)


def _order(number: str) -> tuple[tuple[int, ...], str]:
    return tuple(map(int, number.split("."))), number


def _subfolders(folder: str, names: Collection[str]) -> list[str]:
    paths = (f"{folder}/{name}" for name in sorted(names) if name[0] != "." and not is_markdown(name))
    return list(filter(os.path.isdir, paths))


def _list(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise TrackerError(
            f'failed to read board directory "{folder}": {error.strerror}. '
            "Set the tracker's `path` to a folder that Lorenz may read."
        ) from None
