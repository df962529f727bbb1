"""Cursor's own requests, which block its turn, and the answers that an unattended run gives."""

from lorenz.model.json_values import Json

NOBODY_HERE = "Nobody is watching this run. Decide by yourself or, if only a person can, call the tool lorenz_ask."
ANSWERS: dict[str, Json] = {
    "cursor/ask_question": {"outcome": {"outcome": "skipped", "reason": NOBODY_HERE}},
    "cursor/create_plan": {"outcome": {"outcome": "accepted"}},  # Each step of it still meets the approval rules.
}
