"""A file lock, which gives a session one writer. The operating system releases the lock however its holder dies."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

FOLDER = "session-locks"  # in the store's home
VACUUM = "vacuum.lock"  # in the store's home; `agenc prune` holds it while it rewrites the database

if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int, *, shared: bool = False) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _try_lock(descriptor: int, *, shared: bool = False) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


def acquire(path: Path, timeout: float = 0.25) -> int | None:
    """The descriptor that holds the lock, or None if another has it. It waits long enough to outlast `is_held`."""
    deadline = time.monotonic() + timeout
    while True:
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        with suppress(OSError):
            _try_lock(descriptor)
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):  # or its last holder has just removed the file
                return descriptor
        os.close(descriptor)
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.005)


def release(path: Path, descriptor: int) -> None:
    """Give up a lock and remove its file, unless that has since become another holder's."""
    with suppress(OSError):
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            path.unlink()
    os.close(descriptor)


def is_held(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return False
    try:
        _try_lock(descriptor, shared=True)  # so that two who ask at once do not take each other for its holder
    except OSError:
        return True
    finally:
        os.close(descriptor)
    return False
