"""`agenc prune`."""

import gzip
import json
import os
import random
import shutil
import subprocess
import threading
import time

import pytest

from agenc_es.commands import _pruning
from agenc_es.commands import prune as command
from agenc_es.config.keys import Keys
from agenc_es.events.blob import Blob
from agenc_es.harness.session import Session
from agenc_es.replay import fork
from agenc_es.store import database, disk_use, lock, removal
from agenc_es.store.history import HistoryFile
from agenc_es.store.log import Log
from agenc_es.store.store import Store
from agenc_es.system.sandbox.caches import short_name
from agenc_es.util import remove_tree
from agenc_es.util.errors import AgencError
from tests.rig import logs
from tests.rig.agenc import DONE, sh, wait_until
from tests.rig.conversation import Conversation
from tests.rig.files import FIXTURES, tree, write
from tests.rig.rewinding import back, go, undo

LONG_AGO = time.time() - 90 * 86_400
MONTH_AGO = time.time() - 30 * 86_400


def age(home, *sessions):
    with Store(home) as store:
        for session in sessions:
            store.query("UPDATE sessions SET touched = ? WHERE id = ?", LONG_AGO, session)


def add(home, *, old=True, root="/w", **parts):
    log = Log.of(logs.records(**parts))
    with Store(home) as store:
        store.add(log, root, imported=False)
    age(home, *[log.session] * old)
    return log.session


def prune(agenc, *flags, **options):
    ran = agenc("prune", "--older-than", "30d", "--json", *flags, **options)
    assert ran.code == 0, ran.err
    return ran.result


def ids(rows):
    return {row["id"] for row in rows}


def disk(folder):
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) * 1024


def noise(seed, size=200_000):
    return random.Random(seed).randbytes(size)


@pytest.fixture
def made_up(agenc):
    """Its logs are written by hand, so they do not replay."""
    agenc.replays = False
    return agenc


def test_it_lists_and_then_frees_that_much_of_a_released_store_and_leaves_no_trace(made_up):
    agenc, home = made_up, made_up.home
    home.mkdir()
    (home / "events.db").write_bytes(gzip.decompress((FIXTURES.parent / "formats/1/events.db.gz").read_bytes()))
    released = ids(json.loads(agenc("ls", "--json").out))
    age(home, *released)
    old = [add(home, task=f"zebrafish {n}", body=noise(n), file=noise("shared")) for n in range(14)]
    kept = add(home, old=False, root="/kept", file=noise("shared"))
    caches = [home / "caches" / short_name(root) for root in ("/w", "/kept")]
    for folder in (*caches, home / "sessions" / old[0], home / "sessions" / kept):
        write(folder, {"tmp/big": "x" * 300_000})
    HistoryFile(home).add(old[0], "zebrafish typed")
    HistoryFile(home).add(kept, "stays")
    assert old[0] in agenc("ls", "--search", "zebrafish").out and agenc("verify", "--rebuild").code == 0
    before, files = disk(home), tree(home)

    listed, text = prune(agenc), agenc("prune", "--older-than", "30d")

    assert tree(home) == files and ids(listed["sessions"]) == {*old, *released} and not listed["removed"]
    assert "Would remove 17 sessions" in text.out and "7 smaller sessions" in text.out and "--yes" in text.err

    done = prune(agenc, "--yes")

    assert before - disk(home) == pytest.approx(listed["bytes"]["total"], rel=0.05)
    assert before - disk(home) == pytest.approx(done["bytes"]["total"], rel=0.02)
    assert (
        agenc("verify").out == "ok: 1 session verified\n" and agenc.log(kept).records[3].event.files[0].content.read()
    )
    assert [each.exists() for each in caches] == [False, True] and HistoryFile(home).latest(9) == ["stays"]
    remains = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"zebrafish" not in remains and old[0].encode() not in remains and not list(home.glob(f"*/{old[0]}*"))
    assert "nothing to remove" in agenc("prune", "--older-than", "30d").out


def test_a_small_store_shrinks_beside_a_live_run(made_up):
    add(made_up.home, body=noise(1))
    model = made_up.serve([sh(f"seq {n} 3000") for n in range(12)] + [DONE])
    live = made_up.start("-p", "--dangerously-bypass-approvals-and-sandbox", *made_up.flags(model), "Count.")

    with Store(made_up.home) as store:
        while live.poll() is None:
            assert disk_use.shrink(store, print) in (None, "busy")
            time.sleep(0.05)

    assert live.returncode == 0 and made_up("verify").out == "ok: 2 sessions verified\n"


