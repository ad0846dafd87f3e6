"""The file system as commands see it. In a sandbox, some of its paths are other paths on the host."""

import os
from collections.abc import Sequence
from typing import Literal

from attrs import frozen

from agenc_es.events.facts import ResolvedPath

TMP = "/tmp"
PROTECTED_NAMES = (".git", ".agenc", ".agents")
_DATABASE_FILES = ("events.db", "events.db-wal", "events.db-shm")
_STORE_FOLDERS = ("sessions", "session-locks", "caches")
STORE_ENTRIES = (*_DATABASE_FILES, *_STORE_FOLDERS, "config.toml", "credentials.json", "trusted-projects.json")
_MAX_LINKS = 40


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@frozen
class Mount:
    path: str
    access: Literal["write", "read", "hide"]
    source: str = ""  # the path on the host, if it differs from `path`


@frozen
class FileSystemView:
    """With no mounts, this is the host's file system. If `confined`, the file tools refuse what the mounts would."""

    mounts: Sequence[Mount] = ()
    confined: bool = False

    def mount_of(self, path: str) -> Mount:
        covering = [mount for mount in reversed(self.mounts) if within(path, mount.path)]
        return max(covering, key=lambda mount: len(mount.path), default=Mount("/", "read"))

    def on_host(self, path: str) -> str:
        if not self.mounts:
            return path
        mount = self.mount_of(path)
        mapped = os.path.normpath(f"{mount.source}/{path[len(mount.path) :]}") if mount.source else path
        if mount.path == TMP and not self.confined and not os.path.lexists(mapped):
            # Prefer the host's /tmp: the user would never find a new file of the same name in the sandbox's.
            folder = os.path.dirname(path)
            if os.path.lexists(path) or (folder != TMP and os.path.isdir(folder)):
                return path
        return mapped

    def allows(self, path: str, *, write: bool) -> bool:
        access = self.mount_of(path).access
        return not self.confined or access == "write" or (access == "read" and not write)

    def resolve(self, given: str) -> ResolvedPath:
        """Follow every symlink and `..` in an absolute path, as a command would."""
        real, pending, links = "/", given.split("/")[::-1], 0
        while pending:
            if (name := pending.pop()) in ("", "."):
                continue
            step = os.path.dirname(real) if name == ".." else os.path.join(real, name)
            try:
                target = os.readlink(self.on_host(step)) if links < _MAX_LINKS else ""
            except (OSError, ValueError):
                target = ""
            if target:
                pending += reversed(target.split("/"))
                real, links = "/" if target.startswith("/") else real, links + 1
            else:
                real = step
        return self.locate(given, real)

    def locate(self, given: str, real: str) -> ResolvedPath:
        """Like `resolve`, for a `real` path that is known to contain no symlink."""
        host = self.on_host(real)
        scratch = host != real and self.mount_of(real).path == TMP
        return ResolvedPath(given=given, real=real, exists=os.path.lexists(host), scratch=scratch)
