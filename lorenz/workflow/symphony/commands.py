"""Takes apart the shell line with which Symphony starts its agent. Nothing is run or expanded."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from lorenz.model.bridges import LOOKED_AT_CHARACTERS

_WORD = re.compile(r"""&&|[;\n]|(?:\\.|'[^']*+'|"(?:[^"\\]|\\.)*+"|\$\([^()]*+\)|&(?!&)|[^\s'"\\;&])++""", re.DOTALL)
_SEPARATORS = ("&&", ";", "\n")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_AGENT = re.compile(r"(?:.*/)?(codex|claude|claude-code)(?:@[^/]+)?")
_PACKAGE_RUNNER = re.compile(r"\b(npx|bunx|pnpx|(pnpm|yarn) dlx)(\s+-\S+)*\s+$")
_SHELL_SCRIPT = re.compile(r"(?:.*/)?(?:ba|z|da)?sh")
_ACP = re.compile(r"(?<![a-z])acp(?![a-z])", re.IGNORECASE)
_TAKES_VALUE = re.compile(r"-[cmp]|--(?!yes$)[\w-]+")


class Word(NamedTuple):
    text: str  # Without its quotes.
    typed: str
    start: int

    @property
    def is_expanded(self) -> bool:
        """Whether the shell would put something else in its place."""
        return bool(re.search(r"[$`]", re.sub(r"""\\.|'[^']*'|("(?:[^"\\]|\\.)*")""", r"\1", self.typed)))


class Flag(NamedTuple):
    name: str
    values: list[Word]  # The words up to the next flag.

    @property
    def typed(self) -> str:
        return " ".join([self.name, *(word.text for word in self.values)]).strip()


class Command(NamedTuple):
    prefix: str  # As typed: assignments, earlier commands, and programs such as `mise exec --`.
    program: Word
    arguments: list[Word]
    shell: str = ""  # As in `bash -lc `, if all of the above is that shell's script.

    @property
    def name(self) -> str:
        return self.program.text.rpartition("/")[2].lower()

    @property
    def stock_agent(self) -> str | None:
        """`codex` or `claude`, if the program is that agent's own."""
        found = _AGENT.fullmatch(self.program.text)
        if not found and self.program.text.startswith("$"):
            found = re.fullmatch(r"\$\{?(codex|claude)(?:_[a-z]+)?(?:\}|:-.*)?", self.program.text.lower())
        return found and found[1].removesuffix("-code")

    @property
    def is_app_server(self) -> bool:
        return "app-server" in self.name or any(word.text == "app-server" for word in self.arguments)

    def flags(self) -> Iterator[Flag]:
        """Words that follow no flag come under the name ""."""
        flag = Flag("", [])
        for word in self.arguments:
            if word.text == "app-server" or word.text.startswith("-"):
                yield flag
                flag = Flag("", []) if word.text == "app-server" else _flag(word)
            else:
                flag.values.append(word)
        yield flag

    def running(self, program: str) -> str:
        """The same line, with another program in place of this one and its arguments."""
        prefix = _PACKAGE_RUNNER.sub("", self.prefix) if self.stock_agent else self.prefix
        if prefix and _ASSIGNMENT.match(program) and not all(map(_only_sets_variables, _last_command(_words(prefix)))):
            prefix += "env "
        return self.shell + shlex.quote(prefix + program) if self.shell else prefix + program

    @property
    def has_launcher(self) -> bool:
        """Whether another program, such as `docker` or `op run`, starts the agent."""
        words = _last_command(_words(_PACKAGE_RUNNER.sub("", self.prefix)))
        return len(words) > 0 and _program_index(words) < len(words)


def parse_command(line: str) -> Command | None:
    """None if it names no program, or is too long to read."""
    words = _words(line.rstrip(" \n;")) if len(line) <= LOOKED_AT_CHARACTERS else []
    last = _last_command(words)
    is_script = len(last) > 2 and _SHELL_SCRIPT.fullmatch(last[-3].text) and re.fullmatch(r"-\w*c", last[-2].text)
    if is_script and (inner := parse_command(last[-1].text)) and not inner.shell:
        return inner._replace(shell=line[: last[-1].start])
    if (index := _agent_index(last)) is None:
        index = _program_index(last)
    if index == len(last):
        return None
    return Command(line[: last[index].start], last[index], last[index + 1 :])


def is_bridge(line: str) -> bool:
    """Whether it says that it speaks ACP. A bridge may well have `codex app-server` among its arguments."""
    command = parse_command(line)
    is_plain_codex = command and command.stock_agent and command.is_app_server and not command.has_launcher
    return bool(_ACP.search(line)) and not is_plain_codex


def agent_in_place_of_bridge(line: str) -> str | None:
    """`codex` or `claude`, if the line starts that agent as Symphony and its forks do, which is not over ACP."""
    if is_bridge(line) or not (command := parse_command(line)):
        return None
    if command.is_app_server or re.search(r"\scodex\s(.*\s)?app-server\b", f" {line}"):
        return "claude" if "claude" in command.name else "codex"
    return None if command.has_launcher else command.stock_agent


def _words(line: str) -> list[Word]:
    # A continued line is one line. Spaces keep each word's place.
    found = _WORD.finditer(line.replace("\\\n", "  "))
    return [Word(_unquoted(word[0]), word[0], word.start()) for word in found]


def _unquoted(typed: str) -> str:
    try:
        return " ".join(shlex.split(typed))
    except ValueError:
        return typed


def _last_command(words: list[Word]) -> list[Word]:
    ends = [index for index, word in enumerate(words) if word.typed in _SEPARATORS]
    return words[ends[-1] + 1 :] if ends else words


def _agent_index(words: list[Word]) -> int | None:
    """The index of the last word that names an agent, since in `sudo -u codex codex app-server` the first is a user."""
    for index, word in reversed(list(enumerate(words))):
        is_flags_value = index > 0 and _TAKES_VALUE.fullmatch(words[index - 1].text)
        if _AGENT.fullmatch(word.text) and not (_ASSIGNMENT.match(word.typed) or is_flags_value):
            return index
    return None


def _program_index(words: list[Word]) -> int:
    for index, word in enumerate(words):
        is_unset = word.text in ("-u", "-i") or (index > 0 and words[index - 1].text == "-u")
        if not (_only_sets_variables(word) or word.text == "exec" or is_unset):
            return index
    return len(words)


def _only_sets_variables(word: Word) -> bool:
    return bool(_ASSIGNMENT.match(word.typed)) or word.text in ("env", "/usr/bin/env")


def _flag(word: Word) -> Flag:
    """Its value may be in the same word, as in `--model=x` and `-mx`."""
    is_long = word.text.startswith("--")
    name, _, value = word.text.partition("=") if is_long else (word.text[:2], "", word.text[2:].removeprefix("="))
    return Flag(name, [word._replace(text=value)] if value else [])
