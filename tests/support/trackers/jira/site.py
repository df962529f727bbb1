"""The state of a Jira site, with as much of JQL as Lorenz writes. Each Jira stand-in keeps one."""

import json
import re
from datetime import UTC, datetime, timedelta, timezone
from itertools import count

from tests.support.trackers.protocol import Backend, Ref

ME = {"accountId": "557058:me", "displayName": "Mel", "accountType": "atlassian"}
ADA = {"accountId": "557058:ada", "displayName": "Ada", "accountType": "atlassian"}
EMAILS = {"mel@example.com": ME, "ada@example.com": ADA}  # Searchable, and hidden in every record.
CATEGORIES = {"Todo": "new", "In Progress": "indeterminate", 'Say "when"': "indeterminate", "Done": "done"}
CATEGORIES["In Review"] = "indeterminate"
TRANSITIONS = {"11": ("Reopen", "Todo"), "21": ("Start work", "In Progress"), "31": ("Finish", "Done")}
TRANSITIONS["41"] = ("Hand in", "In Review")
STATUS_IDS = {name: str(number) for number, name in enumerate(CATEGORIES, 101)}
DUTCH = {"Todo": "Te doen", "In Progress": "Actief", "In Review": "Ter beoordeling", "Done": "Gereed"}
DUTCH |= {"High": "Hoog", "Task": "Taak"}
RESOLUTIONS = [{"id": "10002", "name": "Duplicate"}, {"id": "10000", "name": "Gereed"}, {"id": "10001", "name": "Wont"}]
STRING = r'"(?:\\.|[^"\\])*"'
VALUE = rf"{STRING}|currentUser\(\)|\w+"
CLAUSE = rf"\(*(\w+) (?:= ({VALUE})|(not )?in \(((?:{VALUE})(?:, (?:{VALUE}))*)\))\)*"


class Refused(Exception):
    def __init__(self, status, message, errors=None):
        super().__init__(message or " ".join(errors.values()))
        self.status, self.body = status, {"errorMessages": [message] if message else [], "errors": errors or {}}


def field(name, required=True, allowed=None, **more):
    """As a screen describes it. Jira refuses one that is `validated` if it is empty, though it is not `required`."""
    described = {"key": name, "name": name.title(), "operations": ["set"], "required": required}
    return described | {"schema": {"type": "option"}} | ({"allowedValues": allowed} if allowed else {}) | more


def paragraph(text):
    return {
        "type": "doc",
        "version": 1,
        "content": [{"type": "paragraph", "content": [{"type": "text", "text": text}]}],
    }


def plain(document):
    return (
        document
        if isinstance(document, str)
        else document.get("text") or "".join(map(plain, document.get("content", ())))
    )


