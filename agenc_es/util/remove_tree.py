"""Measuring and removing a folder that commands have written in. No symlink is followed, and no mount is entered."""

import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


def remove(folder: Path) -> bool:
    """Returns whether it is gone. A folder that holds a mount is left whole."""
    if folder.is_symlink():
        with suppress(OSError):
            folder.unlink()
    elif not holds_mount(folder):
        for path, status in _entries(folder):
            if stat.S_ISDIR(status.st_mode):  # build tools and overlays leave read-only folders
                with suppress(OSError):
                    os.chmod(path, 0o700)
        with suppress(RecursionError):
            shutil.rmtree(folder, ignore_errors=True)
    return not os.path.lexists(folder)


def sizes(folders: Iterable[Path]) -> dict[Path, int]:
    """The bytes that removing all of these would free, by folder. A file that has a hard link elsewhere frees none."""
    found, links = dict.fromkeys(folders, 0), Counter[tuple[int, int]]()
    for folder in found:
        for _, status in _entries(folder):
            if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
                links[key := (status.st_dev, status.st_ino)] += 1
                if links[key] < status.st_nlink:
                    continue
            found[folder] += allocated(status)
    return found


def allocated(status: os.stat_result) -> int:
    """The bytes that a file takes on the disk."""
    return 512 * getattr(status, "st_blocks", status.st_size // 512)


def holds_mount(folder: Path) -> bool:
    prefix = os.path.join(os.path.realpath(folder), "")
    return any(f"{point}/".startswith(prefix) for point in mount_points())


def mount_points() -> list[str]:
    """Only this list shows a bind mount, which has the device of the folder around it."""
    with suppress(OSError):
        fields = (line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
        return [os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda x: bytes([int(x[1], 8)]), each)) for each in fields]
    return []


def folders_above(paths: Iterable[str]) -> set[Path]:
    """The paths, and every folder that holds one."""
    return {each for path in map(Path, paths) for each in (path, *path.parents)}


def _entries(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """A folder is yielded before it is listed, so that the caller can make it readable."""
    pending = [str(folder)]
    while pending:
        with suppress(OSError):
            yield (path := pending.pop()), (status := os.lstat(path))
            if stat.S_ISDIR(status.st_mode):
                pending += (os.path.join(path, name) for name in os.listdir(path))
