"""How much of the disk events.db takes, how much removing sessions would free, and giving that space back."""

import ctypes
import json
import shutil
import struct
import sys
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

from agenc_es.store.store import Store
from agenc_es.util import remove_tree
from agenc_es.util.errors import StoreError

MOST_REWRITTEN = 128 << 20  # bytes; a live run waits for the rewrite
_ROW_BYTES, _USE_BYTES = 150, 25  # what a row takes besides its data, with its index
_PUNCH_HOLE = 3  # FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE
_LOCK_SECONDS, _TRIES = 0.5, 50


def on_disk(path: Path) -> int:
    """The bytes of the database and its WAL."""
    return sum(remove_tree.sizes([path.resolve(), _wal(path)]).values())


def in_use(store: Store) -> int:
    pages, free, size = (store.query(f"PRAGMA {name}")[0][0] for name in ("page_count", "freelist_count", "page_size"))
    return int((pages - free) * size)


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


def shrink(home: Path) -> bool:
    """Give the database's free pages back to the file system. Returns whether that could be done.

    VACUUM needs room for two more copies of what is kept, and blocks writers until it ends, so it is only for a small
    store. A large one keeps its length, and gets holes where its free pages are.
    This process must have no other connection to the store, since closing the file drops SQLite's locks on it.
    """
    with open(home / "events.db", "r+b", buffering=0) as file, Store(home) as store:
        kept = in_use(store)
        if kept <= min(MOST_REWRITTEN, shutil.disk_usage(store.path).free // 4):
            with suppress(StoreError):  # SQLite's temporary folder may be full
                store.query("VACUUM")
                return empty_wal(store)
        return sys.platform == "linux" and _punch_holes(store, file)


def _wal(path: Path) -> Path:
    return Path(f"{path.resolve()}-wal")


def empty_wal(store: Store) -> bool:
    """A checkpoint blocks writers while it waits for readers, so it gives up soon."""
    ((patience,),) = store.query("PRAGMA busy_timeout")
    store.query("PRAGMA busy_timeout = 2000")
    ((busy, _, _),) = store.query("PRAGMA wal_checkpoint(TRUNCATE)")
    store.query(f"PRAGMA busy_timeout = {patience}")
    return not busy


def _punch_holes(store: Store, file: BinaryIO) -> bool:
    """With the write lock and an empty WAL, the file is the whole database, and no reader has an older view of it."""
    libc = ctypes.CDLL(None)
    fallocate = getattr(libc, "fallocate64", libc.fallocate)
    fallocate.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64
    ((size,),), done, tries = store.query("PRAGMA page_size"), set[int](), 0
    if store.query("PRAGMA journal_mode") != [("wal",)] or not _freelist_is_sound(store):
        return False
    while (tries := tries + 1) <= _TRIES:
        emptied = empty_wal(store)
        tries += 0 if emptied else _TRIES // 3
        with store.atomic():
            if not emptied or _wal(store.path).stat().st_size:  # another process wrote in between
                continue
            tries, until = 0, time.monotonic() + _LOCK_SECONDS
            for trunk, leaves in _free_pages(file, size, done):
                for _, run in groupby(enumerate(sorted(leaves)), lambda each: each[1] - each[0]):
                    pages = [page for _, page in run]
                    if fallocate(file.fileno(), _PUNCH_HOLE, (pages[0] - 1) * size, len(pages) * size):
                        return False
                done.add(trunk)
                if time.monotonic() > until:
                    break
            else:
                return True
        time.sleep(0.15)  # so that a waiting writer gets its turn
    return False


def _freelist_is_sound(store: Store) -> bool:
    """A damaged list of free pages could name a page that is in use."""
    return store.query("PRAGMA quick_check(1)") == [("ok",)]


def _free_pages(file: BinaryIO, size: int, skipped: Collection[int]) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each trunk page of the freelist with its leaves, whose content SQLite never reads.

    See "The Freelist" in https://www.sqlite.org/fileformat2.html.
    """
    file.seek(32)
    (trunk,) = struct.unpack(">I", file.read(4))
    while trunk:
        file.seek((trunk - 1) * size)
        following, count = struct.unpack(">II", file.read(8))
        if trunk not in skipped:
            yield trunk, struct.unpack(f">{count}I", file.read(4 * count))
        trunk = following
