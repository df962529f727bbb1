"""Where each agent keeps the user's login, and what of it a run may have."""
