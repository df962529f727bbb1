"""How an agent learns of its skills, with no word of them in the workflow's prompt."""

from collections.abc import Sequence
from pathlib import Path

from yaml import MappingNode, ScalarNode

from lorenz.hosts.workspace import LORENZ_FOLDER
from lorenz.model.bridges import SKILL_FOLDERS, Family
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.source import read_source, split_source

# opencode and Copilot are told to look in Lorenz's own folder. For the others, the first prompt lists them.
FINDS_SKILLS = (*SKILL_FOLDERS, "opencode", "copilot")
MAX_DESCRIPTION_CHARACTERS = 1024  # As in the Agent Skills format.
INTRODUCTION = (
    "You have these skills. Before a step that one covers, read its file and follow it. Git ignores the files, "
    "so use the shell if your file tool refuses them."
)


def catalog(sources: Sequence[str], family: Family | None) -> str:
    """For the prompt: the skills that this agent does not find by itself."""
    lines = []
    for name, file in {Path(source).name: Path(source, "SKILL.md") for source in sources}.items():
        description = _field(file, "description")
        is_found = description and family in FINDS_SKILLS and (family != "opencode" or _field(file, "name"))
        if description is not None and not is_found:
            lines.append(f"- `{LORENZ_FOLDER}/skills/{name}/SKILL.md`{description and f': {description}'}")
    return "\n".join([INTRODUCTION, *lines]) if lines else ""


def _field(file: Path, name: str) -> str | None:
    """None: there is no such file. Empty: its front matter gives none, so an agent would pass the skill over."""
    if not file.is_file():
        return None
    try:
        front, _, _ = split_source(file, read_source(file))
    except WorkflowError:
        return ""
    pairs = front.value if isinstance(front, MappingNode) else ()
    texts = (value.value for key, value in pairs if key.value == name and isinstance(value, ScalarNode))
    text = next(texts, "")
    return " ".join(text.split())[:MAX_DESCRIPTION_CHARACTERS]
