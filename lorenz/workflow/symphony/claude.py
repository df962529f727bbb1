"""Claude Code's flags and settings, as Symphony's forks write them."""

import re
from collections import defaultdict

from lorenz.workflow.reader import snake_case, spelling
from lorenz.workflow.symphony.agent import Record
from lorenz.workflow.symphony.commands import Flag
from lorenz.workflow.symphony.keys import GRANTED

TOOL_LISTS = ("allowed_tools", "disallowed_tools")
SETTINGS = ("model", "permission_mode", "dangerously_skip_permissions", *TOOL_LISTS)
MODES = {spelling(mode): mode for mode in ("default", "acceptEdits", "plan", "auto", "dontAsk")}
UNCHECKED_MODES = ("bypasspermissions", "dangerouslyskippermissions", "acceptall")
# These made Claude talk to a program, which the bridge now does.
PROTOCOL_FLAGS = ("-p", "--print", "--verbose", "--output-format", "--input-format", "--include-partial-messages")
_TOOL = re.compile(r"(?:\([^)]*\)|[^\s,(])+")


def convert_claude(record: Record) -> None:
    given: dict[str, list[str]] = defaultdict(list)  # From flags, then from keys.

    def carry_flag(flag: Flag) -> bool:
        if (name := snake_case(flag.name.lstrip("-"))) in SETTINGS:
            given[name] += [word.text for word in flag.values] or ["true"]
        return name in SETTINGS or flag.name in PROTOCOL_FLAGS

    record.convert_command(carry_flag)
    origins = {name: setting for name in SETTINGS if (setting := record.take(name))}
    for name, setting in origins.items():
        given[name] += map(str, setting.value) if isinstance(setting.value, list) else [setting.text]
    last = {name: values[-1] for name, values in given.items() if values}
    mode = spelling(last.get("permission_mode", ""))
    if mode in UNCHECKED_MODES or last.get("dangerously_skip_permissions", "").lower() == "true":
        mode = "default"  # With each request granted. Claude offers root no `bypassPermissions`.
    else:
        record.draft.note("wider", f"Claude was refused what its mode and its allowed tools did not cover. {GRANTED}")
    if last.get("model"):
        record.put("claude.model", last["model"], origins.get("model"))
    record.put("claude.permission_mode", MODES.get(mode, "default"), origins.get("permission_mode"))
    for name in (name for name in TOOL_LISTS if name in last):
        record.put(f"claude.{name}", _TOOL.findall(" ".join(given[name])), origins.get(name))
