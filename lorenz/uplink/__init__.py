"""On a worker agent, the Uplink stands in for the Coordinator, and carries all to and from the daemon."""
