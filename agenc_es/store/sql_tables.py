"""The tables for analysis: `turns`, `model_calls` and `tool_calls`. They are derived from the log, and can be rebuilt.

Like the search index, they are no part of the store's format, so an earlier release can still use the store.
`projected` says how much of each session they cover. A migration that changes what a row holds should call `drop`.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import Factory, define
from sqlite_utils import Database

from agenc_es.util.errors import StoreError

if TYPE_CHECKING:
    from agenc_es.store.store import Store

Row = dict[str, Any]  # a column that is left out is NULL

_USAGE = """input_tokens INTEGER, cached_tokens INTEGER, cache_write_tokens INTEGER, output_tokens INTEGER,
    reasoning_tokens INTEGER, cost_usd REAL, cost_estimated INTEGER NOT NULL"""
_CALL = "turn INTEGER NOT NULL, number INTEGER NOT NULL, subagent TEXT, step INTEGER NOT NULL, time TEXT, seconds REAL"
_COLUMNS = {  # after `session`
    "turns": f"""turn INTEGER NOT NULL, time TEXT, seconds REAL, agent TEXT NOT NULL, model TEXT, prompt TEXT,
    status TEXT NOT NULL, exit_code INTEGER, error TEXT, first_step INTEGER, last_step INTEGER,
    model_calls INTEGER NOT NULL, tool_calls INTEGER NOT NULL, {_USAGE}, trial TEXT, task TEXT, reward REAL""",
    "model_calls": f"""{_CALL}, model TEXT, purpose TEXT NOT NULL, status TEXT NOT NULL, error TEXT,
    http_status INTEGER, {_USAGE}, request INTEGER""",
    "tool_calls": f"""{_CALL}, tool TEXT NOT NULL, command TEXT, arguments TEXT NOT NULL,
    status TEXT NOT NULL, exit_code INTEGER, error TEXT, result_chars INTEGER, seq INTEGER""",
}
_NAMES = {table: [each.split()[0] for each in columns.split(",")] for table, columns in _COLUMNS.items()}
_TABLES = (*_COLUMNS, "projected")
_TRIGGER = "projected_rows_go"
_SESSION = "session TEXT NOT NULL REFERENCES sessions (id)"
_SCHEMA = {
    "turns": f"({_SESSION}, {_COLUMNS['turns']}, PRIMARY KEY (session, turn)) WITHOUT ROWID",
    "model_calls": f"({_SESSION}, {_COLUMNS['model_calls']}, PRIMARY KEY (session, turn, number)) WITHOUT ROWID",
    # Without a rowid, each row of over 1,000 bytes would take a page of its own.
    "tool_calls": f"({_SESSION}, {_COLUMNS['tool_calls']}, PRIMARY KEY (session, turn, number))",
    "projected": "(session TEXT PRIMARY KEY, seq INTEGER NOT NULL, prices TEXT, "
    "final_seq INTEGER, final_turns INTEGER, final_steps INTEGER, final_requests INTEGER) WITHOUT ROWID",
}


class Checkpoint(NamedTuple):
    """The end of a turn or the start of a fork, and the counts up to it. Later events change no row before it."""

    seq: int = 0
    turns: int = 0
    steps: int = 0
    requests: int = 0


@define
class Rows:
    """A session's rows after the checkpoint `start`. `prices` is the digest of those that its costs depend on."""

    turns: list[Row] = Factory(list)
    model_calls: list[Row] = Factory(list)
    tool_calls: list[Row] = Factory(list)
    start: Checkpoint = Checkpoint()
    end: Checkpoint = Checkpoint()
    prices: str | None = None


def checkpoint(store: "Store", session: str) -> Checkpoint:
    with store.atomic("DEFERRED") as db:
        return _checkpoint(db, session) if _exist(db) else Checkpoint()


def outdated(store: "Store", prices: str) -> list[str]:
    """The sessions that have grown since their rows were written, or were costed at other `prices`, newest first."""
    sql = """SELECT id FROM sessions LEFT JOIN projected ON session = id
        WHERE projected.seq IS NOT sessions.seq OR prices != ? ORDER BY +touched DESC"""
    with store.atomic("DEFERRED") as db:
        return [id for (id,) in db.execute(sql, [prices])] if _exist(db) else store.ids()


