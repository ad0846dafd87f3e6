"""Recording a run again from its facts: today's harness decides freely, as long as the facts still fit."""

from collections.abc import Sequence
from typing import Any

from agenc_es.events import types as e
from agenc_es.events.facts import Exchange, Outcome
from agenc_es.events.hooks import HookRan
from agenc_es.events.settings import Ablation
from agenc_es.projections.state import State
from agenc_es.providers.encoder import Encoder
from agenc_es.replay import verdicts
from agenc_es.replay.compare_events import differing_fields, headline, instead_of
from agenc_es.replay.strict import Diverged, StrictWorld
from agenc_es.tools.tool import AllowedCall

_MUST_RECUR = (
    e.Input
    | e.ModelResponded
    | e.ModelFailed
    | e.ToolCalled
    | e.ToolFinished
    | e.CheckFinished
    | e.HookFinished
    | e.TurnEnded
)


def rerecorded(records: Sequence[e.Record], ablate: tuple[Ablation, ...] | None) -> Sequence[e.Record] | None:
    """Today's events, or None if the harness wants a reply or an outcome that is not the next one recorded."""
    again = verdicts.drive(_LenientWorld(records, ablate, wording=False, reword=True))
    return again.records if again.verdict == "identical" else None


def _must_recur(event: e.Event) -> bool:
    """Every other event is a decision that today's harness may add, drop or change."""
    return isinstance(event, _MUST_RECUR)


class _LenientWorld(StrictWorld):
    _purpose = "turn"  # of the last recorded request before the cursor

    def check(self, record: e.Record, state: State) -> None:
        today = record.event
        ahead = range(self.cursor, len(self.records))
        at = next((i for i in ahead if _must_recur(x := self.records[i].event) or type(x) is type(today)), None)
        if at is not None and _stands_for(today, self.records[at].event):
            self._advance(at + 1)
        elif _must_recur(today) and at is not None:
            raise Diverged(instead_of(self.records[at], headline(today)))
        elif at is None and _must_recur(today):  # a recording that just stops
            self._advance(len(self.records))

    def exchange(self, state: State, request: Encoder) -> Exchange | e.ModelResponded | e.Input:
        if arrived := self._next_fact():
            return arrived
        if state.turn.request and state.turn.request.purpose != self._purpose:
            raise self._not_recorded(f"waits for the reply to a {state.turn.request.purpose} request")
        return super().exchange(state, request)

    def execute(self, state: State, job: AllowedCall[Any]) -> Outcome | e.Input:
        return self._next_fact() or super().execute(state, job)

    def run_hook(self, state: State) -> HookRan | e.Input:
        return self._next_fact() or super().run_hook(state)

    def next_turn(self) -> e.Input | None:
        return self._next_fact() or super().next_turn()

    def await_approval(self) -> e.Input:
        return self._next_fact() or super().await_approval()

    def finish_turn(self, state: State) -> e.Input | None:
        return self._next_fact()

    def _next_fact(self) -> e.Input | None:
        """Pass over the decisions that today's harness did not make. Returns the next fact if it is an input."""
        while not _must_recur(self.upcoming):
            self._advance(self.cursor + 1)
        return self.next_input()

    def _advance(self, cursor: int) -> None:
        for record in self.records[self.cursor : cursor]:
            if isinstance(record.event, e.ModelRequested):
                self._purpose = record.event.purpose
        self.cursor = cursor


def _stands_for(today: e.Event, recorded: e.Event) -> bool:
    """Later replies answer what the model was shown, so each call and its outcome must be the recorded one."""
    match today, recorded:
        case e.ModelResponded() | e.ModelFailed(), e.ModelResponded() | e.ModelFailed():
            return True
        case e.ToolCalled(), e.ToolCalled():
            return not set(differing_fields(recorded, today, wording=False)) - {"call_id"}
        case e.ToolFinished(), e.ToolFinished():
            return today.outcome == recorded.outcome
        case e.HookFinished(), e.HookFinished():
            return (today.event, today.command) == (recorded.event, recorded.command)
    return type(today) is type(recorded)
