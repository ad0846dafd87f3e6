"""Appending to a file of lines, whose last line a full disk or a crash may have cut."""

import os
import stat
from contextlib import suppress


def append(descriptor: int, line: str) -> None:
    """Write `line` on a line of its own. Nothing is buffered, so a write that fails leaves nothing for a later one."""
    data = b"\n" * _ends_mid_line(descriptor) + f"{line}\n".encode()
    while data:
        data = data[os.write(descriptor, data) :]


def _ends_mid_line(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode) and status.st_size:
        # It is opened again, since a shell's `>>` gives a descriptor that cannot be read.
        with suppress(OSError), open(f"/dev/fd/{descriptor}", "rb", buffering=0) as file:
            return os.pread(file.fileno(), 1, status.st_size - 1) != b"\n"
    return False