def write(store: "Store", session: str, last_hash: str, rows: Rows) -> None:
    """Nothing is written if the session no longer ends in `last_hash`, or has lost the rows that these follow."""
    with store.atomic() as db:
        _create(db)
        entry = store.entry(session)
        if not entry or entry.hash != last_hash or _checkpoint(db, session).seq < rows.start.seq:
            return
        for table, names in _NAMES.items():
            db.execute(f"DELETE FROM {table} WHERE session = ? AND turn > ?", [session, rows.start.turns])
            sql = f"INSERT INTO {table} (session, {', '.join(names)}) VALUES (?{', ?' * len(names)})"
            db.conn.executemany(sql, ((session, *_values(table, row)) for row in getattr(rows, table)))
        db.execute("REPLACE INTO projected VALUES (?, ?, ?, ?, ?, ?, ?)", [session, entry.seq, rows.prices, *rows.end])


def differing(store: "Store", session: str, seq: int, rows: Rows) -> list[str]:
    """The tables that do not hold `rows`, which are of the first `seq` events. Rows of another moment are passed."""
    with store.atomic("DEFERRED") as db:
        if not (_exist(db) and db["projected"].count_where("session = ? AND seq = ?", [session, seq])):
            return []
        # An estimate follows the installed catalogue of prices.
        skipped = ("cost_usd", "cost_estimated") if rows.prices else ()

        def comparable(table: str, row: Row) -> Row:
            return {name: x for name, x in zip(_NAMES[table], _values(table, row), strict=True) if name not in skipped}

        def stored(table: str) -> list[Row]:
            order = "turn" if table == "turns" else "turn, number"
            return [comparable(table, row) for row in db[table].rows_where("session = ?", [session], order_by=order)]

        return [table for table in _NAMES if stored(table) != [comparable(table, x) for x in getattr(rows, table)]]


def strays(store: "Store") -> list[str]:
    """The tables that have rows of a session which is not in the store."""
    with store.atomic("DEFERRED") as db:
        unlisted = "session NOT IN (SELECT id FROM sessions)"
        return [table for table in _COLUMNS if db[table].count_where(unlisted)] if _exist(db) else []


def drop(db: Database) -> None:
    """A table of the user's own, made before ours could be, stays."""
    if _were_created(db):
        db.execute(f"DROP TRIGGER IF EXISTS {_TRIGGER}")
        for table in _TABLES:
            db.execute(f"DROP TABLE IF EXISTS {table}")


def forget(db: Database, session: str) -> None:
    """Remove the session's rows, within the caller's transaction."""
    if _were_created(db):
        _create(db)
        for table in _TABLES:
            db.table(table).delete_where("session = ?", [session])


def _create(db: Database) -> None:
    """If the user dropped one table, all start again."""
    if _exist(db):
        return
    drop(db)
    if taken := _present(db).intersection(_TABLES):
        raise StoreError(f"The store has a table or view of yours called {min(taken)}. Rename it, or drop it.")
    for table, schema in _SCHEMA.items():
        db.execute(f"CREATE TABLE {table} {schema}")
    # So an earlier release's `agenc rm` removes the rows too.
    deletes = "".join(f"DELETE FROM {table} WHERE session = old.id; " for table in _TABLES)
    db.execute(f"CREATE TRIGGER {_TRIGGER} AFTER DELETE ON sessions BEGIN {deletes}END")


def _present(db: Database) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master")}


def _were_created(db: Database) -> bool:
    return bool(_present(db) & {"projected", _TRIGGER})


def _exist(db: Database) -> bool:
    return _present(db) >= {*_TABLES, _TRIGGER}


def _checkpoint(db: Database, session: str) -> Checkpoint:
    sql = "SELECT final_seq, final_turns, final_steps, final_requests FROM projected WHERE session = ?"
    return Checkpoint(*db.execute(sql, [session]).fetchone() or ())


def _values(table: str, row: Mapping[str, object]) -> Iterator[object]:
    """SQLite takes no lone surrogate and no integer beyond 64 bits, and its functions stop at a NUL."""
    for value in map(row.get, _NAMES[table]):
        if isinstance(value, str):
            yield value.replace("\0", " ").encode(errors="replace").decode()
        else:
            yield None if isinstance(value, int) and abs(value) >= 2**63 else value
