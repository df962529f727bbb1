"""A test marked `capped` runs in a child process, with a cap on memory and on CPU time, which load leaves alone."""

import inspect
import multiprocessing
import resource
import signal

import psutil
import pytest

CPU_SECONDS = 10
MORE_BYTES = 512 << 20  # Than the child starts with. A module may set its own.


def pytest_pyfunc_call(pyfuncitem):
    if not pyfuncitem.get_closest_marker("capped"):
        return None

    def run():
        memory = psutil.Process().memory_info().vms + getattr(pyfuncitem.module, "MORE_BYTES", MORE_BYTES)
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters})

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    try:
        child.join()
    finally:
        child.kill()
    if child.exitcode:
        slow = child.exitcode == -signal.SIGXCPU
        pytest.fail(f"over {CPU_SECONDS} s of CPU" if slow else f"status {child.exitcode}; see stderr", pytrace=False)
    return True
