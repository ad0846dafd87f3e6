"""A store whose file has been deleted, cut short or given the wrong WAL is named, and left as it is."""

import os
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import agenc_es
from agenc_es.store import damage
from agenc_es.store.log import Log
from agenc_es.store.store import Store
from agenc_es.util.errors import CorruptStore, StoreError
from tests.rig import logs
from tests.rig.agenc import DONE


def add(store, size=10):
    log = Log.of(logs.records(body=os.urandom(size)))
    with store.locked(log.session):
        store.add(log, "/w", imported=False)
    return log.session


def contents(home):
    return {path.name: data for path in home.glob("events.db*") if path.name[-3:] != "shm" and (data := read(path))}


def read(path):
    """Another process reads it: closing it here would drop this process's SQLite locks."""
    return subprocess.run(["cat", path], capture_output=True, check=True).stdout


def killed(home, work):
    """Leave the store as a process would that was killed after `work`."""
    with Store(home) as store:
        work(store)
        left = contents(home)
    for name, data in left.items():
        (home / name).write_bytes(data)
    return left


def cut(amount):
    return lambda path: os.truncate(path, max(0, path.stat().st_size - amount))


def with_wal(spoil):
    return lambda path: (killed(path.parent, lambda store: store.touch(store.ids()[0])), spoil(path))


def old_wal(path):
    wal = killed(path.parent, add)["events.db-wal"]
    with Store(path.parent) as store:
        add(store, 50_000)
    path.with_name("events.db-wal").write_bytes(wal)


def old_file(path):
    backup = read(path)
    with Store(path.parent) as store:
        session = add(store)
    killed(path.parent, lambda store: store.cache_summary(session, 6, "{}"))
    os.utime(path.with_name("events.db-wal"), (1, 1))
    path.write_bytes(backup)


DAMAGE = {
    "emptied": (cut(10**9), "is empty"),
    "one byte left": (lambda path: os.truncate(path, 1), "is empty"),
    "deleted": (os.unlink, "is missing"),
    "less 100 bytes": (cut(100), "is cut short"),
    "less a page": (cut(4096), "is cut short"),
    "emptied, with a WAL": (with_wal(cut(10**9)), "is empty"),
    "deleted, with a WAL": (with_wal(os.unlink), "is missing"),
    "less 100 bytes, with a WAL": (with_wal(cut(100)), "is cut short"),
    "an old WAL": (old_wal, "does not match"),
    "an old file": (old_file, "does not match"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_named_and_no_byte_changes(tmp_path, kind):
    spoil, message = DAMAGE[kind]
    with Store(tmp_path) as store:
        add(store, 20_000)
    spoil(tmp_path / "events.db")
    before, existed = contents(tmp_path), (tmp_path / "events.db").exists()

    for _ in range(2):
        with pytest.raises(CorruptStore, match=message):
            Store(tmp_path)

    assert (contents(tmp_path), (tmp_path / "events.db").exists()) == (before, existed)


def test_every_command_says_that_the_store_is_gone_and_following_the_advice_starts_a_new_one(agenc):
    assert agenc.run([DONE]).code == 0
    (agenc.home / "events.db").unlink()

    commands = ["ls"], ["show", "last"], ["ps"], ["verify"], ["rm", "last"], ["stop", "last"], ["why", "last"]
    for ran in (*(agenc(*each) for each in commands), agenc.run([DONE])):
        assert ran.code == 1 and f"on purpose, also move or remove {agenc.home / 'sessions'}" in ran.out + ran.err
    with pytest.raises(StoreError, match="is missing"):
        list(agenc_es.load_all(agenc_home=agenc.home))
    assert not list(agenc.home.glob("events.db*"))

    shutil.rmtree(agenc.home / "sessions")
    assert agenc.run([DONE]).code == 0


def test_what_a_kill_or_a_full_disk_leaves_is_no_damage(tmp_path):
    def shrink(store):
        store.remove(store.ids()[0])
        store.query("VACUUM")

    with Store(tmp_path) as store:
        add(store)
    killed(tmp_path, lambda store: add(store, 50_000))
    with (tmp_path / "events.db").open("ab") as file:
        file.write(b"part of a page, from a checkpoint that filled the disk")
    with Store(tmp_path) as store:
        assert (store.count(), store.integrity_problems()) == (2, [])

    killed(tmp_path, shrink)
    with Store(tmp_path) as store:
        assert (store.count(), store.integrity_problems()) == (1, [])


def test_a_restored_backup_can_be_written_while_it_is_read(store, tmp_path):
    add(store)
    (home := tmp_path / "restored").mkdir()
    store.query("VACUUM INTO ?", str(home / "events.db"))

    with Store(home) as restored:
        assert restored.query("PRAGMA journal_mode") == [("wal",)] and restored.count() == 1


def test_a_checkpoint_does_not_make_the_next_start_read_a_large_store(store, monkeypatch):
    add(store)
    store.query("PRAGMA wal_checkpoint")
    written = store.path.stat().st_ctime - 1
    os.utime(f"{store.path}-wal", (written, written))
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        (connection := connect(*arguments, **options)).set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    for quick_bytes, is_read in (0, False), (10**9, True):
        monkeypatch.setattr(damage, "_QUICK_BYTES", quick_bytes)
        damage.check(store.path)
        assert any("integrity_check" in each for each in statements) == is_read


def test_first_runs_that_start_at_once_all_open_the_new_store(tmp_path):
    def first_run(home):
        with Store(home) as store:
            return add(store)

    for home in (tmp_path / str(number) for number in range(5)):
        with ThreadPoolExecutor(6) as pool:
            sessions = set(pool.map(first_run, [home] * 6))
        with Store(home) as store:
            assert set(store.ids()) == sessions
