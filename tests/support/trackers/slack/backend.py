import re

from tests.support.trackers.protocol import Backend, Ref
from tests.support.trackers.slack.standin import ANN, BOT, CHANNEL, Slack


def ts(issue_id):
    return issue_id.partition(":")[2]


class SlackBackend(Backend):
    name = pack = "slack"
    person = "Ann A"
    page_size = 200
    blockers = checks_states = False

    def __init__(self, folder):
        super().__init__(folder)
        self.server = Slack(self.secret)

    def config(self):
        place = {"endpoint": f"{self.server.url}/api", "channels": [CHANNEL], "users": [ANN], "bot_user_id": BOT}
        return {"provider": "slack", "api_key": self.secret, "app_token": self.server.app_token} | place

    def seed(self, title, state="Todo", description=""):
        root = self.server.say(f"<@{BOT}> {title}\n{description}".strip())
        issue = Ref(f"{CHANNEL}:{root}", f"SLK-{CHANNEL}-{root.replace('.', '-')}")
        if state != "Todo":
            self.move(issue.id, state)
        return issue

    def move(self, issue_id, state):
        self.server.say(f"<@{BOT}> !status {state}", ts(issue_id))

    def state(self, issue_id):
        found = (re.match(r"(?:status:|<@\w+> !status) (.+)", text) for text in reversed(self.comments(issue_id)))
        return next((match[1] for match in found if match), "Todo")

    def delete(self, issue_id):
        self.server.delete(ts(issue_id))

    def label(self, issue_id, *labels):
        text = self.server.find(ts(issue_id))["text"]
        self.server.edit(ts(issue_id), text + "".join(f"\n#{label}" for label in labels if ":" not in label))

    def parent(self, issue_id):
        link = re.search(r"Part of \S+/archives/(\w+)/p(\d+)(\d{6})", self.server.find(ts(issue_id))["text"])
        return link and "{}:{}.{}".format(*link.groups())

    def spoil(self, issue_id):
        self.server.find(ts(issue_id))["text"] = {"not": "text"}

    def person_comments(self, issue_id, text):
        return self.server.say(text, ts(issue_id))

    def person_edits(self, issue_id, comment, text):
        self.server.edit(comment, text)

    def comments(self, issue_id):
        return [reply["text"] for reply in self.server.replies(ts(issue_id))]

    def read_call(self, issue_id):
        return "slack_read_thread", {"issueId": issue_id}

    def other_calls(self, issue_id):
        return [
            ("slack_workpad", {"issueId": issue_id, "plan": "1. Look"}),
            ("slack_query", {"expand": ["thread", "reactions"]}),
            ("slack_user_info", {"userId": ANN}),
            ("slack_channel_context", {"issueId": issue_id, "before": 2}),
        ]

    def quiet_poll_budget(self, issues, running):
        return 3  # The newest page, one older page, and the page that the running issues are on.
