"""Removing sessions, for `agenc rm` and `agenc prune`.

Each transaction is short, so that a live run waits little and the WAL stays small. A session is whole or gone after
any of them. Blobs go last, in `remove_unused`, which also finishes a removal that was killed.
"""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from sqlite_utils import Database

from agenc_es.events.parts import text_of
from agenc_es.events.types import TurnStarted, UserSteered
from agenc_es.store import disk_use, search, sql_tables
from agenc_es.store.history import HistoryFile
from agenc_es.store.log import Row, from_row
from agenc_es.store.store import Store
from agenc_es.util import remove_tree
from agenc_es.util.errors import AgencError, BadInput

T = TypeVar("T")
SET_ASIDE = ".removed"  # ends the name of a folder that is being removed
_BATCH_BYTES = 8 << 20
_BATCH_ITEMS = 64  # each session of a batch holds descriptors for its locks
_MERGE_PAGES = 500
_UNUSED = "NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob = blobs.id)"


def remove(store: Store, sessions: Iterable[str], on_removed: Callable[[str], None] = lambda _: None) -> None:
    """Remove these sessions with all that only they use. It stops at one that is in use."""
    try:
        for session in sessions:
            with store.locked(session):
                remove_rows(store, [session])
                if left := remove_folder(store.folder(session)):
                    raise AgencError(
                        f"Session {session} was removed, but {left} could not be. Remove that folder yourself."
                    )
            on_removed(session)
    finally:
        remove_unused(store)


def remove_rows(store: Store, sessions: Sequence[str], is_wanted: Callable[[str], bool] = lambda _: False) -> list[str]:
    """Remove these sessions' rows, and what was typed in them. The caller holds their locks.

    `is_wanted` is asked while no other process can write to the store. Returns the sessions that were removed.
    """
    with _erasing(store) as db:
        if not (removed := [session for session in sessions if not is_wanted(session)]):
            return []
        HistoryFile(store.home).forget(set(removed), _messages(store, removed))
        for session in removed:
            sql_tables.forget(db, session)
            search.forget(store, session)
            db.execute("DELETE FROM sessions WHERE id = ?", [session])
            for table in ("events", "notes"):
                db.execute(f"DELETE FROM {table} WHERE session = ?", [session])
        if not db.execute("SELECT 1 FROM sessions LIMIT 1").fetchone():
            HistoryFile(store.home).clear()
    return removed


def remove_folder(folder: Path) -> Path | None:
    """Returns what is left, if anything. The folder is renamed first, so that a kill leaves nothing half removed."""
    if not folder.name.endswith(SET_ASIDE) and not remove_tree.holds_mount(folder):
        with suppress(OSError):
            folder = folder.rename(folder.with_name(f"{folder.name}.{os.urandom(4).hex()}{SET_ASIDE}"))
    return None if remove_tree.remove(folder) else folder


def abandoned(store: Store) -> list[str]:
    """The sessions that are marked as using blobs, but have no events and no writer.

    A run stores blobs ahead of its first event, and a removal deletes the events first.
    """
    sql = """SELECT session FROM (SELECT DISTINCT session FROM blob_uses) AS uses WHERE session NOT IN
        (SELECT id FROM sessions) AND NOT EXISTS (SELECT 1 FROM events WHERE session = uses.session)"""
    return [session for (session,) in store.query(sql) if not store.is_live(session)]


def remove_unused(store: Store) -> None:
    """Remove the blobs that no session uses, and the words of removed sessions from the search index."""
    store.query("DROP TABLE IF EXISTS temp.abandoned")
    store.query("CREATE TEMP TABLE abandoned (id TEXT PRIMARY KEY)")
    store.query("INSERT INTO temp.abandoned SELECT value FROM json_each(?)", json.dumps(abandoned(store)))
    candidates = store.query(f"""SELECT id, length(zlib) FROM blobs
        WHERE {_UNUSED} OR id IN (SELECT blob FROM blob_uses WHERE session IN temp.abandoned)""")
    listed = "(SELECT value FROM json_each(?))"
    for batch in map(json.dumps, batches(candidates)):
        with _erasing(store) as db:  # a run that has just reused a blob, or an import of the same id, is seen here
            unlisted = "+session IN temp.abandoned AND session NOT IN (SELECT id FROM sessions)"
            db.execute(f"DELETE FROM blob_uses WHERE blob IN {listed} AND {unlisted}", [batch])
            db.execute(f"DELETE FROM blobs WHERE id IN {listed} AND {_UNUSED}", [batch])
    _merge_search_index(store)
    disk_use.empty_wal(store)  # while another agenc has the store open, the WAL stays


def batches(sized: Iterable[tuple[T, int]]) -> Iterator[list[T]]:
    """The items, in groups that suit one transaction."""
    batch, total = list[T](), 0
    for item, size in sized:
        batch.append(item)
        if (total := total + size) >= _BATCH_BYTES or len(batch) == _BATCH_ITEMS:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


@contextmanager
def _erasing(store: Store) -> Iterator[Database]:
    """A transaction that overwrites what it deletes, unless the disk has no room for those pages in the WAL."""
    has_room = shutil.disk_usage(store.path).free > 8 * _BATCH_BYTES
    store.query(f"PRAGMA secure_delete = {'ON' if has_room else 'FAST'}")
    with store.atomic() as db:
        began = time.monotonic()
        yield db
    time.sleep(min(0.15, (time.monotonic() - began) / 2))  # SQLite has no queue of writers; give others a turn
    if not has_room:
        disk_use.empty_wal(store)


def _merge_search_index(store: Store) -> None:
    """A deleted row's words stay in the index until it is merged. This is FTS5's `optimize`, a part at a time."""
    pages, changes = -_MERGE_PAGES, 2
    while changes >= 2 and store.query("SELECT 1 FROM sqlite_master WHERE name = 'search'"):
        with _erasing(store) as db:
            before = db.conn.total_changes
            db.execute("INSERT INTO search (search, rank) VALUES ('merge', ?)", [pages])
            pages, changes = _MERGE_PAGES, db.conn.total_changes - before


def _messages(store: Store, sessions: Sequence[str]) -> Iterator[str]:
    sql = """SELECT seq, time, type, data, hash FROM events
        WHERE session = ? AND type IN ('turn_started', 'user_steered')"""
    for row in (row for session in sessions for row in store.query(sql, session)):
        with suppress(BadInput):  # a damaged session can be removed too
            match from_row(Row(*row), store.read_blob).event:
                case TurnStarted(content=content):
                    yield text_of(content)
                case UserSteered(text=text):
                    yield text
