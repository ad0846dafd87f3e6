"""What `agenc prune` removes, what it spares and why, and carrying that out."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from attrs import frozen

from agenc_es.harness.services import running_services
from agenc_es.replay.rewind import Backups
from agenc_es.store import disk_use, lock, removal
from agenc_es.store.log import SESSION_ID
from agenc_es.store.store import SessionRow, Store
from agenc_es.system.sandbox.caches import short_name
from agenc_es.util import remove_tree
from agenc_es.util.errors import AgencError, StoreError
from agenc_es.util.progress import with_progress

Reason = Literal["in_use", "service", "fork", "undo", "mount", "workspace", "used_since"]
_NEW_SECONDS = 60  # a new session has a folder just before it has a lock or an event
_PARENT = "SELECT json_extract(data, '$.parent') FROM events WHERE session = ? AND seq = 1 AND json_valid(data)"


class Spared(NamedTuple):
    """Why an old session stays. `needed_by` is the session that needs it, for `fork` and `undo`."""

    reason: Reason
    needed_by: str | None = None


class Removable(NamedTuple):
    row: SessionRow
    database_bytes: int
    folder_bytes: int


@frozen(kw_only=True)
class Plan:
    """`sessions` are oldest first. `unused_bytes` are the database's free pages and the blobs that nothing uses."""

    made: float
    sessions: list[Removable]
    spared: dict[str, Spared]
    recent: int
    caches: dict[Path, int]
    leftovers: dict[Path, int]
    unused_bytes: int


def plan(store: Store, cutoff: float) -> Plan:
    """This changes nothing."""
    made, rows = time.time(), store.entries()
    old = {row.id: row for row in reversed(rows) if row.touched < cutoff}
    mounts = remove_tree.folders_above(remove_tree.mount_points())
    workspaces = remove_tree.folders_above(filter(os.path.isdir, {row.root for row in rows if not row.imported}))
    serving = {service.session for service in running_services(store)}
    real, spared = (store.home / "sessions").resolve(), dict[str, Spared]()
    for session in old:
        if store.is_live(session):
            spared[session] = Spared("in_use")
        elif session in serving:
            spared[session] = Spared("service")
        elif (folder := real / session) in mounts or folder in workspaces:
            spared[session] = Spared("mount" if folder in mounts else "workspace")
    staying = [row for row in rows if row.id not in old or row.id in spared]
    spared = {session: why for session, why in _needed(store, staying, set()) if session in old} | spared
    going = [row for row in old.values() if row.id not in spared]

    def unprotected(folders: Iterable[Path]) -> list[Path]:
        return [each for each in folders if each.resolve() not in mounts and each.resolve() not in workspaces]

    idle_since = min(cutoff, made - _NEW_SECONDS)
    caches = unprotected(_unused_caches(store, going, idle_since))
    abandoned = removal.abandoned(store)
    leftovers = unprotected(_leftovers(store, {row.id for row in rows}, set(abandoned), idle_since))
    sizes = remove_tree.sizes([*(store.folder(row.id) for row in going), *caches, *leftovers])
    freed = disk_use.freed_by(store, [*(row.id for row in going), *abandoned])
    sessions = [Removable(row, freed.pop(row.id), sizes[store.folder(row.id)]) for row in going]
    return Plan(
        made=made,
        sessions=sessions,
        spared=spared,
        recent=len(rows) - len(old),
        caches={each: sizes[each] for each in caches},
        leftovers={each: sizes[each] for each in leftovers},
        unused_bytes=freed.total() + disk_use.unused(store),
    )


