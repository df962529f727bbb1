"""A Session is one run: its workspace, hooks, bridge, turns, trace and result. It outlives the daemon."""
