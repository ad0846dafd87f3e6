"""Driving today's harness through a recording, to a verdict."""

from collections.abc import Callable, Sequence
from typing import Literal

from attrs import evolve, frozen

from agenc_es import __version__
from agenc_es.events import types as e
from agenc_es.events.facts import Exchange
from agenc_es.events.settings import Ablation
from agenc_es.harness.driver import Driver
from agenc_es.projections.fallbacks import Fallbacks
from agenc_es.projections.requests import no_such_request
from agenc_es.projections.state import State
from agenc_es.providers.encoder import Encoder
from agenc_es.replay import compare_events
from agenc_es.replay.compare_events import Difference, instead_of
from agenc_es.replay.faults import Fault
from agenc_es.replay.recovery import RecoveryWorld
from agenc_es.replay.strict import Diverged, EndOfRecording, StrictWorld
from agenc_es.store.log import Log
from agenc_es.util.errors import AgencError

Verdict = Literal["identical", "recovered", "diverged"]
_VERSIONED = (e.SessionStarted, e.RunResumed)
_ABOUT_ERRORS = (e.ModelFailed, e.RetryScheduled, e.CompactionPlanned, e.CompactionFinished)


@frozen
class Replayed:
    """`records` are today's events. `note` says how a recovery went, or why it did not."""

    verdict: Verdict
    records: Sequence[e.Record]
    difference: Difference | None = None
    note: str = ""


class _MemoryJournal:
    """The journal of a replay."""

    def __init__(self, check: Callable[[e.Record, State], None]) -> None:
        self.records: list[e.Record] = []
        self.check = check

    def add(self, record: e.Record, state: State) -> None:
        self.records.append(record)
        self.check(record, state)

    def commit(self) -> None:
        """A replay stores nothing."""


class _FaultReached(Exception):
    pass


class _UntilFault(StrictWorld):
    at = 0

    def exchange(self, state: State, request: Encoder) -> Exchange | e.ModelResponded | e.Input:
        if state.requests == self.at:
            raise _FaultReached
        return super().exchange(state, request)


def replay(
    log: Log, *, ablate: tuple[Ablation, ...] | None = (), ignore_wording: bool = False, fault: Fault | None = None
) -> Replayed:
    """With `ablate` None, the recording's own ablations are used."""
    if not fault:
        return drive(StrictWorld(log.records, ablate, wording=not ignore_wording))
    world = _UntilFault(log.records, ablate, wording=not ignore_wording)
    world.at = fault.at
    if (result := drive(world, fault)).verdict == "identical":
        raise no_such_request(fault.at, sum(row.type in ("model_responded", "model_failed") for row in log.rows))
    return result


def drive(world: StrictWorld, fault: Fault | None = None) -> Replayed:
    journal = _MemoryJournal(world.check)
    driver = Driver(journal, State())
    try:
        driver.run(world)
    except EndOfRecording:
        pass
    except _FaultReached:
        assert fault
        difference = instead_of(world.records[world.cursor], f"an injected fault ({fault.kind})")
        return _recover(driver, journal, RecoveryWorld(world, world.cursor, journal.records, fault), difference)
    except Diverged as divergence:
        if fault or not _may_recover(world, divergence, driver.state):
            return Replayed("diverged", journal.records, divergence.difference)
        used_a_reply = isinstance(divergence.today, e.ModelResponded | e.ModelFailed)
        recovery = RecoveryWorld(world, world.cursor + used_a_reply, journal.records, None)
        return _recover(driver, journal, recovery, divergence.difference)
    except AgencError:
        raise
    except Exception as error:  # today's harness is what is under test, so its crash is a result
        difference = Difference(world.cursor + 1, compare_events.headline(world.upcoming), f"crashed: {error!r}")
        return Replayed("diverged", journal.records, difference)
    return Replayed("identical", journal.records)


def _may_recover(world: StrictWorld, divergence: Diverged, state: State) -> bool:
    ending = last_ending(world.records)
    about_errors = isinstance(divergence.today, _ABOUT_ERRORS) or isinstance(world.upcoming, _ABOUT_ERRORS)
    about_errors |= isinstance(divergence.today, e.WarningIssued) and state.turn.fallbacks != Fallbacks()
    # A cheaper path proves nothing about a budget, and a check is not the harness's to pass.
    failed = ending and ending.exit_code in (1, 4) and ending.reason not in ("task_budget", "check_failed")
    return bool(failed and divergence.today and (about_errors or state.turn.compaction))


def last_ending(records: Sequence[e.Record]) -> e.TurnEnded | None:
    last = next((x.event for x in reversed(records) if isinstance(x.event, e.TurnEnded | e.TurnStarted)), None)
    return last if isinstance(last, e.TurnEnded) else None


def _recover(driver: Driver, journal: _MemoryJournal, world: RecoveryWorld, first: Difference) -> Replayed:
    result = _drive_recovery(driver, journal, world, first)
    if world.asked_again or (world.refusal and result.verdict == "recovered"):
        then = result.note if result.verdict == "diverged" else "It goes on as if there had been none."
        note = "The provider's refusal is permanent" + ", so it was given again" * bool(world.asked_again)
        return Replayed("diverged", result.records, first, f"{note}. {then}")
    return result


def _drive_recovery(driver: Driver, journal: _MemoryJournal, world: RecoveryWorld, first: Difference) -> Replayed:
    journal.check = world.check
    try:
        driver.run(world)
    except EndOfRecording:
        note = "It then gets past the failure, and asks for the next reply."
        return Replayed("recovered", journal.records, first, note)
    except Diverged as divergence:
        later = divergence.difference
        note = f"It diverges again at event {later.at}. Recorded: {later.recorded}. Today: {later.today}."
        return Replayed("diverged", journal.records, first, note)
    ending = last_ending(journal.records)
    assert ending
    if not world.facts and ending.exit_code not in (1, 4):
        return Replayed("recovered", journal.records, first, "It then gets past the failure, and ends the turn.")
    return Replayed("diverged", journal.records, first, f"It then ends with {ending.reason}: {ending.message}")


def as_new_session(original: Log, records: Sequence[e.Record]) -> Log:
    """A new session with these events, which names the one it was made from."""
    first, *rest = records
    assert isinstance(first.event, e.SessionStarted)
    return Log.of([evolve(first, event=evolve(first.event, original=original.session)), *rest])


def reworded(log: Log) -> Log | None:
    """The same run in today's words, as a recording of this release. None if more than its words would change."""
    again = drive(StrictWorld(log.records, None, wording=False, reword=True))
    return as_new_session(log, of_this_release(again.records)) if again.verdict == "identical" else None


def of_this_release(records: Sequence[e.Record]) -> list[e.Record]:
    return [
        evolve(each, event=evolve(each.event, version=__version__)) if isinstance(each.event, _VERSIONED) else each
        for each in records
    ]


def is_of_this_release(log: Log) -> bool:
    return all(each.event.version == __version__ for each in log.records if isinstance(each.event, _VERSIONED))