class Site:
    def __init__(self):
        self.issues, self.queries, self.first_state = {}, [], "Todo"
        self._numbers, self._ticks = count(1), count()
        self.epoch = datetime(2026, 3, 1, tzinfo=UTC)
        self.translations, self.project_type, self.files = {}, "software", {}
        self.screens = {}  # Under a transition's status or "create": field ids -> `field`.
        self.validated = set()  # The fields that a validator requires, wherever a screen has them.

    def now(self):
        at = self.epoch + timedelta(milliseconds=next(self._ticks))
        return at.astimezone(timezone(timedelta(hours=-7))).isoformat(timespec="milliseconds").replace("07:00", "0700")

    def add(self, title, state="Todo", description=None, labels=("agent",), assignee=ME, project="ENG"):
        number, now = next(self._numbers), self.now()
        issue = {"id": str(10000 + number), "key": f"{project}-{number}", "summary": title, "state": state}
        issue |= {"description": description, "labels": list(labels), "assignee": assignee, "priority": "High"}
        self.issues[issue["id"]] = issue | {"created": now, "updated": now, "comments": [], "blockers": []}
        return self.issues[issue["id"]]

    def create(self, project, title, description, labels, account, more=None):
        self._check_screen("create", more or {})
        assignee = next((user for user in EMAILS.values() if user["accountId"] == account), None)
        issue = self.add(title, self.first_state, description, labels, assignee, project)
        issue.update(more or {})
        return issue

    def transition(self, name, transition_id, fields=None):
        state = TRANSITIONS[transition_id][1]
        self._check_screen(state, fields or {})
        self.change(name, state=state, **fields or {})

    def _check_screen(self, name, fields):
        screen = self.screens.get(name, {})
        errors = {key: f"Field '{key}' is not on the appropriate screen." for key in fields if key not in screen}
        lacking = [key for key in screen if not fields.get(key)]
        errors |= {key: f"{screen[key]['name']} is required." for key in lacking if screen[key]["required"]}
        errors = errors or {key: f"{screen[key]['name']} is required." for key in lacking if key in self.validated}
        if errors:
            raise Refused(400, "", errors)

    def attach(self, name, filename, content, author=ME, mime_type="image/png"):
        number = str(30000 + len(self.files))
        record = {"id": number, "filename": filename, "size": len(content), "mimeType": mime_type, "author": author}
        record |= {"created": self.now(), "content": f"https://site.invalid/attachment/{number}"}
        self.files[number] = record | {"bytes": content}
        self.change(name, attachment=[*self.get(name).get("attachment", ()), record])

    def link(self, kind, inward, outward):
        """The inward issue is the one that blocks, whatever the names suggest."""
        if kind == "Blocks":
            self.change(outward, blockers=[*self.get(outward)["blockers"], self.get(inward)["id"]])
        else:
            assert kind == "Relates"
            self.change(outward, related=self.get(inward)["id"])

    def find(self, name):
        return self.issues.get(name) or next((i for i in self.issues.values() if i["key"] == name.upper()), None)

    def get(self, name):
        if not (issue := self.find(name)):
            raise Refused(404, "Issue does not exist or you do not have permission to see it.")
        return issue

    def change(self, name, **fields):
        self.get(name).update(fields, updated=self.now())

    def comment(self, name, body, author=ME, is_internal=False):
        self.change(name)
        issue = self.get(name)
        comment = {"id": str(20000 + next(self._ticks)), "body": body, "author": author} | self._visibility(is_internal)
        issue["comments"].append(comment | {"created": issue["updated"], "updated": issue["updated"]})
        return issue["comments"][-1]

    def _visibility(self, is_internal):
        properties = [{"key": "sd.public.comment", "value": {"internal": True}}] if is_internal else []
        return {"jsdPublic": not (is_internal and self.project_type == "service_desk"), "properties": properties}

    def edit(self, name, comment_id, body):
        for comment in self.get(name)["comments"]:
            if comment["id"] == comment_id:
                self.change(name)
                comment.update(body=body, updated=self.get(name)["updated"])
                return comment
        raise Refused(404, "Can not find a comment for the id.")

    def transitions(self, name, expand=None):
        here = self.get(name)["state"]
        return [
            {"id": id, "name": verb, "to": self.status(to)}
            | ({"fields": self.screens.get(to, {})} if expand == "transitions.fields" else {})
            for id, (verb, to) in TRANSITIONS.items()
            if to != here
        ]

    def shown(self, name):
        return self.translations.get(name, name)

    def statuses(self):
        return list(CATEGORIES)

    def status(self, name):
        """As an issue has it: in the account's language alone."""
        return name and {"id": STATUS_IDS[name], "name": self.shown(name), "statusCategory": {"key": CATEGORIES[name]}}

    def record(self, issue, fields):
        others = (self.issues[id] for id in issue["blockers"])
        links = [
            {
                "type": {"name": "Blocks", "inward": "is blocked by", "outward": "blocks"},
                "inwardIssue": {
                    "id": other["id"],
                    "key": other["key"],
                    "fields": {"status": self.status(other["state"])},
                },
            }
            for other in others
        ]
        icon = f"https://site.invalid/images/icons/priorities/{issue['priority'].lower()}.svg"
        known = issue | {"status": self.status(issue["state"]), "reporter": ADA}
        known |= {"priority": {"name": self.shown(issue["priority"]), "iconUrl": icon}}
        known |= {"project": {"key": issue["key"].partition("-")[0], "projectTypeKey": self.project_type}}
        known |= {"issuelinks": links, "comment": {"comments": issue["comments"], "total": len(issue["comments"])}}
        return {"id": issue["id"], "key": issue["key"], "fields": {name: known.get(name) for name in fields}}

    def search(self, jql, is_strict=True):
        self.queries.append(jql)
        if not (whole := re.fullmatch(rf"({CLAUSE}(?: AND {CLAUSE})*)(?: ORDER BY [\w ,]+)?", jql, re.IGNORECASE)):
            raise Refused(400, f"Error in the JQL Query: {jql}")
        found = list(self.issues.values())
        for name, one, is_negated, many in re.findall(CLAUSE, whole[1]):
            values = [json.loads(value) if value[0] == '"' else value for value in re.findall(VALUE, one or many)]
            test = self._test(name, values, is_strict)
            found = [issue for issue in found if test(issue) != bool(is_negated)]
        return found

    def _test(self, field, values, is_strict):
        match field:
            case "project":
                return lambda issue: issue["key"].partition("-")[0] in values
            case "status":  # By id, or by the name that is not translated.
                values = [next((name for name, id in STATUS_IDS.items() if id == value), value) for value in values]
                if unknown := {*map(str.lower, values)} - {*map(str.lower, CATEGORIES)}:
                    name = next(value for value in values if value.lower() in unknown)
                    raise Refused(400, f"The value '{name}' does not exist for the field 'status'.")
                return lambda issue: issue["state"] is None or issue["state"].lower() in map(str.lower, values)
            case "labels":
                return lambda issue: values[0] in issue["labels"]
            case "assignee":
                account = (EMAILS | {"currentUser()": ME}).get(values[0], {"accountId": values[0]})["accountId"]
                return lambda issue: (issue["assignee"] or {}).get("accountId") == account
            case "id" | "key":
                if is_strict and (gone := [name for name in values if not self.find(name)]):
                    raise Refused(400, f"An issue with key '{gone[0]}' does not exist for field '{field}'.")
                ids = {self.find(name)["id"] for name in values if self.find(name)}
                return lambda issue: issue["id"] in ids
        raise Refused(400, f"Field '{field}' does not exist.")


