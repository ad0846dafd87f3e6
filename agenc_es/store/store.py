"""The event store, `$AGENC_HOME/events.db`, and beside it each session's lock and its folder of command output."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from sqlite_utils import Database

from agenc_es.events.blob import Blob, unpack
from agenc_es.store import lock
from agenc_es.store.database import connect, explained, transaction
from agenc_es.store.log import Log, Row
from agenc_es.store.schema import HAS_DIGEST, IS_SERVICE
from agenc_es.util.errors import AgencError, BadInput, Damaged, StoreError
from agenc_es.util.secret_names import escaped_forms, secret_values

_RESUMABLE = "NOT imported AND (SELECT type FROM events WHERE session = id AND seq = 1) IS NOT 'agent_started'"


class SessionRow(NamedTuple):
    """`seq` and `hash` are the last event's. `summary` is None when the log has grown since it was cached."""

    id: str
    root: str
    imported: bool
    touched: float
    seq: int
    hash: str
    summary: str | None


class Store(AbstractContextManager["Store"]):
    """Safe to share between threads. Other modules use `db` only inside `atomic`."""

    def __init__(self, home: Path, environment: Mapping[str, str] = os.environ) -> None:
        self.home, self._environment = home, environment
        self.path = home / "events.db"
        self.db = connect(self.path)
        self._mutex = threading.RLock()

    def __exit__(self, *_: object) -> None:
        with self._mutex:
            self.db.close()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._mutex, explained(self.path):
            return self.db.execute(sql, parameters).fetchall()

    @contextmanager
    def atomic(self, kind: str = "IMMEDIATE") -> Iterator[Database]:
        with self._mutex, explained(self.path), transaction(self.db, kind):
            yield self.db

    def folder(self, session: str) -> Path:
        return self.home / "sessions" / session

    def entries(self, limit: int = -1) -> list[SessionRow]:
        """Sessions, the last written first."""
        return self._sessions("true", limit=limit)

    def ids(self) -> list[str]:
        """The last written first. This reads only an index."""
        return [id for (id,) in self.query("SELECT id FROM sessions ORDER BY touched DESC")]

    def entry(self, session: str) -> SessionRow | None:
        return next(iter(self._sessions("id = ?", session)), None)

    def count(self) -> int:
        with self.atomic("DEFERRED") as db:
            return db["sessions"].count

    def latest_in(self, root: str, cwd: str) -> SessionRow | None:
        """The latest session of the innermost workspace, from `cwd` up to `root`. A fork may lie inside its parent."""
        # Like the search index, this is no part of the store's format. Stores that are never resumed do without it.
        self.query("CREATE INDEX IF NOT EXISTS sessions_root ON sessions (root, touched)")
        folders = [storable(str(each)) for each in (Path(cwd), *Path(cwd).parents) if each.is_relative_to(root)]
        return next((row for folder in folders for row in self._sessions(f"root = ? AND {_RESUMABLE}", folder)), None)

    def resumable(self) -> list[SessionRow]:
        """The sessions that agenc itself ran on this machine, the last written first."""
        return self._sessions(_RESUMABLE, limit=-1)

    def _sessions(self, where: str, *parameters: object, limit: int = 1) -> list[SessionRow]:
        sql = f"SELECT {', '.join(SessionRow._fields)} FROM sessions WHERE {where} ORDER BY touched DESC LIMIT {limit}"
        return [SessionRow(*row) for row in self.query(sql, *parameters)]

    def service_rows(self) -> list[tuple[str, Row]]:
        """The start of every service of this machine's own runs, oldest first."""
        sql = f"""SELECT session, events.seq, time, type, data, events.hash FROM events INDEXED BY events_services
            JOIN sessions ON id = session WHERE {IS_SERVICE} AND NOT imported ORDER BY events.rowid"""
        return [(session, Row(*row)) for session, *row in self.query(sql)]

    def integrity_problems(self) -> list[str]:
        """What is wrong with the file itself, as opposed to any one session."""
        found = [f"{self.path}: {fault}" for (fault,) in self.query("PRAGMA quick_check") if fault != "ok"]
        orphans = self.query("SELECT DISTINCT session FROM events WHERE session NOT IN (SELECT id FROM sessions)")
        return found + [f"session {session} has events but is not listed." for (session,) in orphans]

    def find(self, name: str) -> SessionRow:
        """The session that an id, a unique prefix of one, or `last` names."""
        if name == "last":
            found = self.entries(limit=1)
        else:
            found = self._sessions("id >= ?1 AND id < ?1 || 'g'", storable(name) or "none", limit=2)
        if len(found) > 1:
            raise BadInput(f"Several sessions begin with {name!r}. Give more of the id; `agenc ls` lists them.")
        if not found:
            raise BadInput(f"There is no session or file {name!r}. `agenc ls` lists the sessions in {self.home}.")
        return found[0]

    def rows(self, session: str, after: int = 0, limit: int = -1) -> list[Row]:
        sql = "SELECT seq, time, type, data, hash FROM events WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?"
        return [Row(*row) for row in self.query(sql, session, after, limit)]

    def load(self, session: str) -> Log:
        with self.atomic("DEFERRED"):
            entry, rows = self.entry(session), self.rows(session)
        if not entry or not rows or (rows[-1].seq, rows[-1].hash) != (entry.seq, entry.hash):
            raise Damaged(f"The last events of session {session} are missing or changed. Restore it from a backup.")
        return Log(session, rows, self.packed)

    def notes(self, session: str) -> str:
        """JSON: an imported transcript's header notes, and the session's `secrets`."""
        return next((data for (data,) in self.query("SELECT data FROM notes WHERE session = ?", session)), "{}")

    def secrets(self, session: str) -> list[str]:
        """The values of secret variables that its log holds, so that an export from any shell can mask them."""
        return list(json.loads(self.notes(session)).get("secrets", ()))

    def packed(self, digest: str) -> bytes | None:
        return next((row[0] for row in self.query(f"SELECT zlib FROM blobs WHERE {HAS_DIGEST}", digest)), None)

    def read_blob(self, digest: str) -> bytes:
        return unpack(digest, self.packed(digest))

    def is_live(self, session: str) -> bool:
        return any(map(lock.is_held, self._locks(session)))

    def has_live_session(self) -> bool:
        return any(
            lock.is_held(path) for each in (f"{lock.FOLDER}/*", "sessions/*/lock") for path in self.home.glob(each)
        )

    def locked(self, session: str) -> ExitStack:
        """Become the session's one writer, until the result is closed."""
        with ExitStack() as held, explained(self.path):
            first, second = self._locks(session)
            first.parent.mkdir(mode=0o700, exist_ok=True)
            held.callback(lock.release, first, _acquired(first, session))
            for folder in second.parent.parent, second.parent:
                folder.mkdir(mode=0o700, exist_ok=True)
            held.callback(os.close, _acquired(second, session))
            return held.pop_all()

    def _locks(self, session: str) -> tuple[Path, Path]:
        """The first outlasts a deletion of `sessions/`. Release 0.1.0, which may share the store, takes the second."""
        return self.home / lock.FOLDER / session, self.folder(session) / "lock"

    def append(self, session: str, root: str, rows: Sequence[Row], blobs: Iterable[Blob]) -> None:
        with self.atomic():
            if (last := entry.seq if (entry := self.entry(session)) else 0) != rows[0].seq - 1:
                raise StoreError(_taken_over(session, last))
            self._link_all(session, blobs)
            self._record_secrets(session, self._environment_secrets, (row.data.encode() for row in rows))
            self._insert(session, root, rows, imported=False)

    def keep(self, session: str, blobs: Sequence[Blob]) -> list[Blob]:
        """Store blobs ahead of the event that will name them, so that they need not wait in memory."""
        with self.atomic():
            self._link_all(session, sorted(blobs, key=lambda blob: blob.digest))  # so the index is written in order
        return [Blob(blob.digest, self.read_blob) for blob in blobs]

    def add(self, log: Log, root: str, *, imported: bool, notes: str = "{}") -> int:
        """Copy a log in, or as much of it as is new. Returns the number of events added."""
        with self.atomic():
            stored = self.rows(log.session)
            if any(ours.hash != theirs.hash for ours, theirs in zip(stored, log.rows, strict=False)):
                raise BadInput(
                    f"The store has a different session with the id {log.session}. "
                    f"Use the file directly, or run `agenc rm {log.session}` first."
                )
            digests, parent = [], json.loads(log.rows[0].data).get("parent", "")
            secrets = _by_spelling({*self.secrets(log.session), *self.secrets(str(parent))})
            for digest, _ in log.blobs():
                if (packed := log.packed(digest)) is not None:
                    self._link(log.session, digest, partial(bytes, packed))
                    digests.append(digest)
            if new := log.rows[len(stored) :]:
                self._insert(log.session, root, new, imported=imported)
            if notes != "{}":  # only for imports: a local run may continue, which would outdate them
                sql = "INSERT OR REPLACE INTO notes SELECT id, ? FROM sessions WHERE id = ? AND imported"
                self.query(sql, notes, log.session)
            contents = chain((row.data.encode() for row in log.rows), map(log.read_blob, digests))
            self._record_secrets(log.session, secrets, contents)
            return len(new)

    def touch(self, session: str) -> None:
        """Make it the latest, for `last` and `-c`."""
        self.query("UPDATE sessions SET touched = ? WHERE id = ?", time.time(), session)

    def cache_summary(self, session: str, seq: int, summary: str) -> None:
        self.query("UPDATE sessions SET summary = ? WHERE id = ? AND seq = ?", summary, session, seq)

    def remove(self, session: str) -> None:
        """Remove a session, its folder, and the blobs that no other session uses."""
        from agenc_es.store import removal  # no run needs it

        removal.remove(self, [session])

    def _link_all(self, session: str, blobs: Iterable[Blob]) -> None:
        for blob in blobs:
            if self._link(session, blob.digest, blob.packed) and self._environment_secrets:
                self._record_secrets(session, self._environment_secrets, [blob.read()])

    @cached_property
    def _environment_secrets(self) -> dict[bytes, str]:
        return _by_spelling(secret_values(self._environment))

    def _record_secrets(self, session: str, sought: dict[bytes, str], contents: Iterable[bytes]) -> None:
        """Only a value that the log holds anyway is noted, so the store learns of no other secret."""
        if sought and (seen := {value for content in contents for form, value in sought.items() if form in content}):
            notes = json.loads(self.notes(session))
            notes["secrets"] = sorted(seen.union(notes.get("secrets", ())))
            self.db.table("notes").insert({"session": session, "data": json.dumps(notes)}, replace=True)

    def _link(self, session: str, digest: str, packed: Callable[[], bytes]) -> bool:
        """Store the blob if need be, and mark the session as using it. Returns whether it is new to the session."""
        execute = self.db.execute
        found = execute(f"SELECT id FROM blobs WHERE {HAS_DIGEST}", (digest,)).fetchone()
        blob_id = found[0] if found else execute("INSERT INTO blobs VALUES (NULL, ?, ?)", (digest, packed())).lastrowid
        return bool(execute("INSERT OR IGNORE INTO blob_uses VALUES (?, ?)", (blob_id, session)).rowcount)

    def _insert(self, session: str, root: str, rows: Sequence[Row], *, imported: bool) -> None:
        self.db.conn.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", [(session, *row) for row in rows])
        self.query(
            "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5, ?6, NULL) ON CONFLICT (id) DO UPDATE "
            "SET root = coalesce(nullif(?2, ''), root), imported = max(imported, ?3), "
            "touched = ?4, seq = ?5, hash = ?6, summary = NULL",
            *(session, storable(root), imported, time.time(), rows[-1].seq, rows[-1].hash),
        )


def _acquired(path: Path, session: str) -> int:
    if (descriptor := lock.acquire(path)) is None:
        raise AgencError(f"Session {session} is in use by another agenc. Wait for that run to end, or stop it.")
    return descriptor


def _taken_over(session: str, last: int) -> str:
    """Another process can take a session whose locks were deleted."""
    if not last:
        return f"Session {session} was removed from the store while this run had it open. Start a new session."
    return (
        f"Another agenc wrote to session {session} while this run had it open, so this run has stopped. "
        f"The log is intact: when the other run has ended, resume the session with `agenc -r {session}`."
    )


def _by_spelling(values: Iterable[str]) -> dict[bytes, str]:
    return {form.encode(errors="surrogateescape"): value for value in values for form in escaped_forms(value)}


def storable(text: str) -> str:
    """A path or an argument may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
