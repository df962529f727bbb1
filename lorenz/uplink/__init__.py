"""On a worker agent, the Uplink stands in for the Coordinator, and relays messages to and from the daemon."""
