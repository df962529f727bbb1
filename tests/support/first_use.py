"""What the tests of `lorenz init` and `lorenz doctor` share."""

import json

from tests.support.repos import git


def commit_files(project, files):
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    git(project, "add", "--", *files)
    git(project, "commit", "-m", "more")


def complaints(rig, *flags):
    checks = json.loads(rig.run("doctor", "--json", *flags).stdout)["checks"]
    return [f"{c['status']}: {c['message']}" for c in checks if c["id"].startswith("board_") and c["status"] != "ok"]
