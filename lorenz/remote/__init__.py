"""What trackers and forges share. `http` and the clients over it import requests; the rest is cheap to import."""
