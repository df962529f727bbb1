"""The calls to the forge, and the git work that goes with them."""
