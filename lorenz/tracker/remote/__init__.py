"""What the trackers behind a web API share. Only `http` imports requests, so the rest is cheap to import."""
