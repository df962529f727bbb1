"""The Coordinator decides what runs, and is the ledger's only writer.

`step.step(state, event, now)` is pure and makes every decision; `actor` only records and sends.
An issue passes through `polling`, `gates`, `starting`, `jobs`, `running`, `reconciling` and `endings`, in that order.
"""
