"""Small boards in the formats of other tools."""

from lorenz.sdk import TrackerSettings
from lorenz.tracker import local

BACKLOG_CARD = """\
---
id: TASK-2
title: 'Uploads: retry'
status: To Do
assignee: []
created_date: '2026-03-04 05:06'
labels:
  - Backend
dependencies:
  - task-1
  - TASK-2.1
priority: high
---

## Description

<!-- SECTION:DESCRIPTION:BEGIN -->
They give up.

# Logs
None.
<!-- SECTION:DESCRIPTION:END -->

## Acceptance Criteria
<!-- AC:BEGIN -->
- [ ] #1 Three tries
<!-- AC:END -->

## Comments

<!-- COMMENTS:BEGIN -->
author: Ann Lee
created: 2026-03-05 10:00
---
Mind these:
- small files
---
<!-- COMMENTS:END -->

## Final Summary

<!-- SECTION:FINAL_SUMMARY:BEGIN -->
Not yet.
<!-- SECTION:FINAL_SUMMARY:END -->
"""
TASKMD_CARD = """\
---
id: "002"
title: "Uploads: retry"
status: pending
priority: high
dependencies: ["001", "a3f9x2"]
tags: [Backend]
created_at: 2026-03-04
---

# Uploads: Retry

They give up.
"""
KANBAN_CARD = """\
---
id: 2
title: 'Uploads: retry'
status: todo
priority: high
created: 2026-03-04T06:06:00.123456789+01:00
updated: 2026-03-04T06:06:00.123456789+01:00
tags:
    - Backend
depends_on:
    - 1
    - 3
class: standard
---

They give up.
"""
KANBAN_CONFIG = """\
version: 10
tasks_dir: tasks
statuses:
    - name: backlog
    - name: todo
    - name: in-progress
      require_claim: true
    - name: review
    - name: done
    - name: archived
priorities: [low, medium, high, critical]
defaults: {status: backlog, priority: medium, class: standard}
next_id: 9
"""


def small(issue_id, status, more=""):
    return f"---\nid: {issue_id}\ntitle: Other\nstatus: {status}\n{more}---\n"


FILES = {
    "backlog.md": {
        "backlog/config.yml": 'project_name: "App"\nstatuses: ["To Do", "In Progress", "Done"]\ntask_prefix: "task"\n',
        "backlog/completed/task-1 - Other.md": small("task-1", "Done"),
        "backlog/tasks/task-2 - Uploads-retry.md": BACKLOG_CARD,
        "backlog/tasks/task-2.1 - Other.md": small("TASK-2.1", "In Progress"),
        "backlog/archive/tasks/task-5 - Other.md": small("TASK-5", "To Do"),
        "backlog/drafts/draft-1 - Other.md": small("DRAFT-1", "Draft"),
    },
    "taskmd": {
        ".taskmd.yaml": "task-dir: ./tasks\nignore: [drafts]\n",
        "tasks/archive/web/001-other.md": small('"001"', "completed"),
        "tasks/web/002-uploads-retry.md": TASKMD_CARD,
        "tasks/no-id-in-the-name.md": small("a3f9x2", "in-progress"),
        "tasks/drafts/004-other.md": small('"004"', "pending"),
    },
    "kanban-md": {
        "kanban/config.yml": KANBAN_CONFIG,
        "kanban/tasks/001-other.md": small(1, "done"),
        "kanban/tasks/002-uploads-retry.md": KANBAN_CARD,
        "kanban/tasks/003-other.md": small(3, "in-progress"),
    },
}
FOLDERS = {"backlog.md": "backlog", "taskmd": "tasks", "kanban-md": "kanban"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def settings_for(path, options=(), **given):
    settings = TrackerSettings(provider="local", options={"path": str(path), **dict(options)}, **given)
    return TrackerSettings(provider="local", options=local.provider.configure(settings, {}), **given)


def connect(path, options=(), **given):
    """With nothing but `path`, and so the default states."""
    return local.provider.connect(settings_for(path, options, **{"review_state": "Review"} | given))


def open_board(project, tool, changed=(), **given):
    write(project, FILES[tool] | dict(changed))
    return connect(project / FOLDERS[tool], **given)
