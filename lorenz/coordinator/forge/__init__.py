"""Delivery by pull request: pushing submissions, following CI and reviews, and having the forge merge."""
