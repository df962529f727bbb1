"""The machine that a run works on, and what is done there: workspaces, hooks, skills."""
