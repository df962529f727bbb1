"""Symphony's `tracker` section."""

import re
from contextlib import suppress

from lorenz.workflow import plugins
from lorenz.workflow.options import schema_of
from lorenz.workflow.symphony.draft import Draft, Setting
from lorenz.workflow.symphony.keys import REPLACEMENTS, TRACKER_OPTIONS, TRACKER_VARIABLES

SHARED_OPTIONS = ("endpoint", "api_key", "assignee")
LIST_OPTIONS = ("project_slugs", "project_keys")
# A fork's key with such a word may decide which issues run.
_FILTER = re.compile(
    r"label|filter|author|assign|allow|exclu|ignor|dispatch|candidate|quer|team|project|milestone|cycle"
)


def convert_tracker(draft: Draft) -> str:
    """Returns the tracker's kind."""
    given = draft.take("tracker.kind")
    kind = given.text.lower() if given else ""
    draft.put("tracker.kind", kind, given)
    for key in ("tracker.active_states", "tracker.terminal_states"):
        if states := draft.take(key):
            draft.put(key, states.items, states)
    entry = ["trackers", kind]
    draft.put([*entry, "provider"], kind)
    for option, variable in TRACKER_VARIABLES.get(kind, {}).items():
        draft.put([*entry, option], variable)
    _labels(draft, kind)
    # Those of `provider` go last, since they win over the flat ones.
    for setting in sorted(draft.take_under("tracker"), key=lambda each: each.key.startswith("tracker.provider.")):
        _option(draft, kind, setting)
    if kind == "jira":
        draft.note(
            "different", "On Jira an issue also needs the label `agent`, and to be assigned to `assignee` (you)."
        )
    return kind


def _labels(draft: Draft, kind: str) -> None:
    required = draft.take("tracker.required_labels")
    labels = required.items if required else []
    if required and labels != []:
        draft.put(str(REPLACEMENTS[required.key].target), labels, required)
    if kind not in ("github", "gitlab"):
        return
    if labels and isinstance(labels, list):
        draft.put(["trackers", kind, "label"], str(labels[0]))
    else:
        draft.note("different", f"Only issues with the label `agent` run. `trackers.{kind}.label` names another.")


def _option(draft: Draft, kind: str, setting: Setting) -> None:
    name = setting.key.rpartition(".")[2]
    name = TRACKER_OPTIONS.get(kind, {}).get(name, name)
    target, known = ["trackers", kind, name], _known_options(kind)
    if name in LIST_OPTIONS:
        draft.put(target, [setting.text] if setting.text else setting.value, setting)
        if name == "project_keys" and setting.text.startswith("$"):
            draft.note("different", "Lorenz reads no variable here. Write the project's key.", setting)
    elif name != "provider" and (known is None or name in known):
        draft.put(target, setting.value, setting)
    elif _FILTER.search(name) and setting.value not in ([], {}, ""):
        draft.put(target, setting.value, setting)
        why = "It may decide which issues run, so it is still there, and the workflow loads only once you replace it."
        draft.note("left_out", f"{why} `tracker.dispatch.required_labels` may do.", setting)
    else:
        draft.leave_out_unknown(setting)


def _known_options(kind: str) -> tuple[str, ...] | None:
    """None for a tracker that is not installed, whose options are kept for a plug-in."""
    with suppress(plugins.PluginError):
        if kind in plugins.installed(plugins.TRACKERS):
            return (*SHARED_OPTIONS, *schema_of(plugins.tracker_provider(kind)).keys)
    return None
