"""A connection to events.db: opening it safely, transactions, and error messages for SQLite's failures."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from agenc_es.store import damage, lock
from agenc_es.store.schema import MIGRATIONS
from agenc_es.util.errors import CorruptStore, DiskFull, StoreError

BUSY_SECONDS = 60
APPLICATION_ID = int.from_bytes(b"AgnC")
_CREATING = threading.Lock()
_STEPS_BETWEEN_SIGNALS = 100_000  # of SQLite's virtual machine: a few milliseconds


class _Connection(sqlite3.Connection):
    """Waits for another writer in Python. SQLite's own wait ignores Ctrl-C, and is skipped for a change to WAL mode."""

    vacuum_lock: Path

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                return super().execute(sql, parameters)
            except sqlite3.OperationalError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                if lock.is_held(self.vacuum_lock):  # a large store's VACUUM can outlast the usual wait
                    deadline = time.monotonic() + BUSY_SECONDS
                elif time.monotonic() > deadline:
                    raise
                time.sleep(0.001)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn a failure of the disk or of SQLite into a `StoreError`."""
    try:
        yield
    except OSError as error:
        advice = "Check that the folder is writable and that its disk has room, or set AGENC_HOME to another folder."
        raise StoreError(f"Cannot write to {error.filename or path}: {error.strerror}. {advice}") from error
    except sqlite3.Error as error:
        kind = StoreError
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_INTERRUPT:  # sqlite3 drops the exception that its progress handler raised
                raise KeyboardInterrupt from None
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                kind, advice = DiskFull, "The disk may be full: free some space on it. What was recorded is intact."
            case sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_CORRUPT:
                kind, advice = CorruptStore, damage.advice(path)
            case sqlite3.SQLITE_BUSY:
                advice = "Another program has locked it. Close that program, then try again."
            case _:
                advice = "Check that the file and its folder are writable, or set AGENC_HOME to another folder."
        raise kind(f"Cannot use the store {path}: {error}. {advice}") from error


@contextmanager
def transaction(db: Database, kind: str = "IMMEDIATE") -> Iterator[None]:
    """sqlite-utils' own `atomic` begins deferred, and so fails at once, instead of waiting, beside another writer."""
    db.execute(f"BEGIN {kind}")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.conn.in_transaction:
            db.execute("ROLLBACK")


def connect(path: Path) -> Database:
    """Open the store, creating or upgrading it. Any number of processes may do so at once."""
    with explained(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        damage.check(path)
        with _CREATING:  # closing any descriptor of the file would drop the SQLite locks of this process's threads
            if not path.exists():
                os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))
        conn = sqlite3.connect(path, timeout=0.5, isolation_level=None, check_same_thread=False, factory=_Connection)
        conn.vacuum_lock = path.parent / lock.VACUUM
        conn.set_progress_handler(lambda: None, _STEPS_BETWEEN_SIGNALS)  # Python handles signals whenever it runs
        conn.text_factory = lambda data: data.decode(errors="replace")  # a flipped bit is for the hash to report
        db = Database(conn, execute_plugins=False, recursive_triggers=True)  # or REPLACE would bypass the triggers
        with transaction(db, "DEFERRED"):
            version = _version(db, path)
        if version < newest_format():
            _upgrade(db, path)
        with suppress(sqlite3.OperationalError):  # a read-only backup stays as it is
            db.enable_wal()  # a backup made by `VACUUM INTO` has lost this mode, so its readers would block its writers
        # With WAL, a commit then survives the death of the process; a power cut can lose only the last few.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA cache_size = -512")  # KiB; a log is written at its end, and read once
        return db


def newest_format() -> int:
    return len(MIGRATIONS)


def _upgrade(db: Database, path: Path) -> None:
    db.enable_wal()
    with transaction(db):
        for migrate in MIGRATIONS[_version(db, path) :]:  # read again, since another process may have come first
            migrate(db)
        db.execute(f"PRAGMA user_version = {newest_format()}")
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")


def _version(db: Database, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    ours = db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
    if not ours and db.table_names():
        raise StoreError(f"{path} is another program's database. Move it aside, or set AGENC_HOME to another folder.")
    if version > newest_format():
        raise StoreError(
            f"{path} uses store format {version}, but this agenc reads up to {newest_format()}. "
            "Upgrade agenc, then run the command again."
        )
    return version