@pytest.mark.parametrize("reason", ["in_use", "no_room", "small_gain"])
def test_space_that_stays_in_the_file_is_not_announced_as_freed(made_up, monkeypatch, reason):
    home = made_up.home
    kept = add(home, old=False, body=noise(0, 8_000_000 if reason == "small_gain" else 1000))
    add(home, body=noise(1, 300_000))
    monkeypatch.setattr(disk_use, "SMALL_BYTES", 0)
    size = (home / "events.db").stat().st_size

    with Store(home) as store:
        with store.locked(kept), monkeypatch.context() as patch:
            patch.setattr(disk_use, "ROOM_FACTOR", 10**12 if reason == "no_room" else 3)
            reports = [each(store, _pruning.plan(store, MONTH_AGO)) for each in (command._forecast, command._carry_out)]

        for report in reports:
            assert report["bytes"]["database"] < 50_000 and report["not_shrunk"]["reason"] == reason
            assert report["not_shrunk"]["reusable_bytes"] == pytest.approx(300_000, rel=0.1)
            assert "Later runs will reuse" in "".join(command._lines(report | {"removed": False}))
        assert store.count() == 1 and store.path.stat().st_size >= size
        later = command._carry_out(store, _pruning.plan(store, MONTH_AGO))
        assert (later["bytes"]["database"] > 270_000) == (reason != "small_gain")


def test_a_writer_waits_for_as_long_as_the_store_is_being_rewritten(store, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0)
    with Store(store.home) as other:
        other.query("PRAGMA busy_timeout = 0")
        store.query("BEGIN IMMEDIATE")
        with pytest.raises(AgencError, match="locked"):
            other.touch("any")

        held = lock.acquire(store.home / lock.VACUUM)
        threading.Timer(0.05, store.query, ["COMMIT"]).start()
        other.touch("any")
        os.close(held)


def test_emptying_the_wal_waits_for_another_checkpoint(store):
    def checkpoint():
        checkpointer.query("PRAGMA busy_timeout = 60000")
        while checkpointer.query("PRAGMA wal_checkpoint(FULL)")[0][0]:
            pass

    with Store(store.home) as writer, Store(store.home) as checkpointer:
        writer.query("BEGIN IMMEDIATE")  # the other checkpoint takes its lock, and then waits for this
        (other := threading.Thread(target=checkpoint)).start()
        wait_until(lambda: store.query("PRAGMA wal_checkpoint")[0] == (1, -1, -1))
        threading.Timer(0.05, writer.query, ["COMMIT"]).start()

        emptied = disk_use.empty_wal(store)
        other.join()
    assert emptied


def test_open_sessions_services_and_the_parents_of_recent_forks_are_spared(agenc):
    def run(*replies, flags=()):
        return agenc.run([*replies, DONE], *flags).result["sessionId"]

    def fork_of(parent, name):
        return agenc("fork", parent, "--at", 2, "--into", agenc.folder / name).out.strip()

    write(agenc.work, {"a": "1"})
    first, opened, serving = run(sh("echo 2 > a")), run(), run(sh("sleep 600", detach=True))
    second, closed = fork_of(first, "second"), fork_of(first, "closed")
    run(flags=("-r", second))
    third = fork_of(second, "third")
    age(agenc.home, first, second, closed, opened, serving)

    with Store(agenc.home) as store, store.locked(opened):
        text, done = agenc("prune", "--older-than", "30d").out, prune(agenc, "--yes")

    assert {row["id"]: (row["reason"], row["needed_by"]) for row in done["spared"]} == {
        opened: ("in_use", None),
        serving: ("service", None),
        second: ("fork", third),
        first: ("fork", second),
    }
    assert f"`agenc stop {serving}`" in text and f"Spared {first}: {second}, which stays" in text
    assert ids(done["sessions"]) == {closed} and tree(agenc.folder / "closed") == tree(agenc.work)
    assert run(flags=("-r", third)) == third and agenc("replay", agenc.export(name=third)).code == 0


def test_a_rewind_can_still_be_undone_and_so_can_the_undo(agenc):
    write(agenc.work, {"a": "1"})
    with Conversation(agenc, [sh("echo 2 > a"), DONE], permission_mode="bypassPermissions") as conversation:
        conversation.say("Change it.")
        parent = conversation.session.id
        go(conversation, back(conversation, 0))
        child = conversation.session.id
        age(agenc.home, parent, child)
        assert {row["reason"] for row in prune(agenc, "--yes")["spared"]} == {"in_use", "fork"}

        go(conversation, undo(conversation))
        assert (agenc.work / "a").read_text() == "2\n"
        age(agenc.home, child)
        assert prune(agenc, "--yes")["spared"] == [{"id": child, "reason": "undo", "needed_by": parent}]
        go(conversation, undo(conversation))
        assert (agenc.work / "a").read_text() == "1"


def test_what_is_used_between_the_listing_and_the_removal_stays(agenc):
    write(agenc.work, {"a": "1"})
    resumed, forked, opened = (agenc.run([DONE]).result["sessionId"] for _ in range(3))
    gone = add(agenc.home, file=noise(1), root="/other")
    cache = agenc.home / "caches" / short_name("/other")
    write(cache, {"new/wheel": "x"})
    age(agenc.home, resumed, forked, opened)
    with Store(agenc.home) as store:
        planned = _pruning.plan(store, MONTH_AGO)
        assert len(planned.sessions) == 4 and list(planned.caches) == [cache]
        assert agenc.run([DONE], "-r", resumed).code == 0
        child = agenc("fork", forked, "--at", 1, "--into", agenc.folder / "fork").out.strip()

        with store.locked(opened), store.locked(starting := "0" * 16):
            [reused] = store.keep(starting, [Blob.of(noise(1))])
            (pruner := _pruning.Pruner(store, planned)).run(print)

        assert pruner.removed == {gone} and reused.read() == noise(1) and cache.exists()
    assert pruner.spared == {resumed: ("used_since", None), forked: ("fork", child), opened: ("in_use", None)}


