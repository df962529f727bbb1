"""A tracker in which an issue is a text file, and its folder is its state: todo/Todo/fix-typo.txt."""

from pathlib import Path

from lorenz import sdk


def find(root: str) -> dict[str, Path]:
    if not Path(root).is_dir():
        raise sdk.TrackerError(f"{root} is not a folder. Create it, or correct the tracker's path.")
    return {path.stem: path for path in Path(root).glob("*/*.txt")}


class Client(sdk.TrackerClient):
    def by_states(self, states):
        wanted = {state.lower() for state in states}
        files = find(self.settings.options["path"]).values()
        return self.read(path for path in files if path.parent.name.lower() in wanted)

    def by_ids(self, ids):
        files = find(self.settings.options["path"])
        return self.read(files[name] for name in ids if name in files)

    def move(self, issue_id, state):
        names = (*self.settings.active_states, self.settings.review_state, *self.settings.terminal_states)
        states = {name.lower(): name for name in names if name}
        if state.lower() not in states:
            raise sdk.TrackerError(f"There is no state {state}. Use one of: {', '.join(states.values())}.")
        if not (path := find(self.settings.options["path"]).get(issue_id)):
            raise sdk.TrackerError(f"There is no issue {issue_id}.")
        (folder := path.parent.with_name(states[state.lower()])).mkdir(exist_ok=True)
        path.rename(folder / path.name)

    def read(self, paths):
        issues, unreadable = [], {}
        for path in paths:
            try:
                title, _, description = path.read_text(encoding="utf-8-sig").partition("\n")
            except (OSError, ValueError) as error:
                unreadable[path.stem] = f"{path}: {error}"  # Not gone, so its run goes on.
                continue
            names = {"id": path.stem, "identifier": path.stem, "title": title, "description": description}
            issues.append(sdk.Issue(**names, state=path.parent.name, state_type="unstarted"))
        return sdk.Listing(tuple(issues), unreadable)


class Provider(sdk.TrackerProvider):
    option_keys = ("path",)

    def configure(self, settings, environ):
        if not isinstance(path := settings.options.get("path"), str):
            raise sdk.OptionError("path", "the todo tracker needs a path")
        return {"path": str(environ["LORENZ_WORKFLOW_DIR"] / Path(path).expanduser())}

    def connect(self, settings):
        return Client(settings)


class Pack(sdk.ToolPack):
    def tools(self, options, tracker, client):
        def move(call):
            return sdk.Move(call.issue_id, call.text("status"))

        def update_status(call):
            client.move(call.issue_id, call.text("status"))
            return {"ok": True}

        schema = {"type": "object", "properties": {"status": {"type": "string"}}, "required": ["status"]}
        return [sdk.Tool("todo_update_status", "Move your issue to another state.", schema, update_status, move=move)]


provider, pack = Provider(), Pack()
