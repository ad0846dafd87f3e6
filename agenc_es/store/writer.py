"""Appending to one session."""

from contextlib import AbstractContextManager

from agenc_es.events.blob import Blob
from agenc_es.events.types import Record, WorkspaceMoved
from agenc_es.store.log import Row, to_row
from agenc_es.store.store import Store


class Writer(AbstractContextManager["Writer"]):
    """Holds the session's lock. Records wait in memory until `commit`, which writes all of them or none.

    `root` is the workspace under which a new session is listed, until it moves.
    """

    def __init__(self, store: Store, session: str, root: str) -> None:
        self.store, self.session, self._root = store, session, root
        self._lock = store.locked(session)
        self._hash = entry.hash if (entry := store.entry(session)) else ""
        self._rows: list[Row] = []
        self._blobs: list[Blob] = []

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def add(self, record: Record) -> None:
        row, blobs = to_row(self.session, self._hash, record)
        self._hash = row.hash
        if isinstance(record.event, WorkspaceMoved):
            self._root = record.event.workspace.root
        self._rows.append(row)
        self._blobs += blobs

    def commit(self) -> None:
        if self._rows:
            self.store.append(self.session, self._root, self._rows, self._blobs)
            self._rows, self._blobs = [], []
