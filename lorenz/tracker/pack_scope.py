"""`tools.<pack>.scope`, which every built-in pack has."""

from collections.abc import Mapping

from lorenz.model.json_values import Json
from lorenz.workflow.option_faults import OptionFaults


def read_scope(options: Mapping[str, str | None], faults: OptionFaults, has_issues: bool = True) -> str | None:
    """`has_issues` says whether the runs' issues are in the pack's own service."""
    if (given := options.get("scope")) is None:
        return None
    # A blank, as from an unset variable, is refused: taking it for the default would widen `issue`.
    scope, pack = given.strip().lower(), faults.path.removeprefix("tools.")
    if scope not in ("all", "issue"):
        faults.add("scope", f"{faults.path}.scope must be all or issue")
    elif scope == "issue" and not has_issues:
        faults.add("scope", f"{faults.path}.scope: issue needs a {pack} tracker, or no run has an issue there")
    return scope


def only_scope(pack: str, options: Json, has_issues: bool = True) -> Json:
    """The checked options of a pack that has no other."""
    faults = OptionFaults(f"tools.{pack}")
    scope = read_scope(options, faults, has_issues)
    faults.raise_any()
    return {"scope": scope}
