"""What a store of 20,000 sessions costs, over one of 200. The two are measured by turns."""

import resource
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from statistics import median

from agenc_es.store.log import chain_hash, new_session_id
from agenc_es.store.store import Store
from benchmarks.measure import Row, blind_model, command, rig, turn
from tests.rig.agenc import BYPASS, Agenc

SMALL, LARGE, ROUNDS, MOST = 200, 20_000, 5, 1.5
_STEPS = 1, 3, 5  # of the runs that are copied
_COPIED = "turns", "model_calls", "tool_calls", "projected"


def large_store() -> Iterator[Row]:
    with ExitStack() as stack:
        url, both = stack.enter_context(blind_model(0)), [stack.enter_context(rig()) for _ in range(2)]
        oldest = {agenc: _fill(agenc, size) for agenc, size in zip(both, (SMALL, LARGE), strict=True)}
        measures = {
            "ls": lambda agenc: command(agenc, "ls"),
            "ls --search, a word of one session": lambda agenc: command(agenc, "ls", "--search", "zanzibar"),
            "ls --search, a word of every session": lambda agenc: command(agenc, "ls", "--search", "given"),
            "show last": lambda agenc: command(agenc, "show", "last"),
            "show, by the start of an id": lambda agenc: command(agenc, "show", oldest[agenc][:10]),
            "-c": lambda agenc: turn(agenc, url, "-c"),
            "a new run": lambda agenc: turn(agenc, url),
        }
        for name, measure in measures.items():
            rounds = [[_cpu_seconds(measure, agenc) for agenc in both] for _ in range(ROUNDS)]
            small, large = map(median, zip(*rounds, strict=True))
            yield Row(
                f"{name}: {SMALL} to {LARGE:,} sessions", large / small, MOST, f"{small:.2f} to {large:.2f} s of CPU"
            )


def _cpu_seconds(measure: Callable[[Agenc], object], agenc: Agenc) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    measure(agenc)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _fill(agenc: Agenc, size: int) -> str:
    """Run a few sessions, and copy them into other folders until there are `size`. Returns the oldest one's id.

    The runs stay the oldest, so `-c` has every copy to pass over.
    """
    for steps in _STEPS:
        with blind_model(steps) as url:
            turn(agenc, url)
    command(agenc, "ls", "--search", "given")
    with Store(agenc.home) as store, store.atomic():
        store.query("PRAGMA cache_size = -200000")
        runs = store.entries()
        for number in range(size - len(runs) - 1):
            _copy(store, runs[number % len(runs)].id, f"/projects/{number % 100}")
    with blind_model(0) as url:
        model = "--model", "scripted", "--base-url", f"{url}/v1"
        (elsewhere := agenc.folder / "elsewhere").mkdir()
        assert agenc("-p", BYPASS, *model, "Zanzibar", cwd=elsewhere).code == 0
    assert len(agenc("ls", "--json", "--search", "zanzibar").result) == 1
    return runs[-1].id


def _copy(store: Store, original: str, root: str) -> None:
    """The copy has its own id and hashes, its folder, its rows in the SQL tables, and its text in the search index."""
    session, previous, rows = new_session_id(), "", []
    for row in store.rows(original):
        rows.append((session, *row[:4], previous := chain_hash(previous, session, *row[:4])))
    store.db.conn.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)
    sql = "INSERT INTO sessions SELECT ?, ?, imported, ?, seq, ?, summary FROM sessions WHERE id = ?"
    store.query(sql, session, root, time.time(), previous, original)
    store.db.conn.executemany("INSERT INTO blob_uses VALUES (?, ?)", [(x, session) for x in _blobs(store, original)])
    for table in _COPIED:
        columns = ", ".join("?1" if name == "session" else name for name in _columns(store, table))
        store.query(f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE session = ?2", session, original)
    store.query("INSERT INTO searched SELECT NULL, ?, seq FROM searched WHERE session = ?", session, original)
    text = "SELECT text FROM search WHERE rowid = (SELECT id FROM searched WHERE session = ?)"
    store.query(f"INSERT INTO search (rowid, text) VALUES (last_insert_rowid(), ({text}))", original)
    store.folder(session).mkdir()
    (store.folder(session) / "lock").touch()


@cache
def _columns(store: Store, table: str) -> list[str]:
    return [column.name for column in store.db[table].columns]


@cache
def _blobs(store: Store, session: str) -> list[int]:
    return [blob for (blob,) in store.query("SELECT blob FROM blob_uses WHERE session = ?", session)]
