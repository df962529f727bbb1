"""What a Session does next, as pure functions. Start reading at `step.py`.

A run goes through the stages in `state.py`. In most of them it waits for one blocking action, which it has asked for
with an effect, and whose outcome comes back as an event. Two things happen beside a turn: a person's messages are
offered to it (`messages.py`), and a hand-off is checked (`checks.py`).
"""
