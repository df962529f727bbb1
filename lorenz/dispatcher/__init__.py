"""The Dispatcher starts jobs, finds them again, and is the one to say that a job is gone."""
