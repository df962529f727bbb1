"""Which agent a Symphony workflow runs, and the record under `agents` that runs it the same way."""

from collections.abc import Callable
from typing import Any

from lorenz.model.bridges import BRIDGES, bridge_family
from lorenz.model.settings import AgentRecord
from lorenz.workflow.symphony.commands import Command, Flag, is_bridge, parse_command
from lorenz.workflow.symphony.draft import Draft, Setting
from lorenz.workflow.symphony.keys import AGENT_CHOICES, OTHER_AGENTS, REPLACEMENTS

AGENT_SECTIONS = ("codex", "claude")


class Record:
    """`agents.<kind>` of the new workflow, and the section of the old one that describes that agent."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        choices = [found for key in AGENT_CHOICES if (found := draft.take(key))]
        present = [name for name in (*AGENT_SECTIONS, *OTHER_AGENTS) if name in draft.sections]
        named = _kind_named(next(filter(None, (*(each.text for each in choices), *present)), "codex"))
        self.section = next((name for name in present if _kind_named(name) == named), named)
        if self.section not in present and _kind_run_by(draft.pending.get("codex.command")) == named:
            self.section = "codex"
        self.line = self.take("command") or draft.take("agent.command")
        self.kind = _kind_run_by(self.line) or named
        draft.put("agent.kind", self.kind, choices[0] if choices else None)
        for other in (name for name in present if name != self.section and draft.take_under(name)):
            why = f"The workflow runs {self.kind}. For a second agent, add its record under `agents`."
            draft.leave_out(draft.sections[other], why)

    def take(self, name: str) -> Setting | None:
        """Forks put Claude's settings under `codex` too."""
        return self.draft.take(f"{self.section}.{name}")

    def put(self, key: str, value: Any, origin: Setting | None = None, *, under: tuple[str, ...] = ()) -> None:
        """`key` is a row of the table, and `under` leads further down from that row's target."""
        parts = [self.kind if part == "<name>" else part for part in str(REPLACEMENTS[key].target).split(".")]
        self.draft.put([*parts, *under], value, origin)

    def configure(self, path: list[str], value: Any) -> None:
        """Sets a key of `provider_config`. A table is merged into what is there, key by key."""
        if isinstance(value, dict) and value:
            for name, inner in value.items():
                self.configure([*path, name], inner)
        else:
            self.draft.put(["agents", self.kind, "provider_config", *path], value)

    def convert_timeouts(self) -> None:
        if turn := self.take("turn_timeout_ms"):
            self.put("codex.turn_timeout_ms", turn.value, turn)
            self.draft.note("different", "It bounds the whole turn. In a recent Symphony it bounds a silence.", turn)
        if stall := self.take("stall_timeout_ms"):
            is_off = stall.text.startswith("-")
            self.put("codex.stall_timeout_ms", 0 if is_off else stall.value, stall)
        if read := self.take("read_timeout_ms"):
            usual = AgentRecord(kind=self.kind, bridge_command="").setup_timeout_ms
            if isinstance(read.value, int) and read.value > usual:
                self.put("codex.read_timeout_ms", read.value, read)
            else:
                why = f"A bridge is slower to start, so each step gets {usual // 1000} s: see `setup_timeout_ms`."
                self.draft.leave_out(read, why)

    def convert_command(self, carry_flag: Callable[[Flag], bool]) -> None:
        """`carry_flag` says whether it dealt with a flag."""
        if not (line := self.line):
            return
        command = parse_command(line.text)
        if is_bridge(line.text):
            self.put("codex.command", line.value, line)
        elif command and (program := self._bridge(command, line)):
            self._put_command(command, program, line)
            self._convert_flags(command, carry_flag, line)
        else:
            self.put("codex.command", "", line)
            why = f"Lorenz knows no ACP bridge for it. Give one in `agents.{self.kind}.bridge_command`, which is blank."
            self.draft.leave_out(line, why)

    def _bridge(self, command: Command, line: Setting) -> str | None:
        """The bridge that replaces the agent's own program."""
        bridge = next((bridge.command for kind, bridge in BRIDGES.items() if kind == self.kind), None)
        program = command.program
        if command.stock_agent or command.name == self.kind:
            if program.text.startswith(("/", "~", ".", "$")) and self.kind in AGENT_SECTIONS:
                variable = "CODEX_PATH" if self.kind == "codex" else "CLAUDE_CODE_EXECUTABLE"
                why = f"The bridge brings its own {self.kind}. For {program.typed}, set {variable} to it."
                self.draft.note("different", why, line)
            return bridge
        if self.kind == "claude":
            self.draft.note("wider", f"{bridge} runs in place of {program.typed}, and of any limit that it set.", line)
            return bridge
        is_first_argument = not command.arguments or command.arguments[0].text.startswith(("-", "app-server"))
        wraps_codex = command.is_app_server or "codex" in command.name
        if self.kind == "codex" and is_first_argument and wraps_codex:
            # The wrapper may be what confines Codex, so it stays.
            if program.text.startswith(("/", "~")):
                self.draft.put("sandbox.read", [program.text])
            why = f"The bridge calls `{program.typed} app-server`. Add the files that it needs to `sandbox.read`."
            self.draft.note("different", why, line)
            return f"CODEX_PATH={program.typed} {bridge}"
        return None

    def _put_command(self, command: Command, program: str, line: Setting) -> None:
        self.put("codex.command", command.running(program), line)
        if command.has_launcher:
            why = "Its launcher now starts the bridge, which must be installed where that runs, and get its variables."
            self.draft.note("different", why, line)
        if "/" in command.prefix or "HOME=" in command.prefix:
            why = "It runs in Lorenz's sandbox. Add the folders that it names to `sandbox.read` or `sandbox.write`."
            self.draft.note("different", why, line)

    def _convert_flags(self, command: Command, carry_flag: Callable[[Flag], bool], line: Setting) -> None:
        for flag in (flag for flag in command.flags() if flag.name or flag.values):
            # `provider_config` expands no variable.
            if any(word.is_expanded for word in flag.values) or not carry_flag(flag):
                self.draft.leave_out_unknown(line, flag.typed)


def _kind_named(name: str) -> str:
    return next((kind for kind in (*AGENT_SECTIONS, *BRIDGES) if kind in name.lower()), name.lower())


def _kind_run_by(line: Setting | None) -> str | None:
    """Forks keep the section's name, `codex`, for whichever agent they run."""
    if not (line and (command := parse_command(line.text))):
        return None
    if kind := bridge_family(line.text) or command.stock_agent:
        return kind
    if "claude" in command.name:
        return "claude"
    return command.name if command.name in (*BRIDGES, *OTHER_AGENTS) else None
