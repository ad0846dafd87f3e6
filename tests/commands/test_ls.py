"""`agenc ls`: filters, totals, and what it does in a large store."""

import time
from datetime import datetime

import pytest
from attrs import evolve

from agenc_es.events import types as e
from agenc_es.importers import sql_updates
from agenc_es.store import search
from agenc_es.store.log import Log
from agenc_es.store.store import Store
from agenc_es.util import progress
from tests.rig import logs, trials


@pytest.fixture(autouse=True)
def no_replay(agenc):
    agenc.replays = False


def session(agenc, root, when, cost, reason="completed"):
    def changed(event):
        match event:
            case e.SessionStarted():
                return evolve(event, workspace=evolve(event.workspace, root=str(root)))
            case e.ModelResponded():
                return evolve(event, cost=cost)
        return evolve(event, reason=reason) if isinstance(event, e.TurnEnded) else event

    log = Log.of(e.Record(each.seq, when, changed(each.event)) for each in logs.records())
    with Store(agenc.home) as store:
        store.add(log, str(root), imported=False)
    return log.session


def test_filters_combine_and_the_total_covers_all_that_match(agenc):
    (agenc.work / ".git").mkdir()
    (agenc.work / "src").mkdir()
    late = datetime.fromisoformat("2020-03-01T23:30-08:00").timestamp()  # already 2 March in UTC
    old = session(agenc, agenc.work, late, 1.0)
    inner = session(agenc, agenc.work / "gone/shop", time.time() - 3 * 86_400, 0.25, "refused")
    beside = session(agenc, f"{agenc.work}2", time.time(), None)

    def ids(*flags):
        return [row["id"] for row in agenc("ls", "--json", *flags, env={"TZ": "PST8"}).result]

    assert ids("--folder", ".") == [inner, old] and ids("--folder", "src") == [old]
    assert ids("--folder", "gone/shop") == ids("--folder", "shop") == ids("--status", "refused,crashed") == [inner]
    assert ids("--since", "7d") == [beside, inner] and ids("--since", "7d", "--until", "1d") == [inner]
    assert ids("--since", "2020-03-01", "--until", "2020-03-01") == [old]
    assert ids("--search", "hello", "--status", "completed", "--folder", agenc.work, "-n", 1) == [old]
    total = {"sessions": 3, "cost_usd": 1.25, "estimated_costs": 0, "unknown_costs": 1}
    assert agenc("ls", "--total", "--json", "-n", 1).result == total
    page = agenc("ls", "--total", "-n", 1)
    assert page.out.endswith("Total cost of 3 sessions: at least $1.2500 (1 unknown and not counted)\n")
    assert "2 older sessions" in page.err
    assert agenc("ls", "--total", "--since", "1h").out.endswith("Total cost of 1 session: unknown\n")
    assert "No session matches" in agenc("ls", "--status", "running").err
    for flags in ["--status", "done"], ["--since", "1d", "--until", "7d"], ["--folder", ""], ["--until", "30"]:
        assert agenc("ls", *flags).code == 2


def test_unknown_tokens_and_uncounted_rewards_are_null_and_estimates_are_marked(agenc):
    agenc.configure("[prices.scripted]\ninput = 1000\noutput = 0\n")
    silent = trials.trajectory(trials.user(), trials.reply() | {"metrics": None})
    metered = trials.trajectory(trials.user(), trials.reply() | {"metrics": {"prompt_tokens": 100}})
    unfinished = trials.trial(agenc.folder / "job", "a__1", silent, finished=False)
    trials.save(unfinished / "verifier/reward.txt", "1")
    agenc("import", unfinished, trials.trial(agenc.folder / "job", "a__2", metered))

    rows = [(row["input_tokens"], row["output_tokens"], row["reward"]) for row in agenc("ls", "--json").result]

    assert rows == [(100, 0, 1.0), (None, None, None)]
    assert agenc("ls", "--total").out.endswith("at least ~$0.1000 (1 estimated, 1 unknown and not counted)\n")
    assert "tokens unknown" in agenc("show", agenc("ls", "--json").result[1]["id"]).out


def test_a_word_that_a_session_holds_300_000_times_is_found_with_its_context(tmp_path):
    """SQLite's own excerpt would take hours."""
    id = logs.stored(tmp_path).session
    with Store(tmp_path) as store:
        text = "bypassed " * 50 + "\nThe Café test passed\n" * 300_000
        assert search.find(store, "passed", lambda _: text, print) == {id}
        for query in "passed", "cafe", "passed cafe", "test pass":
            assert "The Café test passed" in (excerpt := search.excerpt(store, id, query)) and len(excerpt) < 110


def test_continuing_reads_no_session_of_another_folder(tmp_path):
    logs.stored(tmp_path)
    with Store(tmp_path) as store:
        store.db.conn.set_trace_callback((statements := []).append)
        assert store.latest_in("/w", "/w/src")
        plan = [step for *_, step in store.query(f"EXPLAIN QUERY PLAN {statements[-1]}")]
    assert not [step for step in plan if "SCAN" in step or "TEMP" in step]


def test_long_work_reports_progress_or_stops_and_says_what_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "FIRST_SECONDS", 0)
    for _ in range(3):
        logs.stored(tmp_path)
    notes = []
    with Store(tmp_path) as store:
        search.find(store, "x", str, notes.append)
        sql_updates.catch_up(store, notes.append, seconds=-1)
    assert notes[0].startswith("Indexing for search: 0 of 3 sessions")
    assert "out of date for 3 sessions. `agenc verify`" in notes[-1]
