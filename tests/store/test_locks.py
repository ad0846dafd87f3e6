"""A session has one writer, whatever is deleted beside the store, and no wait for the store outlasts Ctrl-C."""

import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agenc_es.events.types import ToolFinished
from agenc_es.store import lock
from agenc_es.store.store import Store
from agenc_es.store.writer import Writer
from agenc_es.util.errors import AgencError, StoreError
from tests.rig import logs
from tests.rig.agenc import BYPASS, DONE, sh, wait_until
from tests.system.test_sandbox_guards import sandboxed  # noqa: F401


def finishes_without_its_folder(agenc, *flags):
    wait = sh("touch began; until [ -e go ]; do sleep 0.02; done")
    model = agenc.serve([wait, sh("echo later > /tmp/agenc-$$ && cat /tmp/agenc-$$ && rm /tmp/agenc-$$"), DONE])
    first = agenc.start("-p", *flags, *agenc.flags(model), "--completion-gate", "never", "Wait.")
    wait_until((agenc.work / "began").exists)

    shutil.rmtree(agenc.home / "sessions")

    for ran in agenc.run([DONE], "-c"), agenc("rm", "last"):
        assert ran.code == 1 and "in use by another agenc" in ran.err
    assert agenc("ls", "--json").result[0]["status"] == "running"
    (agenc.work / "go").touch()
    assert first.wait(30) == 0, first.stderr.read()
    assert [each.status for each in agenc.events(ToolFinished)] == ["ok", "ok"], model.requests[-1].tool_results
    assert not os.listdir(agenc.home / lock.FOLDER)


def test_a_run_keeps_its_session_and_finishes_when_the_sessions_folder_is_deleted(agenc):
    finishes_without_its_folder(agenc, BYPASS)


def test_a_sandboxed_run_finishes_when_the_sessions_folder_is_deleted(sandboxed):  # noqa: F811
    finishes_without_its_folder(sandboxed)


def test_release_0_1_0_and_this_one_see_each_others_locks(tmp_path):
    session = logs.stored(tmp_path).session
    with Store(tmp_path) as store:
        with store.locked(session):
            assert lock.acquire(store.folder(session) / "lock", timeout=0) is None
        theirs = lock.acquire(store.folder(session) / "lock")

        with pytest.raises(AgencError, match="in use"):
            store.locked(session)
        assert store.is_live(session)
        os.close(theirs)
        assert not store.is_live(session)


def test_a_writer_whose_session_was_taken_all_the_same_says_so_and_adds_nothing(tmp_path):
    first, second, *_ = logs.records()
    with Store(tmp_path) as store, Writer(store, session := "a" * 16, "/w") as ours:
        ours.add(first)
        ours.commit()
        shutil.rmtree(tmp_path / "sessions")
        shutil.rmtree(tmp_path / lock.FOLDER)
        with Writer(store, session, "") as theirs:
            theirs.add(second)
            theirs.commit()

        ours.add(second)
        with pytest.raises(StoreError, match=f"Another agenc wrote .* `agenc -r {session}`"):
            ours.commit()
        store.remove(session)
        with pytest.raises(StoreError, match="was removed"):
            ours.commit()
        assert store.count() == 0


def test_threads_hold_a_lock_by_turns_though_each_removes_its_file(tmp_path):
    def hold(_):
        descriptor = lock.acquire(tmp_path / "lock", timeout=30)
        (tmp_path / "inside").mkdir()  # fails if another thread is here
        (tmp_path / "inside").rmdir()
        lock.release(tmp_path / "lock", descriptor)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(hold, range(400)))
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    "sql",
    ["WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT max(x) FROM n", "DELETE FROM notes"],
    ids=["an endless query", "a wait for another writer"],
)
def test_ctrl_c_ends(tmp_path, sql):
    interrupt = threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGUSR1])
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with Store(tmp_path) as store, Store(tmp_path) as other, other.atomic():
        with pytest.raises(KeyboardInterrupt):
            interrupt.start()
            store.query(sql)
        assert store.query("PRAGMA busy_timeout") <= [(1000,)]  # no signal ends this part of a wait
    signal.signal(signal.SIGUSR1, previous)
