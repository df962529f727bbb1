"""Run a command under a seccomp filter that, like a container's default one, refuses new user namespaces."""

import ctypes
import errno
import os
import platform
import struct
import sys

CLONE, UNSHARE = {"x86_64": (56, 272), "aarch64": (220, 97)}[platform.machine()]
CLONE3, NEW_USER_NAMESPACE = 435, 0x10000000
LOAD, IF_EQUAL, IF_SET, RETURN, FAIL, ALLOW = 0x20, 0x15, 0x45, 0x06, 0x50000, 0x7FFF0000
STEPS = [  # An instruction, how many to skip if its test holds and if it does not, and its operand.
    (LOAD, 0, 0, 0),
    (IF_EQUAL, 0, 1, CLONE3),
    (RETURN, 0, 0, FAIL | errno.ENOSYS),
    (IF_EQUAL, 1, 0, CLONE),
    (IF_EQUAL, 0, 3, UNSHARE),
    (LOAD, 0, 0, 16),
    (IF_SET, 0, 1, NEW_USER_NAMESPACE),
    (RETURN, 0, 0, FAIL | errno.EPERM),
    (RETURN, 0, 0, ALLOW),
]

code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in STEPS))
prctl, long = ctypes.CDLL(None).prctl, ctypes.c_long
assert prctl(38, long(1), long(0), long(0), long(0)) == 0
assert prctl(22, long(2), struct.pack("@HP", len(STEPS), ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
