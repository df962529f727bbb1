"""A forge in a folder. The repository is <path>/team/app.git, and its pull request 1 is <path>/team/app/1.json."""

import json
import subprocess
import time
from pathlib import Path

from lorenz import sdk


class Forge(sdk.Forge):
    def __init__(self, settings):
        super().__init__(settings)
        self.folder = Path(settings.options["path"], settings.repo)
        self.repository = f"{self.folder}.git"

    def git_access(self):
        return sdk.GitAccess(url=self.repository, user="", password="")

    def find(self, branch):
        found = [(pull["state"] == "open", number) for number, pull in self.pulls() if pull["branch"] == branch]
        return max(found)[1] if found else None

    def targeting(self, branch):
        return [number for number, pull in self.pulls() if pull["state"] == "open" and pull["base"] == branch]

    def open(self, branch, base, title, body):
        number = 1 + max((number for number, _ in self.pulls()), default=0)
        pull = {"state": "open", "branch": branch, "base": base, "title": title, "body": body}
        self.save(number, pull | {"checks": {}, "reviews": [], "comments": []})
        return number

    def read(self, number):
        pull = self.load(number)
        head = pull.get("merged_head") or self.tip(pull["branch"])
        facts = {"number": number, "url": self.file(number).as_uri(), "head": head, "base": pull["base"]}
        if pull["state"] != "open":
            return sdk.PullRequest(**facts, state=pull["state"], merge_commit=pull.get("merge_commit"))
        checks = pull["checks"].get(head, {}).items()
        return sdk.PullRequest(
            **facts,
            state="open",
            mergeability="clean" if self.contains(head, self.tip(pull["base"])) else "behind",
            checks=tuple(sdk.ForgeCheck(id=f"{head}:{name}", name=name, state=state) for name, state in checks),
            reviews=tuple(sdk.Review(**review) for review in pull["reviews"]),
            comments=tuple(  # Whoever can edit the file may write to the repository too.
                sdk.ReviewComment(**comment, id=str(index), standing="writer")
                for index, comment in enumerate(pull["comments"])
            ),
        )

    def comment(self, number, markdown, thread=None):
        pull = self.load(number)
        pull["comments"].append({"author": "lorenz", "at": time.time_ns() // 1_000_000, "text": markdown})
        self.save(number, pull)

    def retarget(self, number, base):
        self.save(number, self.load(number) | {"base": base})

    def merge(self, pull, method, title, body):
        """This forge always squashes, and takes only a branch that is up to date."""
        stored, base = self.load(pull.number), self.tip(pull.base)
        if self.tip(stored["branch"]) != pull.head or not self.contains(pull.head, base):
            raise sdk.ForgeError(f"{stored['branch']} has moved, or is behind {pull.base}.")
        commit = self.git("commit-tree", f"{pull.head}^{{tree}}", "-p", base, "-m", title, "-m", body)
        self.git("update-ref", f"refs/heads/{pull.base}", commit, base)
        self.save(pull.number, stored | {"state": "merged", "merged_head": pull.head, "merge_commit": commit})

    # The rest are this forge's own helpers.

    def file(self, number):
        return self.folder / f"{number}.json"

    def pulls(self):
        return [(int(file.stem), self.load(file.stem)) for file in self.folder.glob("*.json")]

    def load(self, number):
        try:
            return json.loads(self.file(number).read_bytes())
        except (OSError, ValueError) as error:
            raise sdk.ForgeError(f"{self.file(number)} can't be read: {error}. Correct or restore it.") from None

    def save(self, number, pull):
        self.folder.mkdir(exist_ok=True)
        self.file(number).write_text(json.dumps(pull, indent=2))

    def tip(self, branch):
        return self.git("rev-parse", "--verify", f"refs/heads/{branch}")

    def contains(self, commit, other):
        return self.git("merge-base", commit, other) == other

    def git(self, *arguments):
        done = subprocess.run(["git", "--git-dir", self.repository, *arguments], capture_output=True, text=True)
        if done.returncode:
            raise sdk.ForgeError(f"git {arguments[0]} failed in {self.repository}: {done.stderr.strip()}")
        return done.stdout.strip()


class Provider(sdk.ForgeProvider):
    option_keys = ("path",)
    public_site = "http://localhost"  # Lorenz requires an HTTP endpoint, which this forge never calls.

    def endpoint_of(self, site):
        return site

    def configure(self, settings):
        path = Path(str(settings.options.get("path", ""))).expanduser()
        if not path.is_absolute():
            raise sdk.OptionError("path", "forge.path must be the absolute path of the forge's folder")
        return {"path": str(path)}

    def connect(self, settings):
        return Forge(settings)


provider = Provider()
