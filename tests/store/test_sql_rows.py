"""The rows of generated runs: with retries, compactions, signals, crashes, forks and rewinds."""

import json
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from agenc_es.events import types as e
from agenc_es.events.parts import Price
from agenc_es.importers import sql_updates
from agenc_es.projections import own_rows, sql_rows
from agenc_es.projections.fold import fold_all
from agenc_es.projections.own_run import run_of
from agenc_es.projections.run import Call
from agenc_es.projections.summary import summarise
from agenc_es.replay.fork import inherited
from agenc_es.store.log import Log
from agenc_es.store.store import Store
from tests.harness.test_state_machine import WINDOW, replies
from tests.rig import logs
from tests.rig.examples import examples
from tests.rig.model import Reply
from tests.rig.simulation import Simulation, is_summary
from tests.rig.sql_tables import assert_agrees, everything, query

turns = st.fixed_dictionaries(
    {
        "replies": st.lists(replies, max_size=6),
        "fork_at": st.none() | st.integers(0, 20),
        "crash_after": st.none() | st.integers(3, 40),
        "signal_after": st.none() | st.integers(1, 40),
    }
)


def fork(sim, at):
    """The simulation goes on in a new session, cut before a request as a fork is, or before a turn as a rewind is."""
    records = sim.records
    cuts = [index for index, each in enumerate(records) if isinstance(each.event, e.ModelRequested | e.TurnStarted)]
    forked = e.SessionForked(parent=sim.session, at=1, workspace=records[0].event.workspace)
    log = Log.of(inherited(records, cuts[at % len(cuts)], forked))
    sim.store.add(log, "/app", imported=False)
    own_rows.update(sim.store, log.session)
    sim.session = log.session


@examples(80)
@given(st.lists(turns, min_size=1, max_size=4), st.booleans())
def test_rows_written_turn_by_turn_agree_with_the_listing_the_steps_and_a_rebuild(plan, priced):
    def script(request):
        return Reply("Summary.") if is_summary(request) else queue.pop(0) if queue else Reply("Done.")

    with tempfile.TemporaryDirectory() as folder, Store(home := Path(folder)) as store:
        sim = Simulation(store, script, window=WINDOW, context_window=WINDOW)
        sim.price = lambda usage: Price(input=3, cached=1, cache_write=4, output=15) if priced else None
        for turn in plan:
            queue = list(turn["replies"])
            if turn["fork_at"] is not None and sim.records:
                fork(sim, turn["fork_at"])
            sim.turn("Go.", crash_after=turn["crash_after"], signal_after=turn["signal_after"])
            own_rows.update(store, sim.session)

        for entry in store.entries():
            records = store.load(entry.id).records
            assert_agrees(home, {"id": entry.id, **summarise(fold_all(records))})
            steps = run_of(entry.id, records).steps
            requests = {(each.request, step.number) for step in steps if not step.inherited for each in step.attempts}
            assert set(query(home, "SELECT request, step FROM model_calls WHERE session = ?", entry.id)) <= requests
            calls = {
                (x.seq, step.number, x.status) for step in steps if not step.inherited for x in step.calls if x.seq
            }
            assert (
                set(query(home, "SELECT seq, step, status FROM tool_calls WHERE session = ? AND seq", entry.id))
                == calls
            )
        written = everything(home)
        sql_updates.rebuild(store, print)
        assert everything(home) == written


def test_the_end_of_a_turn_reads_only_that_turns_events(store, monkeypatch):
    sim, read, decode = Simulation(store, lambda request: Reply("Done.")), [], own_rows.from_row
    monkeypatch.setattr(own_rows, "from_row", lambda row, load: read.append(row.seq) or decode(row, load))

    for _ in range(3):
        sim.turn("Go.")
        own_rows.update(store, sim.session)

    assert read == [record.seq for record in sim.records]
    assert query(store.home, "SELECT turn, first_step, last_step FROM turns") == [(1, 2, 3), (2, 4, 5), (3, 6, 7)]


def test_a_log_that_stops_at_a_capture_has_the_same_rows_by_either_route(store):
    store.add(log := Log.of(logs.records()[:4]), "/w", imported=False)

    own_rows.update(store, log.session)

    assert query(store.home, "SELECT status, model_calls FROM turns") == [("unfinished", 0)]
    assert sql_updates.differing(store, log) == []


def test_a_command_is_whole_and_arguments_are_whole_valid_json():
    def stored(arguments):
        row = sql_rows.call_row(Call(id="a", name="Bash", arguments=arguments, command=long), None)
        assert row["command"] == long
        return json.loads(row["arguments"], parse_constant=int)

    long = "true; " * 2_000 + "pytest"
    assert stored('{"a": [1, {"b": "é\n"}]}') == {"a": [1, {"b": "é\n"}]}
    assert stored("") == {}
    assert stored('{"cmd": "ec') == '{"cmd": "ec'
    assert stored('{"n": NaN, "m": 1e999}') == {"n": "NaN", "m": "1e999"}
    assert stored(json.dumps({"command": long})) == {"command": long}
    assert stored("[" * 5_000) == "[" * 5_000
