"""A view of the file system, as bubblewrap's arguments."""

import os
from collections.abc import Iterator
from pathlib import Path

from agenc_es.system.mounts import TMP, FileSystemView, within
from agenc_es.system.sandbox.home import PLACEHOLDERS


def mount_options(view: FileSystemView, placeholders: Path) -> Iterator[str]:
    """`placeholders` is a folder for the empty files that are mounted over hidden settings files."""
    ordered = sorted(view.mounts, key=lambda mount: mount.path.count("/") - (mount.path == "/"))
    # A mount point that the host lacks cannot be made in a read-only folder, so that folder is rebuilt around it.
    rebuilt = {"/"}
    for mount in ordered:
        parent = mount.path
        while not os.path.isdir(parent):
            parent = os.path.dirname(parent)
        if mount.source and parent != mount.path and view.mount_of(parent).path == "/":
            rebuilt.add(parent)
    for folder in sorted(rebuilt):
        yield from ("--tmpfs", folder) if folder != "/" else ()
        for entry in os.scandir(folder):
            if entry.is_symlink():
                yield from ("--symlink", os.readlink(entry), entry.path)
            elif entry.path != "/dev":
                yield from ("--ro-bind-try", entry.path, entry.path)
    for folder in _parents_to_pin(view):
        yield from ("--tmpfs", folder)
    for mount in ordered:
        if mount.access != "hide":
            yield from ("--bind" if mount.access == "write" else "--ro-bind", mount.source or mount.path, mount.path)
        elif os.path.isdir(mount.source or mount.path):
            yield from ("--tmpfs", mount.path)
            rebuilt.add(mount.path)
            # A skill names its scripts by way of ~/.claude/skills. The link opens nothing that is hidden.
            if os.path.islink(link := f"{mount.path}/skills") and not any(within(x.path, link) for x in ordered):
                yield from ("--symlink", os.readlink(link), link)
        elif (name := os.path.basename(mount.path)) in PLACEHOLDERS:
            placeholders.mkdir(exist_ok=True)
            (placeholders / name).write_text(PLACEHOLDERS[name])
            yield from ("--ro-bind", str(placeholders / name), mount.path)
        else:
            yield from ("--ro-bind", os.devnull, mount.path)
    yield from ("--dev", "/dev")
    for folder in rebuilt - {mount.path for mount in ordered if mount.access == "write"}:
        yield from ("--remount-ro", folder)


def _parents_to_pin(view: FileSystemView) -> list[str]:
    """The host's folders, deepest first, that must not be renamed, since a guarded path would then escape its rule.

    Linux refuses to rename a mount point even when a later mount covers it, as the writable folder's then does. So
    these stay part of that folder, and files can still be renamed into and out of them.
    """
    writable = FileSystemView([mount for mount in view.mounts if mount.access == "write"])
    pinned = set()
    for mount in view.mounts:
        root = writable.mount_of(folder := os.path.dirname(mount.path))
        if (
            (mount.access != "write" or mount.source)
            and root.access == "write"
            and not (root.path == TMP and root.source)
        ):
            while len(folder) > len(root.path):
                pinned.add(writable.on_host(folder))
                folder = os.path.dirname(folder)
    return sorted(filter(os.path.isdir, pinned), reverse=True)
