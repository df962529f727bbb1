"""What a throw-away checkout holds: the submissions that a reviewer reads, or the merge that is to be checked."""

from lorenz.git.delivering import read_patch
from lorenz.git.messages import Target, Work
from lorenz.git.slots import Slot
from lorenz.model.patch import CUT, parse_patch

MAX_SHOWN_BYTES = 120_000  # Of all the patches. They go into a prompt, and the checkout has the rest.


def show(slot: Slot, with_patches: bool) -> Target:
    shown = slot.spec.shown
    foundations = [slot.of_change(change).foundation_of(change.commit) for change in shown]
    patches = []
    for change, foundation in zip(shown, foundations, strict=True) if with_patches else ():
        patch = read_patch(slot.home, foundation, change.commit, MAX_SHOWN_BYTES // len(shown))
        if patch.endswith(CUT) or any(file.is_left_out for file in parse_patch(patch)):
            patch += f"[This diff is not whole. `git diff {foundation} {change.commit}` shows all of it.]\n"
        patches.append(patch)
    refs = {f"refs/heads/slot-{change.slot}": change.commit for change in shown} if shown[1:] else {}
    refs |= {f"refs/lorenz/start-{each.slot}": start for each, start in zip(shown, foundations, strict=True)}
    return Target(work=Work(shown[0].commit), revision=0, foundation=foundations[0], refs=refs, patches=tuple(patches))
