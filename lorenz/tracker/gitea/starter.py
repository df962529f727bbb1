"""What `lorenz init --tracker gitea` writes and says."""

from lorenz.sdk import Starter
from lorenz.tracker.repository.provider import STARTER_STATES, starter_instructions

STARTER = Starter(
    settings=f"""\
# endpoint: https://HOST/api/v1  # Required: fill in your server.
repo: $GITEA_REPO  # owner/name
api_key: $GITEA_TOKEN  # Agents don't see this variable.
{STARTER_STATES}""",
    instructions=starter_instructions("gitea"),
    next_steps=(
        "Create a token with the scopes write:issue, read:repository and read:user, for an account that may write to "
        "the repository. Export it as GITEA_TOKEN, and owner/name as GITEA_REPO. Set `endpoint` in the workflow. "
        "Then make the label `agent`, and give it to an issue."
    ),
)
