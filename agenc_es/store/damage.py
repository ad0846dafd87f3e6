"""Finding out, before anything is written, that events.db has been deleted, cut short or given the wrong WAL.

SQLite would take an empty file for a new store, read a lost tail as zeros, and copy any WAL into the file beside it.
The file is opened only through SQLite, since closing a descriptor of it would drop this process's locks.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from agenc_es.store import lock
from agenc_es.store.log import SESSION_ID
from agenc_es.util.errors import CorruptStore

_WAL_HEADER, _FRAME_HEADER = 32, 24  # bytes; see sqlite.org/fileformat.html
_LOCK_BYTE = 2**30  # SQLite never writes the page that holds it
_QUICK_BYTES = 32 << 20  # a file of this size is checked whole in a fraction of a second
_CHECKPOINT_SECONDS = 600  # SQLite's own writes to the file end within this long of its last write to the WAL


class _Header(NamedTuple):
    page_size: int
    page_count: int
    schema_version: int
    auto_vacuum: int


def advice(path: Path) -> str:
    return (
        "The file has been left as it is. Restore it from a backup. To start a new store instead, "
        f"move the file aside, along with any {wal_of(path).name} and the folder {path.parent / 'sessions'}."
    )


def has_remains(path: Path) -> bool:
    """Whether a store was here. Its WAL and its sessions' folders are made only once the file has content."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(path.parent / "sessions") as entries:
        if any(SESSION_ID.fullmatch(entry.name) for entry in entries):
            return True
    return _size(wal_of(path)) > 0


def check(path: Path) -> None:
    """Raise `CorruptStore` if the file is not whole. A store that another process is creating passes."""
    if _size(path) > 1:  # SQLite takes a file of one byte for an empty one
        with suppress(sqlite3.DatabaseError):  # such as a lock, for which the real connection waits
            _check_pages(path)
    elif has_remains(path) and _size(path) <= 1:  # asked again, since a first run may have begun meanwhile
        if path.exists():
            raise CorruptStore(f"The store {path} is empty, though sessions were recorded in it. {advice(path)}")
        raise CorruptStore(
            f"The store {path} is missing, though sessions were recorded in it. Restore it from a backup. "
            f"If you removed it on purpose, also move or remove {path.parent / 'sessions'} "
            f"and any {wal_of(path).name}, and a new store will be started."
        )


def _check_pages(path: Path) -> None:
    wal = wal_of(path)
    try:
        # While this reads, no other process can restart the WAL or shrink the file.
        with _reading(path, "mode=ro") as (connection, header):
            if _lacks_pages(path, header):
                size = f"{_size(path):,} of its {header.page_count * header.page_size:,} bytes"
                cause = "is cut short" + f", or is older than {wal.name}" * bool(_size(wal))
                raise CorruptStore(f"The store {path} {cause}: it has {size}. {advice(path)}")
            if _size(wal) and (_is_ahead_of_wal(path, header) or _is_spoilt_by_wal(path, connection)):
                raise CorruptStore(
                    f"The store {path} does not match its write-ahead log, {wal.name}. Perhaps only one of the two "
                    f"was restored. Both have been left as they are. Move {wal} aside, then run `agenc verify`."
                )
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
        cause = "is cut short or overwritten" + f", or does not match {wal.name}" * bool(_size(wal))
        raise CorruptStore(f"The store {path} {cause}: {error}. {advice(path)}") from error


@contextmanager
def _reading(path: Path, mode: str) -> Iterator[tuple[sqlite3.Connection, _Header]]:
    """Unlike a connection that can write, this one does not copy the WAL into the file when it closes."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True, timeout=1)) as connection:
        connection.execute("BEGIN")
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
        yield connection, _Header(*(connection.execute(f"PRAGMA {name}").fetchone()[0] for name in _Header._fields))


def _lacks_pages(path: Path, header: _Header) -> bool:
    """A page that is not whole in the file must be in the WAL, as it is after a write that filled the disk."""
    size = header.page_size
    if not (lacking := set(range(_size(path) // size + 1, header.page_count + 1)) - {_LOCK_BYTE // size + 1}):
        return False
    with suppress(FileNotFoundError), wal_of(path).open("rb", buffering=0) as wal:
        for frame in range(_WAL_HEADER, _size(wal_of(path)), _FRAME_HEADER + size):
            wal.seek(frame)
            lacking.discard(int.from_bytes(wal.read(4)))
    return bool(lacking)


def _is_ahead_of_wal(path: Path, with_wal: _Header) -> bool:
    """A store shrinks only by `auto_vacuum`, or by a VACUUM, which raises its schema version."""
    with suppress(sqlite3.DatabaseError), _reading(path, "immutable=1") as (_, alone):  # fails in mid-checkpoint
        vacuumed = with_wal.auto_vacuum or with_wal.schema_version > alone.schema_version
        return alone.page_count > with_wal.page_count and not vacuumed
    return False


def _is_spoilt_by_wal(path: Path, connection: sqlite3.Connection) -> bool:
    """This reads the whole store, so it is done only if the file changed after the WAL, and no run is under way.

    A checkpoint changes it too. So a large file must have changed much later, as it does when it is restored.
    """
    if path.stat().st_ctime - wal_of(path).stat().st_mtime <= (
        _CHECKPOINT_SECONDS if _size(path) > _QUICK_BYTES else 0
    ):
        return False
    if any(map(lock.is_held, (path.parent / lock.FOLDER).glob("*"))):
        return False
    return bool(connection.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",))


def wal_of(path: Path) -> Path:
    return Path(f"{os.path.realpath(path)}-wal")


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
