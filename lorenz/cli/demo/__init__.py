"""`lorenz demo`: the real daemon, on a sample repository and board."""
