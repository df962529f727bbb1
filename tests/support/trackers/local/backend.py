import itertools

from tests.support.trackers.protocol import Backend, Ref


class Local(Backend):
    name = pack = "local"
    person = "operator"
    remote = cursors = checks_states = False
    creates = True

    def __init__(self, folder):
        super().__init__(folder)
        self.board = folder / "cards"
        self.board.mkdir()
        self._numbers = itertools.count(1)

    def config(self):
        return {"provider": "local", "path": str(self.board)}

    def text(self, issue_id):
        return (self.board / f"{issue_id}.md").read_text()

    def save(self, issue_id, text):
        (self.board / "saving").write_text(text)
        (self.board / "saving").replace(self.board / f"{issue_id}.md")

    def seed(self, title, state="Todo", description=""):
        name = f"BOARD-{next(self._numbers)}"
        self.save(name, f"---\nstatus: {state}\n---\n# {title}\n\n{description}\n")
        return Ref(name, name)

    def move(self, issue_id, state):
        self.save(issue_id, self.text(issue_id).replace(f"status: {self.state(issue_id)}", f"status: {state}", 1))

    def state(self, issue_id):
        return self.text(issue_id).split("status: ")[1].split("\n")[0]

    def delete(self, issue_id):
        (self.board / f"{issue_id}.md").unlink()

    def block(self, issue_id, by):
        self.save(issue_id, self.text(issue_id).replace("---\n", f"---\nblocked_by: {by}\n", 1))

    def label(self, issue_id, *labels):
        self.save(issue_id, self.text(issue_id).replace("---\n", f"---\nlabels: {', '.join(labels)}\n", 1))

    def parent(self, issue_id):
        return self.text(issue_id).partition("Part of ")[2].partition(".")[0] or None

    def spoil(self, issue_id):
        self.save(issue_id, self.text(issue_id).replace("---\n", "---\nlabels: [\n", 1))

    def person_comments(self, issue_id, text):
        card = self.text(issue_id)
        start = "" if "## Comments" in card else "\n<!-- lorenz:comments -->\n## Comments\n"
        self.save(issue_id, f"{card}{start}- {text}\n")
        return text

    def person_edits(self, issue_id, comment, text):
        self.save(issue_id, self.text(issue_id).replace(comment, text))

    def comments(self, issue_id):
        return self.text(issue_id).partition("## Comments")[2].split("\n- ")[1:]

    def other_calls(self, issue_id):
        return [("local_create_issue", {"title": "Follow-up"}), ("local_query", {})]
