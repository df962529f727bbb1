"""The Coordinator decides what runs, and is the ledger's only writer.

`step.step(state, event, now)` is pure and makes every decision; `actor` only records and sends.
Start at `tasks/phases.py`. An issue passes through `dispatch/`, `jobs/`, `runs/` and `tasks/reconciling.py`.
"""
