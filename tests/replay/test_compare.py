"""Every field of an event that the harness decides is compared, unless it is named here as given or as wording."""

import pytest
from attrs import evolve, fields

from agenc_es.events import types as e
from agenc_es.events.blob import Blob
from agenc_es.replay import other_release
from agenc_es.replay.compare_events import differing_fields

# Each event, with the fields that the world gives, and those that --ignore-wording passes over.
EVENTS = [
    (
        e.ModelRequested(prefix="", shared=0, added=Blob.of(b""), size=0, sha256=""),
        "prefix shared added",
        "size sha256",
    ),
    (e.ModelResponded(parts=()), "exchange price", ""),
    (e.ModelFailed(kind="stall", message=""), "exchange price", "message window estimate"),
    (e.RetryScheduled(cause="stall", attempt=1, delay=1), "", ""),
    (e.ToolCalled(call_id="", name="", arguments=""), "", ""),
    (e.PermissionDecided(call_id="", verdict="ask", reason=""), "paths", "reason"),
    (e.ToolFinished(call_id="", content=()), "outcome", "content"),
    (
        e.CompactionPlanned(cause="asked", estimate=1, window=1, replaces=1),
        "",
        "estimate window replaces pieces piece_bytes",
    ),
    (e.CompactionFinished(replaces=1, summary="", text=""), "", "text replaces"),
    (e.CheckStarted(command=""), "", ""),
    (e.CheckFinished(passed=True, text=""), "outcome", "text"),
    (e.HookStarted(event="Stop"), "", ""),
    (e.HookFinished(event="Stop", command=""), "outcome", "text"),
    (e.ReminderAdded(kind="budget", text=""), "", "text"),
    (e.WarningIssued(kind="no_sandbox", text=""), "", "text"),
    (e.TurnEnded(reason="completed", exit_code=0, message=""), "", "message"),
]
each_event = pytest.mark.parametrize(("event", "given", "wording"), EVENTS, ids=[type(x[0]).__name__ for x in EVENTS])


def caught(event, differences):
    names = [field.name for field in fields(type(event))]
    return {name for name in names if name in differences(evolve(event, **{name: "other"}))}, set(names)


@each_event
def test_each_field_is_compared(event, given, wording):
    found, names = caught(event, lambda recorded: differing_fields(recorded, event, wording=True))
    assert names - found == {*given.split()}

    found, names = caught(event, lambda recorded: differing_fields(recorded, event, wording=False))
    assert names - found == {*given.split(), *wording.split()}


@each_event
def test_of_another_release_only_the_words_themselves_are_not_compared(event, given, wording):
    def differences(recorded):
        today = other_release.in_recorded_words(recorded, event)
        return differing_fields(recorded, today, wording=True, same_release=False)

    found, names = caught(event, differences)

    assert names - found == {*given.split()} | names & {"message", "reason", "content", "text"} & {*wording.split()}


def test_no_kind_of_event_is_left_out():
    decided = set(e.Event.__args__) - {*e.Input.__args__, *e.Imported.__args__, *e.Recorded.__args__}

    assert {type(event) for event, *_ in EVENTS} == decided
