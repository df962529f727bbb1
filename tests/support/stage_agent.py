"""The probe agent, with verbs for what the dashboard shows. Usage: stage_agent.py JOURNAL"""

import json
import runpy
import sys
from pathlib import Path

Probe = runpy.run_path(str(Path(__file__).with_name("probe_agent.py")))["Probe"]


class StageAgent(Probe):
    def do_update(self, text):
        """`update JSON`: any session update."""
        self.update(**json.loads(text))

    def do_edit(self, text):
        """`edit [PATH, CONTENT]`: change a file, and report it as a diff."""
        name, new = json.loads(text)
        path = Path(name).absolute()
        old = path.read_text() if path.exists() else None
        path.write_text(new)
        content = [{"type": "diff", "path": name, "oldText": old, "newText": new}]
        call = {"toolCallId": name, "title": f"Edit {name}", "kind": "edit", "locations": [{"path": name, "line": 1}]}
        self.update(sessionUpdate="tool_call", **call, status="completed", content=content)

    def do_ask(self, text):
        """`ask "COMMAND"`: as `permission`, for that command."""
        options = [{"optionId": "no", "name": "Reject", "kind": "reject_once"}]
        options += [{"optionId": "yes", "name": "Allow", "kind": "allow_once"}]
        call = {"toolCallId": "asked", "title": "Run", "kind": "execute", "rawInput": {"command": json.loads(text)}}
        params = {"sessionId": self.session, "toolCall": call, "options": options}
        self.send(id="permission-0", method="session/request_permission", params=params)
        self.record("permission", answer=self.answers.get())

    def do_crash(self, text):
        print(text, file=sys.stderr, flush=True)
        self.do_exit("1")


if __name__ == "__main__":
    StageAgent(sys.argv[1]).serve()
