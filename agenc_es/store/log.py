"""A session as it is stored: rows of JSON, each hashed together with the one before."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from agenc_es.events import codec
from agenc_es.events.blob import Blob, check, unpack
from agenc_es.events.types import Record
from agenc_es.util.errors import BadInput, Damaged

SESSION_ID = re.compile(r"[0-9a-f]{16}")


class Row(NamedTuple):
    """An event as it is stored: `data` is its JSON, and `hash` chains it to the one before."""

    seq: int
    time: str
    type: str
    data: str
    hash: str


def new_session_id() -> str:
    return os.urandom(8).hex()


def now() -> float:
    """To the millisecond, as an event's time is kept."""
    return round(time.time(), 3)


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def chain_hash(previous: str, session: str, seq: int, when: str, name: str, data: str) -> str:
    return hashlib.sha256(f"{previous}\n{session}\n{seq}\n{when}\n{name}\n{data}".encode(errors="replace")).hexdigest()


def to_row(session: str, previous: str, record: Record) -> tuple[Row, list[Blob]]:
    """The row for a record that follows the hash `previous`, and the blobs it needs."""
    data, blobs = codec.encode(record.event)
    fields = record.seq, format_time(record.time), codec.name_of(record.event), data
    return Row(*fields, chain_hash(previous, session, *fields)), blobs


def from_row(row: Row, load: Callable[[str], bytes]) -> Record:
    try:
        when = datetime.fromisoformat(row.time).astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        raise BadInput(f"Event {row.seq} has the time {row.time!r}. Use another copy of the run.") from None
    return Record(row.seq, when, codec.decode(row.type, row.data, load))


class Log:
    """One session, from a store, a transcript or memory. `packed` returns a compressed blob, or None."""

    def __init__(self, session: str, rows: Sequence[Row], packed: Callable[[str], bytes | None]) -> None:
        self.session, self.rows, self.packed = session, rows, packed

    @classmethod
    def of(cls, records: Iterable[Record], session: str = "") -> "Log":
        """A log of these events, with a new chain and, unless `session` is given, a new id."""
        session, rows, blobs = session or new_session_id(), list[Row](), dict[str, Blob]()
        for seq, record in enumerate(records, 1):
            row, needed = to_row(session, rows[-1].hash if rows else "", Record(seq, record.time, record.event))
            rows.append(row)
            blobs |= {blob.digest: blob for blob in needed}

        def packed(digest: str) -> bytes | None:
            try:
                return blobs[digest].packed()
            except Damaged:  # a workspace file that an export left out; `verify` reports any other
                return None

        return cls(session, rows, packed)

    def read_blob(self, digest: str) -> bytes:
        return unpack(digest, self.packed(digest))

    @cached_property
    def records(self) -> list[Record]:
        return [from_row(row, self.read_blob) for row in self.rows]

    def blobs(self) -> Iterator[tuple[str, bool]]:
        """The digest of each blob, and whether it is only a workspace file, which a log may lack."""
        optional: dict[str, bool] = {}
        for row in self.rows:
            for digest in codec.blob_digests(row.data):
                optional[digest] = optional.get(digest, True) and row.type == "workspace_captured"
        yield from optional.items()

    def verify_chain(self) -> None:
        previous = ""
        for seq, row in enumerate(self.rows, 1):
            if row.seq != seq:
                raise Damaged(f"Event {seq} of session {self.session} is missing. Use another copy of the run.")
            if row.hash != chain_hash(previous, self.session, *row[:4]):
                raise Damaged(
                    f"Event {seq} ({row.type}) of session {self.session} does not match its hash: "
                    "it changed after it was recorded. Use another copy of the run."
                )
            previous = row.hash

    def verify(self) -> None:
        """Raise `Damaged` unless every event and blob is as it was written."""
        self.verify_chain()
        for digest, optional in self.blobs():
            if (packed := self.packed(digest)) is not None or not optional:
                check(digest, packed)
