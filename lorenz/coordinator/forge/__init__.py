"""Delivery by pull request: pushing submissions, hearing CI and reviewers, and having the forge merge."""
