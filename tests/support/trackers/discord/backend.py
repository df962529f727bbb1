import re

from tests.support.trackers.discord.standin import ANN, BOT, CHANNEL, GUILD, Discord
from tests.support.trackers.protocol import FAULTS, Backend, Ref

PAD = {"environment": "host:/repo", "plan": ["Look"], "acceptanceCriteria": ["Works"], "validationCommands": ["make"]}


def root(issue_id):
    return issue_id.partition(":")[2]


class DiscordBackend(Backend):
    name = pack = "discord"
    person = "Ann"
    page_size = 100
    faults = (*FAULTS, "proxy_not_found")
    blockers = checks_states = False
    resends = True

    def __init__(self, folder):
        super().__init__(folder)
        self.server = Discord(self.secret)

    def config(self):
        place = {"endpoint": f"{self.server.url}/api/v10", "guild_id": GUILD, "channels": [CHANNEL], "users": [ANN]}
        return {"provider": "discord", "api_key": self.secret, "bot_user_id": BOT} | place

    def seed(self, title, state="Todo", description=""):
        message = self.server.say(f"<@{BOT}> {title}\n{description}".strip())
        issue = Ref(f"{CHANNEL}:{message}", f"DSC-{CHANNEL}-{message}")
        if state != "Todo":
            self.move(issue.id, state)
        return issue

    def move(self, issue_id, state):
        self.server.say(f"status: {state}", root(issue_id), BOT)

    def state(self, issue_id):
        records = (text for text in reversed(self.comments(issue_id)) if text.startswith("status: "))
        return next(records, "Todo").removeprefix("status: ")

    def delete(self, issue_id):
        self.server.delete(root(issue_id))

    def label(self, issue_id, *labels):
        text = self.server.find(root(issue_id))["content"]
        self.server.edit(root(issue_id), text + "".join(f"\n#{label}" for label in labels if ":" not in label))

    def parent(self, issue_id):
        link = re.search(r"Part of \S+/(\d+)/(\d+)", self.server.find(root(issue_id))["content"])
        return link and ":".join(link.groups())

    def spoil(self, issue_id):
        self.server.spoiled.add(root(issue_id))

    def person_comments(self, issue_id, text):
        return self.server.say(text, root(issue_id))

    def person_edits(self, issue_id, comment, text):
        self.server.edit(comment, text)

    def comments(self, issue_id):
        return [reply["content"] for reply in self.server.replies(root(issue_id))]

    def read_call(self, issue_id):
        return "discord_read_thread", {"issueId": issue_id}

    def other_calls(self, issue_id):
        return [
            ("discord_workpad", {"issueId": issue_id} | PAD),
            ("discord_query", {"expand": ["thread", "reactions"]}),
            ("discord_user_info", {"userId": ANN}),
            ("discord_channel_context", {"issueId": issue_id, "before": 2}),
        ]

    def is_write(self, request):
        return request.method == "POST" and request.path.endswith("/messages")

    def quiet_poll_budget(self, issues, running):
        return 3  # The newest page, one older page, and the page that the running issues are on.
