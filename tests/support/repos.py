"""Scratch git repositories, made without the developer's own settings."""

import os
import subprocess
from pathlib import Path


def git(folder, *arguments: str) -> str:
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@localhost", *arguments]
    ran = subprocess.run(command, cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.strip()


def commit(folder: Path, name: str) -> None:
    """A file that holds its own name, in a commit of that name."""
    (folder / name).write_text(name)
    git(folder, "add", name)
    git(folder, "commit", "-m", name)


def make_repo(folder: Path, *options: str) -> Path:
    folder.mkdir()
    git(folder, "init", "-b", "main", *options)
    (folder / ".gitignore").write_text("*.log\n")
    git(folder, "add", ".gitignore")
    commit(folder, "README")
    return folder


def sh(folder, script: str) -> str:
    """Shell, as an agent or a person runs it: with the HOME of the test, and so with its git settings."""
    env = {name: os.environ[name] for name in ("PATH", "HOME")} | {"GIT_EDITOR": "true"}
    ran = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True, errors="replace")
    assert ran.returncode == 0, f"{script}: {ran.stdout}{ran.stderr}"
    return ran.stdout.strip()
