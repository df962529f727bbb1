"""The driver whose workers are all this machine."""

from lorenz.model.runs import Worker


class LocalDriver:
    def provision(self, worker_id: str) -> Worker:
        return Worker(worker_id)


driver = LocalDriver()
