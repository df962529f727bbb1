"""When a file or folder was made. Python's own stat does not say on Linux."""

import ctypes
import struct
import sys

if sys.platform == "linux":
    _AT_EMPTY_PATH, _STATX_BTIME = 0x1000, 0x800
    _STATX = struct.Struct("=I76xqI164x")  # Of `struct statx`: the mask, and the birth time in s and ns.
    _statx = getattr(ctypes.CDLL(None), "statx", None)

    def birth_ns(descriptor: int) -> int | None:
        """None if the file system does not keep it."""
        answer = ctypes.create_string_buffer(_STATX.size)
        if _statx and _statx(descriptor, b"", _AT_EMPTY_PATH, _STATX_BTIME, answer) == 0:
            known, seconds, nanoseconds = _STATX.unpack(answer)
            if known & _STATX_BTIME:
                return int(seconds * 10**9 + nanoseconds)
        return None

else:
    import os

    def birth_ns(descriptor: int) -> int | None:
        return int(os.fstat(descriptor).st_birthtime * 10**9)
