"""What `lorenz init --tracker gitlab` writes and says."""

from lorenz.sdk import Starter
from lorenz.tracker.repository.provider import STARTER_STATES, starter_instructions

STARTER = Starter(
    settings=f"""\
repo: $GITLAB_REPO  # group/name
# endpoint: https://HOST/api/v4  # Unless the project is on gitlab.com.
api_key: $GITLAB_TOKEN  # Agents don't see this variable.
{STARTER_STATES}""",
    instructions=starter_instructions("gitlab"),
    next_steps=(
        "Create an access token with the scope `api`, for an account that is at least a Developer of the project. "
        "Export it as GITLAB_TOKEN, and the project's path as GITLAB_REPO. If you run GitLab yourself, set `endpoint` "
        "in the workflow. Then give an issue the label `agent`."
    ),
)
