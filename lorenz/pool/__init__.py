"""The WorkerPool leases machines to runs."""
