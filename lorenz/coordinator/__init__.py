"""The Coordinator decides what runs, and is the ledger's only writer.

`step.step(state, event, now)` is pure and makes every decision; `actor` only records and sends.
Start at `step.py` and `tasks/phases.py`. An issue passes through `dispatch/`, `jobs/`, `runs/`, `delivery/` and, for a
pull request, `forge/`. In each module, `on_*` handles an event, and `advance` starts what the state now calls for.
"""
