"""What GitHub Copilot CLI must be told beyond the protocol. Pure."""

from lorenz.hosts.workspace import LORENZ_FOLDER
from lorenz.model.bridges import command_words
from lorenz.model.settings import AgentRecord
from lorenz.session.acp.run_settings import RunSettings

MODE_PREFIX = "https://agentclientprotocol.com/protocol/session-modes#"
ALLOW_ALL = "COPILOT_ALLOW_ALL"  # No option of a session takes back what it allows.
WITH_SKILLS = f'export COPILOT_SKILLS_DIRS="${{COPILOT_SKILLS_DIRS:+$COPILOT_SKILLS_DIRS,}}$PWD/{LORENZ_FOLDER}/skills"'
NEVER_ASKING = ("--yolo", "--allow-all", "--allow-all-tools", "--assisted-approval")


def command(record: AgentRecord, run: RunSettings) -> str:
    """The bridge's command line. It changes the variables itself, since the user's profile may set them."""
    steps = [*([WITH_SKILLS] if run.has_skills else []), *([f"unset {ALLOW_ALL}"] if run.has_rules else [])]
    return "; ".join([*steps, record.bridge_command])


def hidden_from_rules(record: AgentRecord) -> str | None:
    flags = (word for word in command_words(record.bridge_command) if word in NEVER_ASKING)
    if flag := ALLOW_ALL if f"{ALLOW_ALL}=" in record.bridge_command else next(flags, None):
        return f"with {flag}, Copilot CLI does not ask, so no approval rule would apply. Remove it from bridge_command"
    return None
