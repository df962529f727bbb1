"""What an agent is started with because of its run, beside its own record in the workflow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from lorenz.model.runs import Allowance
from lorenz.model.settings import Protection


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    protection: Protection = "off"
    has_rules: bool = False  # For approvals.
    is_checkout: bool = False
    has_skills: bool = False
    template: str = ""  # The workflow's own prompt, which may attach files where an issue may not.
    codex_relay: str | None = None  # Its path on the agent's machine.
    env: Mapping[str, str] = field(default_factory=dict, repr=False)  # For the bridge, beside its record's.
    allowance: Callable[[], Allowance] = Allowance
    # True if a stop or a message waits for the turn's end. The turn then waits for no background command.
    awaits_end_of_turn: Callable[[], bool] = lambda: False
    advice: Callable[[str], str] = lambda _output: ""  # For a failure that the sandbox may have caused.

    @property
    def is_enclosed(self) -> bool:
        """Something else confines the agent, and its own sandbox would not even start there."""
        return self.protection in ("landlock", "machine")
