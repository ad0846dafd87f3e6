"""The store, through real SQLite."""

import hashlib
import sqlite3
from contextlib import closing

import pytest

from agenc_es.store import database
from agenc_es.store.log import Log
from agenc_es.store.schema import HAS_DIGEST, MIGRATIONS
from agenc_es.store.store import Store
from agenc_es.store.writer import Writer
from agenc_es.util.errors import AgencError, BadInput, Damaged, StoreError
from tests.rig import logs


@pytest.fixture
def home(tmp_path):
    return tmp_path / "a home ?#%é"


@pytest.fixture
def store(home):
    with Store(home) as opened:
        yield opened


def write(store, session, records):
    with Writer(store, session, "/w") as writer:
        for record in records:
            writer.add(record)
        writer.commit()


def test_two_writers_in_turn_make_one_chain_that_anyone_can_check(store):
    write(store, "a" * 16, logs.records()[:3])
    write(store, "a" * 16, logs.records()[3:])

    assert store.load("a" * 16).records == logs.records()
    previous = ""
    for *fields, stored in store.query("SELECT session, seq, time, type, data, hash FROM events ORDER BY seq"):
        previous = hashlib.sha256("\n".join(map(str, [previous, *fields])).encode()).hexdigest()
        assert stored == previous


def test_only_the_owner_can_read_the_store(store):
    write(store, "a" * 16, logs.records())

    assert {path.stat().st_mode & 0o077 for path in [store.home, *store.home.rglob("*")]} == {0}


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE events SET data = '{}'",
        "DELETE FROM events WHERE seq = 6",
        "DELETE FROM events",
        "INSERT OR REPLACE INTO events SELECT session, seq, time, type, '{}', hash FROM events",
        "UPDATE blobs SET zlib = x'00'",
        "DELETE FROM blobs",
    ],
)
def test_another_program_cannot_change_what_is_recorded(store, sql):
    log = logs.stored(store.home)

    with closing(sqlite3.connect(store.path)) as other, pytest.raises(sqlite3.IntegrityError, match="append-only"):
        other.execute(sql)

    assert store.load(log.session).rows == log.rows


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("UPDATE events SET data = replace(data, 'Hello', 'Jello') WHERE seq = 5", r"Event 5 \(model_responded\)"),
        ("UPDATE events SET time = '2020-01-01T00:00:00.000Z' WHERE seq = 2", "Event 2 "),
        ("UPDATE events SET type = 'run_resumed' WHERE seq = 1", "Event 1 "),
        ("UPDATE events SET data = x'ff00' WHERE seq = 3", "Event 3 "),
        ("UPDATE events SET data = CAST(x'ff00' AS TEXT) WHERE seq = 3", "Event 3 "),
        ("DELETE FROM events WHERE seq = 3", "Event 3 .* is missing"),
        ("DELETE FROM events WHERE seq = 6", "last events"),
        ("DELETE FROM events", "last events"),
        ("DELETE FROM blobs", "Blob .* is missing"),
        ("UPDATE blobs SET zlib = 'text'", "does not match its digest"),
        ("UPDATE blobs SET zlib = (SELECT zlib FROM blobs WHERE id = 1) WHERE id = 2", "does not match its digest"),
    ],
)
def test_tampering_is_found_and_named(store, sql, message):
    log = logs.stored(store.home)

    logs.tamper(store.home, sql)

    with pytest.raises(Damaged, match=message):
        store.load(log.session).verify()


def test_a_commit_writes_all_of_its_events_or_none(store):
    write(store, "a" * 16, logs.records()[:2])

    with pytest.raises(StoreError):
        write(store, "a" * 16, [logs.records()[2], logs.records()[0]])

    assert (len(store.load("a" * 16).rows), store.query("SELECT * FROM blobs")) == (2, [])


def test_removal_keeps_shared_blobs_and_erases_the_rest(home):
    gone = logs.stored(home, Log.of(logs.records(task="a private matter", body=b"only here")))
    kept = logs.stored(home)

    with Store(home) as store:
        assert store.query("SELECT count(*) FROM blobs") == [(3,)]
        store.remove(gone.session)

        assert store.query("SELECT count(*) FROM blobs") == [(2,)]
        assert store.load(kept.session).records[3].event.files[0].content.read() == b"a workspace file"
        assert (store.integrity_problems(), store.count(), store.folder(gone.session).exists()) == ([], 1, False)
    assert b"a private matter" not in (home / "events.db").read_bytes()


def test_a_session_in_use_can_be_neither_written_nor_removed(store):
    session = logs.stored(store.home).session

    with Writer(store, session, ""):
        assert store.is_live(session)
        for attempt in (store.locked, store.remove):
            with pytest.raises(AgencError, match="in use by another agenc"):
                attempt(session)

    assert not store.is_live(session) and store.count() == 1


def test_a_session_is_found_by_a_unique_prefix_or_as_the_last(store):
    first, second = "abf" + "f" * 13, "ab0" + "0" * 13
    write(store, first, logs.records())
    write(store, second, logs.records())

    assert [store.find(name).id for name in ("abf", first, "last")] == [first, first, second]
    with pytest.raises(BadInput, match="Several sessions"):
        store.find("ab")
    for name in ("", "%", "a_", "c", "\udcff"):
        with pytest.raises(BadInput, match="no session"):
            store.find(name)


def test_adding_a_log_takes_only_what_is_new_and_refuses_another_history(store):
    whole = Log.of(logs.records())
    start = Log(whole.session, whole.rows[:3], whole.packed)
    other = Log(whole.session, Log.of(logs.records()).rows, whole.packed)

    assert [store.add(log, "/w", imported=True) for log in (start, whole, whole, start)] == [3, 3, 0, 0]
    with pytest.raises(BadInput, match="different session"):
        store.add(other, "/w", imported=True)
    assert store.load(whole.session).rows == whole.rows


def test_an_older_store_is_upgraded_once_with_its_sessions(home, monkeypatch):
    log = logs.stored(home)
    monkeypatch.setattr(database, "MIGRATIONS", [*MIGRATIONS, lambda db: db["later"].create({"x": int})])

    for _ in range(2):
        with Store(home) as store:
            assert store.query("PRAGMA user_version") == [(len(MIGRATIONS) + 1,)]
            assert (store.load(log.session).rows, store.query("SELECT * FROM later")) == (log.rows, [])


@pytest.mark.parametrize(
    ("sql", "message"),
    [("PRAGMA user_version = 99", "store format 99.*Upgrade"), ("PRAGMA application_id = 7", "another program's")],
)
def test_a_newer_or_foreign_database_is_refused_and_left_alone(home, sql, message):
    logs.stored(home)
    logs.tamper(home, sql)
    before = (home / "events.db").read_bytes()

    with pytest.raises(StoreError, match=message):
        Store(home)

    assert (home / "events.db").read_bytes() == before


def test_a_blob_is_found_without_reading_the_others(store):
    ((*_, plan),) = store.query(f"EXPLAIN QUERY PLAN SELECT zlib FROM blobs WHERE {HAS_DIGEST}", "0" * 64)

    assert "USING INDEX" in plan
