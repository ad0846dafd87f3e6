"""How much of the disk events.db takes, how much removing sessions would free, and giving that space back."""

import json
import shutil
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

from agenc_es.store import lock
from agenc_es.store.damage import wal_of
from agenc_es.store.database import BUSY_SECONDS
from agenc_es.store.store import Store, storable
from agenc_es.util import remove_tree
from agenc_es.util.errors import CorruptStore, StoreError

Obstacle = Literal["no_room", "small_gain", "in_use", "busy"]
SMALL_BYTES = 128 << 20  # VACUUM rewrites this much in a few seconds, which a live run can wait for
ROOM_FACTOR = 3  # VACUUM makes two copies of what is kept; the third is to spare
_CHECKPOINTING = 1, -1, -1  # a checkpoint's result while another process makes one; SQLite does not wait for that
_ROW_BYTES, _USE_BYTES = 150, 25  # what a row takes besides its data, with its index


def on_disk(path: Path) -> int:
    """The bytes of the database and its WAL."""
    return sum(remove_tree.sizes([path.resolve(), wal_of(path)]).values())


def in_use(store: Store) -> int:
    return _bytes(store, "page_count") - free_pages(store)


def free_pages(store: Store) -> int:
    """The bytes of the pages that SQLite reuses before it makes the file longer."""
    return _bytes(store, "freelist_count")


def _bytes(store: Store, pages: str) -> int:
    return int(store.query(f"SELECT {pages} * page_size FROM pragma_{pages}, pragma_page_size")[0][0])


def unused(store: Store) -> int:
    """The bytes that `shrink` would give back. Under a hundredth of the file is not worth the work."""
    used = in_use(store)
    return extra if (extra := on_disk(store.path) - used) > max(used // 100, 65_536) else 0


def freed_by(store: Store, sessions: Collection[str]) -> Counter[str]:
    """An estimate of the bytes that removing all of these frees, by session. Blobs that nothing uses are under "".

    Blobs are measured. The rest of the file, with its indexes and derived tables, is shared out by the logs' sizes.
    """
    with store.atomic("DEFERRED") as db:
        shares = Counter[str]()
        for sql in (
            f"SELECT session, sum(length(CAST(data AS BLOB)) + {_ROW_BYTES}) FROM events GROUP BY session",
            f"SELECT session, count(*) * {_USE_BYTES} FROM blob_uses GROUP BY session",
        ):
            shares.update(dict(db.execute(sql)))
        (blobs,) = db.execute(f"SELECT total(length(zlib) + {_ROW_BYTES}) FROM blobs").fetchone()
        ((empty,),) = db.execute("SELECT count(*) * page_size FROM sqlite_master, pragma_page_size WHERE rootpage")
        scale = max(0, in_use(store) - blobs - empty) / max(1, shares.total())
        freed = Counter({session: round(shares[session] * scale) for session in sessions})
        sql = f"""SELECT coalesce(min(session), ''), length(zlib) + {_ROW_BYTES}
            FROM blobs LEFT JOIN blob_uses ON blob = id GROUP BY id
            HAVING count(session) = total(session IN (SELECT value FROM json_each(?)))"""
        for session, size in db.execute(sql, [json.dumps(list(sessions))]):
            freed[session] += size
    return freed


def obstacle(store: Store, freed: int = 0, other_freed: int = 0) -> Obstacle | None:
    """Why the file cannot shrink, after `freed` more bytes of it and `other_freed` bytes beside it are removed."""
    kept = in_use(store) - freed
    if kept > SMALL_BYTES and on_disk(store.path) - kept < kept // 20:
        return "small_gain"
    if shutil.disk_usage(store.path).free + other_freed < ROOM_FACTOR * kept:
        return "no_room"
    return "in_use" if kept > SMALL_BYTES and store.has_live_session() else None


def shrink(store: Store, note: Callable[[str], None]) -> Obstacle | None:
    """Give the free pages back to the file system with VACUUM, or return why not. A run that starts meanwhile waits."""
    if not empty_wal(store):  # VACUUM would only add a copy of the store to the WAL
        return "busy"
    if (found := obstacle(store)) or (held := lock.acquire(path := store.home / lock.VACUUM)) is None:
        return found or "busy"
    if in_use(store) > SMALL_BYTES:
        note(f"Rewriting {store.path} to make it smaller. New runs wait for this, and it is safe to interrupt.")
    with suppress(StoreError):  # so that the temporary copy goes on the disk whose room was checked
        folder = storable(str(store.path.resolve().parent)).replace("'", "''")
        store.query(f"PRAGMA temp_store_directory = '{folder}'")
    try:
        store.query("VACUUM")
    except CorruptStore:
        raise
    except StoreError:  # another program filled the disk, or kept the write lock
        empty_wal(store)
        return obstacle(store) or "busy"
    else:
        return None if empty_wal(store) else "busy"
    finally:
        lock.release(path, held)


def empty_wal(store: Store) -> bool:
    """A checkpoint blocks writers while it waits for readers, so it gives up soon."""
    ((patience,),) = store.query("PRAGMA busy_timeout")
    store.query("PRAGMA busy_timeout = 2000")
    deadline = time.monotonic() + BUSY_SECONDS
    while (
        result := store.query("PRAGMA wal_checkpoint(TRUNCATE)")[0]
    ) == _CHECKPOINTING and time.monotonic() < deadline:
        time.sleep(0.05)
    store.query(f"PRAGMA busy_timeout = {patience}")
    return not result[0]