@pytest.mark.parametrize("step", ["remove_tree.remove", "removal.remove_folder", "removal.remove_unused"])
def test_a_removal_that_is_cut_short_leaves_a_sound_store_and_the_next_one_finishes(made_up, monkeypatch, step):
    home = made_up.home
    kept, old = add(home, old=False), [add(home, body=noise(n)) for n in range(3)]
    for session in old:
        write(home / "sessions" / session, {"lock": "", "output/1.log": "x"})
    write(home, {f"session-locks/{'c' * 16}": ""})
    module, name = step.split(".")
    monkeypatch.setattr(removal, "_BATCH_ITEMS", 2)
    with Store(home) as store, monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr({"remove_tree": remove_tree, "removal": removal}[module], name, lambda _: exit(9))
        _pruning.Pruner(store, _pruning.plan(store, MONTH_AGO)).run(print)
    assert made_up("verify").code == 0

    assert prune(made_up, "--yes")["bytes"]["database"] > 550_000
    assert ids(json.loads(made_up("ls", "--json").out)) == {kept} and not list(home.glob("sessions/*/output"))
    assert not list(home.glob("session-locks/*"))


def test_only_what_is_in_a_sessions_own_folder_is_removed(made_up):
    home, outside = made_up.home, made_up.folder / "outside"
    write(outside, {"sub/precious": "x" * 100_000})
    (outside / "sub").chmod(0o555)
    usual, linked, holding = (add(home) for _ in range(3))
    folders = {name: home / "sessions" / name for name in (usual, linked, holding, "a" * 16, "b" * 16, "notes")}
    for name in folders.keys() - {linked}:
        write(folders[name], {"tmp/work/file": "x"})
    add(home, old=False, root=str(folders[holding] / "tmp/work"))
    (folders[usual] / "tmp/link").symlink_to(outside)
    os.link(outside / "sub/precious", folders[usual] / "tmp/hard")
    (folders[usual] / "tmp/work").chmod(0)
    folders[linked].symlink_to(outside)
    for name in ("a" * 16, "notes"):
        os.utime(folders[name], (LONG_AGO, LONG_AGO))

    done = prune(made_up, "--yes")

    assert {path.name for path in (home / "sessions").iterdir()} == {holding, "b" * 16, "notes"}
    assert (outside / "sub/precious").exists() and (outside / "sub").stat().st_mode & 0o777 == 0o555
    assert done["bytes"]["folders"] < 100_000 and done["spared"][0]["reason"] == "workspace"


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap, to mount a folder")
def test_nothing_is_removed_through_a_mount(made_up):
    session, outside = add(made_up.home), made_up.folder / "outside"
    write(outside, {"precious": "x"})
    (point := made_up.home / "sessions" / session / "a mount").mkdir(parents=True)
    prefix = "bwrap", "--unshare-user", "--dev-bind", "/", "/", "--bind", outside, point

    assert prune(made_up, "--yes", prefix=prefix)["spared"][0]["reason"] == "mount"
    assert "Remove that folder yourself" in made_up("rm", session, prefix=prefix).err
    assert (outside / "precious").exists()


def test_an_import_is_as_old_as_its_import_and_a_doubtful_age_is_refused(agenc):
    assert "nothing to remove" in agenc("prune", "--older-than", "1d", "--yes").out and not agenc.home.exists()
    assert agenc("import", FIXTURES / "detach-fixed.jsonl").code == 0

    for given in ("0", "30", "-1d", "", "9999-01-01"):
        ran = agenc("prune", f"--older-than={given}", "--yes")
        assert ran.code == 2 and "--older-than" in ran.err
    assert agenc("prune", "--yes").code == 2
    assert "keeps 1 session" in agenc("prune", "--older-than", "1h", "--yes").out
    assert "Removed 1 session" in agenc("prune", "--older-than", "0s", "--yes").out
    assert agenc("import", FIXTURES / "detach-fixed.jsonl").code == agenc("verify").code == 0


def test_a_fork_or_a_resume_that_loses_the_race_says_so_and_stores_nothing(agenc):
    session = agenc.run([sh("true"), DONE]).result["sessionId"]
    with Store(agenc.home) as store:
        planned = fork.plan(store.load(session), 2, agenc.folder / "fork", "Linux", foreign=False)
        store.remove(session)

        with pytest.raises(AgencError, match="has just been removed"):
            planned.create(store)
        with pytest.raises(AgencError, match="has just been removed"):
            Session(store, session, None, Keys({}))
        assert not store.count()
