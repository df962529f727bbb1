"""How each agent's own program reopens a conversation. Pure.

Claude's and Codex's bridges can start the program that they bring. So `bridge_command` is used with other arguments,
and the person gets the version and the variables that the run had.
"""

import json
import shlex
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lorenz.model.bridges import BRIDGES, Family, bridge_family
from lorenz.model.settings import AgentRecord
from lorenz.session.acp import claude, launch
from lorenz.session.acp.run_settings import RunSettings

IsSecret = Callable[[str, str], bool]  # Given a setting's name and its value.

# What takes the place of the argument that makes an agent's own CLI a bridge.
RESUMING: dict[Family, str] = {
    "gemini": "--resume {}",
    "opencode": "--session {}",
    "goose": "session --resume --session-id {}",
    "copilot": "--resume={}",
}
SHELL_OPERATORS = frozenset("();<>|&#")


class Program(NamedTuple):
    """A command that the person gets on the workspace's terminal."""

    command: str  # A shell line.
    env: dict[str, str]
    left_out: tuple[str, ...] = ()  # Settings of `provider_config` that could only go in its arguments.


SHELL = Program("bash -i", {})


def family_to_reopen(record: AgentRecord) -> Family | None:
    """None unless the command ends with a stock bridge and its options, so that more arguments would reach that."""
    if record.executor != "acp" or not (family := bridge_family(record.bridge_command)):
        return None
    words = shlex.shlex(record.bridge_command.strip().splitlines()[-1], posix=True, punctuation_chars=True)
    words.whitespace_split, words.commenters = True, ""
    try:
        backwards = [*words][::-1]
    except ValueError:
        return None
    switch = BRIDGES[family].command.partition(" ")[2]
    for word in backwards:
        if {*word} <= SHELL_OPERATORS or word.startswith("#"):
            return None
        if bridge_family(f"{shlex.quote(word)} {switch}") == family:
            ends_with_bridge = bridge_family(f"{word.rpartition(' ')[2]} {switch}") == family
            is_script = " " in word and not word.startswith("/")  # Such as the argument of `bash -c`.
            return family if ends_with_bridge and not is_script else None
    return None


def reopening(record: AgentRecord, family: Family, conversation: str, run: RunSettings, is_secret: IsSecret) -> Program:
    command, config = record.bridge_command.strip(), record.provider_config or {}
    if family == "claude":
        permissions = config.get("permissions")
        if isinstance(permissions, dict) and permissions.get("defaultMode") == "dontAsk":  # It would refuse every tool.
            config = config | {"permissions": permissions | {"defaultMode": "default"}}
        options = claude.session_meta(config, "", run, 0, is_secret)["claudeCode"]["options"]
        arguments = ["--cli", "--settings", json.dumps(options["settings"]), "--resume", conversation]
        return Program(f"{command} {shlex.join(arguments)}", options["env"])
    if family in RESUMING and (switch := BRIDGES[family].find_switch(command)):
        resuming = RESUMING[family].format(shlex.quote(conversation))
        return Program(f"{command[: switch.start()]} {resuming}{command[switch.end() :]}", launch.environment(record))
    # Codex's own sandbox cannot start inside ours.
    settings = dict(_flattened(config | ({"sandbox_mode": "danger-full-access"} if run.is_enclosed else {})))
    secret = tuple(key for key, value in settings.items() if _holds_secret(key, value, is_secret))
    overrides = (word for key, value in settings.items() if key not in secret for word in ("-c", f"{key}={value}"))
    return Program(f"{command} {shlex.join(['cli', 'resume', *overrides, '--', conversation])}", {}, secret)


def _holds_secret(key: str, value: str, is_secret: IsSecret) -> bool:
    name = key.rpartition(".")[2]
    names_a_variable = name == "env_key" or name.endswith("_env_var")
    return '"' in value and is_secret("" if names_a_variable else name, value)


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """As Codex's `-c` takes them: a dotted key, and a value in TOML."""
    for key, value in table.items():
        if isinstance(value, dict) and not any({*inner} & {*".="} for inner in value):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, _toml(value)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(it)}" for key, it in value.items() if it is not None) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)