class Pruner:
    """Carries out a plan. Other processes go on meanwhile, so each session is looked at again under its lock."""

    def __init__(self, store: Store, plan: Plan) -> None:
        self._store, self._plan = store, plan
        self.spared, self.removed, self.left = dict(plan.spared), set[str](), list[Path]()
        self.removed_folders: set[Path] = set()
        self._rows = {each.row.id: each.row for each in plan.sessions}
        self._followed: set[str] = set()

    def run(self, note: Callable[[str], None]) -> None:
        store, plan = self._store, self._plan
        for folder in plan.leftovers:  # first, since a full disk needs room before the database can change
            self._remove(folder)
        # Newest first, since a fork is usually newer than its parent, which stays if the fork turns out to be open.
        sessions = with_progress(plan.sessions[::-1], "Removing", note)
        for batch in removal.batches((each.row.id, each.database_bytes) for each in sessions):
            with ExitStack() as locks:
                held = [session for session in batch if self._lock(session, locks)]
                self._spare_what_is_needed(self._rows[session] for session in batch if session not in held)
                self.removed.update(removed := removal.remove_rows(store, held, self._is_wanted))
                for session in removed:
                    self._remove(store.folder(session))
        unused = set(_unused_caches(store, [], float("inf")))
        for folder in unused.intersection(plan.caches):
            self._remove(folder)
        for path in store.home.glob(f"{lock.FOLDER}/*"):  # a process that is killed leaves its lock's file
            if not lock.is_held(path) and (descriptor := lock.acquire(path, timeout=0)) is not None:
                lock.release(path, descriptor)
        removal.remove_unused(store)

    def _remove(self, folder: Path) -> None:
        if left := removal.remove_folder(folder):
            self.left.append(left)
        else:
            self.removed_folders.add(folder)

    def _lock(self, session: str, locks: ExitStack) -> bool:
        try:
            locks.enter_context(self._store.locked(session))
        except StoreError:
            raise
        except AgencError:
            self.spared[session] = Spared("in_use")
            return False
        return True

    def _is_wanted(self, session: str) -> bool:
        used = [
            row
            for (id,) in self._store.query("SELECT id FROM sessions WHERE touched >= ?", self._plan.made)
            if id not in self._followed and (row := self._store.entry(id))
        ]
        self._spare_what_is_needed(used)
        if (row := self._store.entry(session)) and row.touched != self._rows[session].touched:
            self.spared[session] = Spared("used_since")
        return session in self.spared

    def _spare_what_is_needed(self, rows: Iterable[SessionRow]) -> None:
        for session, why in _needed(self._store, rows, self._followed):
            if session in self._rows:
                self.spared.setdefault(session, why)


def _needed(store: Store, staying: Iterable[SessionRow], followed: set[str]) -> Iterator[tuple[str, Spared]]:
    """The sessions that these need, directly or not. Those in `followed` are skipped, and the rest are added to it.

    A fork's log is whole without its parent. But it names the parent's output files, and a rewind goes back to its
    parent on an undo, and takes its first settings from it.
    """
    pending = [row.id for row in staying if not row.imported]
    while pending:
        if (session := pending.pop()) in followed:
            continue
        followed.add(session)
        links = [(parent, Spared("fork", session)) for (parent,) in store.query(_PARENT, session)]
        with suppress(OSError, ValueError):
            links.append((Backups.of(store, session).undone(), Spared("undo", session)))
        for other, why in links:
            if isinstance(other, str) and SESSION_ID.fullmatch(other) and store.entry(other):
                pending.append(other)
                yield other, why


def _leftovers(store: Store, listed: set[str], abandoned: set[str], idle_since: float) -> Iterator[Path]:
    """The folders of a removal that was killed, and those of runs that crashed before their first event."""
    yield from (each for name in ("sessions", "caches") for each in store.home.glob(f"{name}/*{removal.SET_ASIDE}"))
    for folder in _unlisted_folders(store, listed):
        is_over = folder.name in abandoned or _changed(folder) < idle_since
        if is_over and not store.is_live(folder.name) and not store.rows(folder.name, limit=1):
            yield folder


def _unused_caches(store: Store, going: Iterable[SessionRow], idle_since: float) -> Iterator[Path]:
    """A project's caches go with its last session. Those of a project that has none go once they are idle."""
    rows, ids = store.entries(), {row.id for row in going}
    if any(store.is_live(folder.name) for folder in _unlisted_folders(store, {row.id for row in rows})):
        return  # a run is starting, and has not yet recorded its project
    roots = [{row.root for row in rows if not row.imported and (row.id in ids) == goes} for goes in (False, True)]
    used, given_up = ({*map(short_name, each)} for each in roots)
    for folder in sorted(store.home.glob("caches/*-" + "[0-9a-f]" * 12)):
        locks = list(folder.glob("lock-*"))
        is_old = folder.name in given_up or max(map(_changed, [folder, *locks])) < idle_since
        if folder.name not in used and is_old and not any(map(lock.is_held, locks)):
            yield folder


def _unlisted_folders(store: Store, listed: set[str]) -> list[Path]:
    folders = store.home.glob("sessions/*")
    return sorted(each for each in folders if SESSION_ID.fullmatch(each.name) and each.name not in listed)


def _changed(path: Path) -> float:
    """A path that has just gone counts as new."""
    with suppress(OSError):
        return path.lstat().st_mtime
    return time.time()
