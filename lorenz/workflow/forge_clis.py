"""The forges' own programs, such as `gh`, whose tokens an agent gets only through `pass_env`."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lorenz.model.settings import Workflow
from lorenz.workflow.errors import Problem


class ForgeCli(NamedTuple):
    """A program with which an agent can act on a forge."""

    name: str
    provider: str
    variables: tuple[str, ...]  # In which it looks for a token.
    login_folder: str  # In the user's home. It has the login that the program uses without a variable.
    skills: tuple[str, ...] = ()  # Lorenz's own that run it.

    def is_used_by(self, prompt: str) -> bool:
        subcommands = "api|auth|ci|issues?|label|mr|pr|pulls|release|repo|run|search|workflow"
        return bool(re.search(rf"`{self.name}`|(?<![\w.-]){self.name} +({subcommands}|CLI)\b", prompt))


GH = ForgeCli(
    "gh",
    "github",
    ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"),
    ".config/gh",
    skills=("lorenz-land", "lorenz-push"),
)
FORGE_CLIS = (
    GH,
    ForgeCli("glab", "gitlab", ("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN"), ".config/glab-cli"),
    ForgeCli("tea", "gitea", ("GITEA_TOKEN", "GITEA_SERVER_TOKEN"), ".config/tea"),
)


def withheld_token_warnings(workflow: Workflow, environ: Mapping[str, str]) -> Iterator[Problem]:
    """For each agent that is told to run such a program, and does not get the token that Lorenz has for it."""
    profiles = (workflow.base, *workflow.by_state.values())
    agents = [each.agents[kind] for each in profiles for kind in each.ensemble or [each.kind] if kind in each.agents]
    skills = {os.path.basename(skill) for skill in workflow.skills}
    for cli in FORGE_CLIS:
        variable = next(filter(environ.get, cli.variables), None)
        user = "the prompt" if cli.is_used_by(workflow.prompt) else next(iter(sorted(skills & {*cli.skills})), None)
        has_own_login = any(path.rstrip("/").endswith(cli.login_folder) for path in workflow.sandbox.read)
        if not (variable and user) or has_own_login:
            continue
        passable = {*filter(environ.get, cli.variables)}
        for kind in sorted({agent.kind for agent in agents if passable.isdisjoint(agent.pass_env)}):
            message = f"{user} has the agent run `{cli.name}`, but {variable} is withheld from {kind}"
            fix = (
                f"Add {variable} to agents.{kind}.pass_env, which lets the agent do all that the token can, "
                f"or add ~/{cli.login_folder} to sandbox.read if you are logged in there."
            )
            yield Problem(message, workflow.lines.get("prompt"), fix)
