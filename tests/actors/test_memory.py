import subprocess
import sys

import pytest

from actors import memory

# It prints how many KB a fork makes its own while it does the work. The setting changes a process for good.
PROGRAM = """
import ctypes, gc, os, re, sys
from pathlib import Path
from actors import memory

def private_kb():
    return int(re.search(r"Private_Dirty: +(\\d+)", open("/proc/self/smaps_rollup").read())[1])

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
memory.prepare_to_fork()  # So that the next blocks lie in a row, with one gap to a page.
for gap, _ in [(libc.malloc(200), libc.malloc(4000)) for _ in range(1000)]:
    libc.free(ctypes.c_void_p(gap))
libc.malloc(9000)  # It sorts the gaps, which the fork would otherwise do at once.
{setting}
gc.freeze()
if os.fork() == 0:
    before = private_kb()
    {work}
    print(private_kb() - before, flush=True)
    os._exit(0)
os.wait()
"""


def growth_kb(setting, work):
    return int(subprocess.check_output([sys.executable, "-c", PROGRAM.format(setting=setting, work=work)]))


@pytest.mark.skipif(not memory.HAS_GLIBC, reason="it needs glibc")
def test_a_fork_copies_no_shared_page_for_the_gap_in_it():
    work = "for _ in range(1000): libc.malloc(200)"

    assert growth_kb("memory.prepare_to_fork()", work) < 1500 < 3000 < growth_kb("", work)


def test_the_parts_of_paths_are_not_interned_and_other_code_can_still_intern():
    program = """
import pathlib, sys
from actors import memory
memory.prevent_creep(), memory.prepare_to_fork()
one, other = pathlib.Path("/a-1").name, pathlib.Path("/b/a-1").name
assert one is not other and sys.intern(one) is sys.intern(other)
assert list(pathlib.Path(sys.prefix).glob("*"))
"""

    assert subprocess.run([sys.executable, "-W", "error", "-c", program]).returncode == 0
