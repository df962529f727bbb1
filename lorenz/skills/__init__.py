"""The skills that ship with Lorenz."""

import shutil
from pathlib import Path

SKILLS = ("lorenz-commit", "lorenz-pull", "lorenz-push", "lorenz-land", "lorenz-debug")


def copy_skills(into: Path) -> None:
    """One that is there already may have been edited, so it stays."""
    for name in SKILLS:
        if not (into / name).exists():
            shutil.copytree(Path(__file__).with_name(name), into / name)
