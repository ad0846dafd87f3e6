"""Recording the workspace: its starting files, then what changes. It only reads, and needs no git program."""

import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from attrs import evolve

from agenc_es.events.blob import Blob
from agenc_es.events.facts import FileEntry
from agenc_es.events.host import GitHead
from agenc_es.system import files, git_head
from agenc_es.system.gitignore import EXCLUDE, Rules, compile_rules, ignores
from agenc_es.util.redaction import Redactor

MAX_FILES = 100_000
MAX_BYTES = 512 * 2**20  # in the workspace at one time, and stored by one run
MAX_FILE_BYTES = 16 * 2**20
_BATCH_BYTES = 4 * 2**20
_SIGNATURE = attrgetter("st_mtime_ns", "st_ctime_ns", "st_size", "st_ino", "st_mode")


class TooLarge(Exception):
    pass


class _Folder(NamedTuple):
    rules: list[tuple[str, int]]  # identifies the ignore rules under which the rest was computed
    signature: int | None  # of all its entries together. None if one changed just now
    ignored: dict[str, bool]
    signatures: dict[str, object]  # of each entry that is not ignored. A file changed just now gets a unique one
    subfolders: list[str]  # those to enter
    size: int


class Capture:
    """Finds what has changed in the workspace, starting from the `known` files, `rules` and `head` in the log.

    `secret` is true for an absolute path to skip. `keep` stores contents, and returns blobs that load on demand.
    """

    def __init__(
        self,
        root: str,
        known: Mapping[str, FileEntry] | None,
        *,
        excluded: Sequence[str],
        redactor: Redactor,
        keep: Callable[[Sequence[Blob]], Sequence[Blob]],
        secret: Callable[[str], bool] = lambda _: False,
        rules: Mapping[str, FileEntry] | None = None,
        head: GitHead | None = None,
    ) -> None:
        self.known, self.is_first = dict(known or {}), known is None
        self._root, self._excluded, self._redactor, self._keep = root, frozenset(excluded), redactor, keep
        self._secret, self._known_rules = secret, dict(rules or {})
        self._rules_read: dict[str, bytes] = {}  # by the last walk
        self._folders: dict[str, _Folder] = {}  # as the last walk found them
        self._compile = cache(compile_rules)
        self._stored, self._head = 0, head or GitHead()

    def changes(self) -> tuple[FileEntry, ...]:
        """The changes since the last call, in path order. Only files whose status changed are read."""
        folders, candidates = dict(self._walk()), list[str]()
        gone = set(() if self._folders else self.known)
        for path in self._folders | folders:
            before, now = (each[path].signatures if path in each else {} for each in (self._folders, folders))
            if before is not now:
                candidates += [path + name for name in now if before.get(name) != now[name]]
                gone.update(path + name for name in before if name not in now)
        changed = [self._missing_entry(path) for path in gone.difference(candidates) if path in self.known]
        changed += self._read(candidates)
        for entry in changed:
            if entry.kind in ("deleted", "dropped"):
                del self.known[entry.path]
            else:
                self.known[entry.path] = entry
        self._folders = folders
        return tuple(sorted([*changed, *self._changed_rules()], key=lambda entry: entry.path))

    def continue_from(self, earlier: "Capture") -> None:
        """Skip the files that have not changed since `earlier` read them. It must have the same root and secrets."""
        folders = earlier._folders  # taken first, since an abandoned capture may still be running
        if earlier.known == self.known:  # otherwise, some of what it found never reached the log
            self._folders, self._compile = folders, earlier._compile

    def changed_head(self) -> GitHead | None:
        """The git HEAD, if it has changed since the last call."""
        before, self._head = self._head, git_head.read(self._root)
        return None if self._head == before else self._head

    def _missing_entry(self, path: str) -> FileEntry:
        """The entry for a path that the walk no longer finds: `deleted`, or `dropped` if it may still exist."""
        *folders, name = path.split("/")
        try:
            with files.folder(self._root, folders, create=False) as parent:
                os.lstat(name, dir_fd=parent)
        except OSError as error:
            return FileEntry(path=path, kind="dropped" if isinstance(error, PermissionError) else "deleted")
        return FileEntry(path=path, kind="dropped")

    def _changed_rules(self) -> list[FileEntry]:
        """Ignore rules that no captured file holds. With them, the log can tell an ignored path from an absent one."""
        before, now = self._known_rules, {}
        for path, text in self._rules_read.items():
            patterns = b"\n".join(line for line in text.splitlines() if line.strip() and not line.startswith(b"#"))
            if patterns and not (path in self.known and self.known[path].content):
                withheld = self._secret(os.path.join(self._root, path)) or self._redactor.finds(patterns)
                now[path] = FileEntry(path=path, kind="rules", content=Blob.of(b"*" if withheld else patterns))
        self._known_rules = now
        changed = [path for path in before.keys() | now.keys() if before.get(path) != now.get(path)]
        return [now.get(path, FileEntry(path=path, kind="rules")) for path in changed]

    def _walk(self) -> Iterator[tuple[str, _Folder]]:
        """Each folder that is not ignored, by its path with a slash."""
        began, count, size = time.time_ns(), 0, 0
        self._rules_read = {}
        pending: list[tuple[str, Rules]] = [("", self._rules("", EXCLUDE))]
        while pending:
            path, rules = pending.pop()
            with suppress(OSError):
                statuses = _statuses(f"{self._root}/{path}")
                if ".gitignore" in statuses:
                    rules = [*rules, *self._rules(path, ".gitignore")]
                folder = self._folder(path, rules, statuses, began)
                count, size = count + len(folder.signatures), size + folder.size
                if count > MAX_FILES or size > MAX_BYTES:
                    raise TooLarge(f"the workspace has over {MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB")
                pending += [(each, rules) for each in folder.subfolders]
                yield path, folder

    def _folder(self, path: str, rules: Rules, statuses: Mapping[str, os.stat_result], began: int) -> _Folder:
        """The last walk's folder, if nothing in it changed. Matching is slow, so `ignored` lasts as long as `rules`."""
        named, last = [(anchor, id(spec)) for anchor, spec in rules], self._folders.get(path)
        signature: int | None = hash((*statuses, *map(_SIGNATURE, statuses.values())))
        if last and last.rules == named and last.signature == signature:
            return last
        ignored = last.ignored if last and last.rules == named else {}
        full, signatures, subfolders, size = os.path.join(self._root, path), dict[str, object](), list[str](), 0
        for name, status in statuses.items():
            key = f"{name}/" if (is_folder := stat.S_ISDIR(status.st_mode)) else name
            if key not in ignored:
                ignored[key] = name == ".git" or full + name in self._excluded or ignores(rules, path + key)
            if ignored[key]:
                continue
            if _is_racy(status, began):
                signatures[name], signature = object(), None
            else:
                signatures[name] = hash(_SIGNATURE(status))
            size += status.st_size if status.st_size <= MAX_FILE_BYTES else 0
            if is_folder and not self._secret(full + name):
                subfolders.append(path + key)
        return _Folder(named, signature, ignored, signatures, subfolders, size)

    def _rules(self, folder: str, name: str) -> Rules:
        text = _content(os.path.join(self._root, folder, name))
        self._rules_read[folder + name] = text or b""
        return [(folder, self._compile(text))] if text else []

    def _read(self, paths: Sequence[str]) -> Iterator[FileEntry]:
        batch, size = list[FileEntry](), 0
        for path in paths:
            entry, length = self._entry(path)
            if entry != self.known.get(path, FileEntry(path=path, kind="deleted")):
                batch.append(entry)
                size += length
            if batch and (size > _BATCH_BYTES or path is paths[-1]):
                if (stored := self._stored + size) > 2 * MAX_BYTES:
                    raise TooLarge(f"this run has changed over {2 * MAX_BYTES // 2**20} MiB of files")
                kept = {blob.digest: blob for blob in self._keep([each.content for each in batch if each.content])}
                yield from (evolve(each, content=each.content and kept[each.content.digest]) for each in batch)
                batch, size, self._stored = [], 0, stored

    def _entry(self, path: str) -> tuple[FileEntry, int]:
        full = os.path.join(self._root, path)
        try:
            mode = os.lstat(full).st_mode
            content = os.fsencode(os.readlink(full)) if stat.S_ISLNK(mode) else _content(full)
        except (FileNotFoundError, NotADirectoryError):
            return FileEntry(path=path, kind="deleted"), 0
        except OSError:
            return FileEntry(path=path, kind="skipped"), 0
        if stat.S_ISDIR(mode) and os.access(full, os.R_OK | os.X_OK) and not self._secret(full):
            return FileEntry(path=path, kind="folder", mode=mode & 0o777), 0
        if content is None or self._secret(full) or self._redactor.finds(content):
            return FileEntry(path=path, kind="skipped"), 0
        if stat.S_ISLNK(mode):
            return FileEntry(path=path, kind="symlink", content=Blob.of(content)), len(content)
        return FileEntry(path=path, mode=mode & 0o777, content=Blob.of(content)), len(content)


def _statuses(path: str) -> dict[str, os.stat_result]:
    """The status of each entry in a folder. It goes through a descriptor, so that it costs the same at any depth."""
    descriptor, statuses = os.open(path, os.O_RDONLY | os.O_DIRECTORY), {}
    try:
        for name in os.listdir(descriptor):
            try:
                statuses[name] = os.lstat(name, dir_fd=descriptor)
            except OSError:
                continue
        return statuses
    finally:
        os.close(descriptor)


def _is_racy(status: os.stat_result, now: int) -> bool:
    """Whether the file could change again within the same tick of its file system's clock, which may be 2 seconds."""
    tick = 20_000_000 if status.st_ctime_ns % 10**9 else 2_020_000_000
    return status.st_ctime_ns >= now - tick


def _content(path: str) -> bytes | None:
    """None unless the path is a readable regular file within the size limit."""
    try:
        if not stat.S_ISREG((status := os.lstat(path)).st_mode) or status.st_size > MAX_FILE_BYTES:
            return None
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(status.st_size + 2**16)
    except OSError:
        return None
