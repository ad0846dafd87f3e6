"""What any release stored opens, whole, in this one. Never record these fixtures again to make a test pass."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from agenc_es.events.types import FORMAT_VERSION
from agenc_es.projections.requests import request_body
from agenc_es.store import search, sql_tables, transcript
from agenc_es.store.store import Store
from tests.rig.agenc import BYPASS, DONE, sh
from tests.rig.files import FIXTURES


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def sample(request):
    return FIXTURES.parent / "formats" / str(request.param)


def restore(home, sample):
    home.mkdir()
    (home / "events.db").write_bytes(gzip.decompress((sample / "events.db.gz").read_bytes()))
    return closing(sqlite3.connect(home / "events.db", isolation_level=None))


def test_an_old_store_verifies_and_projects_as_it_did(agenc, sample):
    with restore(agenc.home, sample) as db:
        db.execute("UPDATE sessions SET summary = NULL")  # so that the listing comes from the events

    assert agenc("verify").out == "ok: 3 sessions verified\n"

    for then, now in zip(
        json.loads((sample / "ls.json").read_text()), json.loads(agenc("ls", "--json").out), strict=True
    ):
        assert then.items() <= now.items()
        assert agenc("show", now["id"], "--full").code == agenc("export", now["id"], "--format", "atif").code == 0
    old = transcript.read(sample / "transcript.jsonl").log
    assert agenc.log(old.session).rows == old.rows


def test_an_old_store_has_the_same_tables_as_a_new_one(tmp_path, sample):
    def structure(home):
        with Store(home) as store:
            sql_tables.drop(store.db)  # these tables are made on first use, as is the index for `-c`
            store.latest_in("/", "/")
            tables = {name: store.db[name] for name in store.db.table_names()}
            described = {name: (x.columns, x.xindexes, "WITHOUT ROWID" in x.schema) for name, x in tables.items()}
            return described, sorted(store.db.triggers)

    with restore(tmp_path / "old", sample):
        assert structure(tmp_path / "old") == structure(tmp_path / "new")


def test_the_search_index_of_release_0_1_0_is_used_extended_and_erased(tmp_path):
    home = tmp_path / "old"
    with restore(home, FIXTURES.parent / "formats" / "1") as db:
        db.executescript("""
            CREATE TABLE searched (id INTEGER PRIMARY KEY, session TEXT NOT NULL UNIQUE, seq INTEGER NOT NULL);
            CREATE VIRTUAL TABLE search USING fts5(text);
            INSERT INTO searched SELECT 7, id, seq FROM sessions LIMIT 1;
            INSERT INTO search (rowid, text) VALUES (7, 'indexed zanzibar');
        """)
        ((indexed,),) = db.execute("SELECT session FROM searched")

    with Store(home) as store:
        later = {entry.id: "indexed later" for entry in store.entries()}
        found = {x: search.excerpt(store, x, "index") for x in search.find(store, "index", later.get, print)}
        assert found == later | {indexed: "indexed zanzibar"}
        store.remove(indexed)
        assert search.find(store, "zanzibar", later.get, print) == set()
    assert b"zanzibar" not in (home / "events.db").read_bytes()


def test_an_old_transcript_gives_back_its_requests_and_files_and_can_be_carried_on(agenc, sample):
    log = transcript.read(sample / "transcript.jsonl").log
    count = sum(row.type == "model_requested" for row in log.rows)
    assert all(json.loads(request_body(log.records, n))["model"] == "scripted" for n in range(1, count + 1))
    assert agenc("replay", sample / "transcript.jsonl").code == 0
    model = agenc.serve([sh("cat link"), DONE])

    ran = agenc("fork", sample / "transcript.jsonl", "--at", count, "--into", "f", BYPASS, *agenc.flags(model), "-p")

    assert ran.code == 0 and model.requests[-1].tool_results[-1].startswith("two ✓")
