"""A process that never keeps a pid: it forks and exits in a loop. It ends by itself, and is one process at a time.

Usage: hopper.py LOCK once|always|never. The word says when it starts a new session. It holds LOCK while it lives.
"""

import fcntl
import os
import sys
import time

MAX_SECONDS = 20
MAX_FORKS = 4000  # An init that is slow to collect them keeps each as a zombie.

lock = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
fcntl.flock(lock, fcntl.LOCK_EX)
deadline = time.monotonic() + MAX_SECONDS
for count in range(MAX_FORKS):
    if time.monotonic() > deadline or os.fork():
        break
    if sys.argv[2] == "always" or (sys.argv[2] == "once" and count == 0):
        os.setsid()
    time.sleep(0.001)
    if count == 20:
        os.write(lock, b"hopping")
else:
    os.write(lock, b", and ended by itself")
os._exit(0)