class SiteBackend(Backend):
    pack = "jira"
    person = "Mel"
    creates = True
    review_state = "In Review"
    rich = staticmethod(paragraph)  # How this server shows what a person typed.

    @property
    def site(self):
        return self.server.site

    def seed(self, title, state="Todo", description=""):
        with self.server.lock:
            issue = self.site.add(title, state, self.rich(description) if description else None)
        return Ref(issue["id"], issue["key"])

    def move(self, issue_id, state):
        self.site.change(issue_id, state=state)

    def state(self, issue_id):
        return self.site.get(issue_id)["state"]

    def delete(self, issue_id):
        del self.site.issues[issue_id]

    def block(self, issue_id, by):
        self.site.change(issue_id, blockers=[by])

    def label(self, issue_id, *labels):
        self.site.change(issue_id, labels=[*self.site.get(issue_id)["labels"], *labels])

    def parent(self, issue_id):
        return self.site.get(issue_id).get("related")

    def spoil(self, issue_id):
        self.site.change(issue_id, state=None)

    def person_comments(self, issue_id, text):
        with self.server.lock:
            return self.site.comment(issue_id, self.rich(text))["id"]

    def person_edits(self, issue_id, comment, text):
        self.site.edit(issue_id, comment, self.rich(text))

    def comments(self, issue_id):
        return [plain(comment["body"]) for comment in self.site.get(issue_id)["comments"]]

    def set_clock(self):
        self.site.epoch = datetime.now(UTC)

    def other_calls(self, issue_id):
        comment = self.person_comments(issue_id, "Draft")
        return [
            ("jira_query", {"states": ["Todo"], "select": ["id"]}),
            ("jira_list_comments", {"issueId": issue_id}),
            ("jira_update_comment", {"issueId": issue_id, "commentId": comment, "body": "Final"}),
            ("jira_create_issue", {"title": "Follow up", "body": "- [ ] soon", "status": "In Progress"}),
        ]
