"""The world after today's harness has diverged: it gives the recorded replies and outcomes on demand."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from attrs import evolve

from agenc_es.events import types as e
from agenc_es.events.facts import Exchange, Outcome, ResolvedPath
from agenc_es.events.hooks import HookRan
from agenc_es.events.parts import Price, Text, Usage
from agenc_es.harness.world import World
from agenc_es.projections.state import State
from agenc_es.providers import reading
from agenc_es.providers.encoder import Encoder
from agenc_es.replay import compare_events, faults, other_release, recorded_provider
from agenc_es.replay.compare_events import instead_of
from agenc_es.replay.faults import Fault
from agenc_es.replay.recorded_provider import PermanentRefusal, refusal_in
from agenc_es.replay.strict import Diverged, EndOfRecording, StrictWorld, for_today, resolved_as
from agenc_es.tools.tool import AllowedCall

STAND_IN = "[Stand-in summary: the recording has no reply to this request, so replay wrote this one.]"
MAX_REFUSALS = 1000
_OPENINGS = (e.TurnStarted, e.RunResumed, e.SessionForked)


class RecoveryWorld(World):
    """Raises `EndOfRecording` when the harness asks for a reply and the recording has no more.

    `today` are the events so far. `refusal` is a permanent one that the turn has met, and `asked_again` counts the
    times that one had to be repeated.
    """

    def __init__(self, strict: StrictWorld, cursor: int, today: Sequence[e.Record], fault: Fault | None) -> None:
        records = strict.records
        seen = list(recorded_provider.attempts(records))
        # Summaries and refusals for size answer the requests of the old plan, not today's.
        skipped = {each.seq for each in seen if each.refused_for_size or each.request.purpose == "summary"}
        skipped -= {each.seq for each in seen if (refusal := refusal_in(each, "")) and refusal.of is None}
        self._attempts, rest = {each.seq: each for each in seen}, records[cursor:]
        self.refusal, self.asked_again = self._permanent_refusal(records[:cursor], today), 0
        self.facts = deque(each for each in rest if _is_fact(each.event) and each.seq not in skipped)
        self._decisions = deque(each for each in rest if isinstance(each.event, e.ToolCalled | e.PermissionDecided))
        self._hooks = [(each, each.event) for each in rest if isinstance(each.event, e.HookFinished)]
        self._provider, self._ablate = recorded_provider.RecordedProvider(seen), strict.ablate
        self._faults = [fault] * fault.times if fault else []
        self._resized = any(each.seq in skipped for each in rest)
        self._now, self._last = records[max(0, cursor - 1)].time, records[-1]
        self._price: Price | None = None
        self._same_release = strict.same_release
        self._taken: e.Event | None = None  # the recorded event that today's next one stands for

    def _permanent_refusal(self, past: Sequence[e.Record], today: Sequence[e.Record]) -> PermanentRefusal | None:
        last = next((x for x in reversed(past) if x.seq in self._attempts or isinstance(x.event, _OPENINGS)), None)
        if not (last and (attempt := self._attempts.get(last.seq))):
            return None
        sent = [x.event.sha256 for x in today[: last.seq] if isinstance(x.event, e.ModelRequested)]
        return refusal_in(attempt, sent[-1])

    def check(self, record: e.Record, state: State) -> None:
        """Today's harness must make the recorded tool calls, and allow the same ones."""
        if isinstance(today := record.event, e.ToolCalled | e.PermissionDecided):
            recorded = self._decisions[0] if self._decisions else self._last
            if isinstance(today, e.PermissionDecided) and not isinstance(recorded.event, e.PermissionDecided):
                return  # the recorded run was stopped before it decided
            if set(compare_events.differing_fields(recorded.event, today, wording=False)) - {"call_id"}:
                raise Diverged(instead_of(recorded, compare_events.headline(today)))
            self._decisions.popleft()

    def with_recorded_wording(self, state: State, event: e.Event) -> e.Event:
        taken, self._taken = self._taken, None
        if self._same_release or not (taken and isinstance(event, e.TurnStarted | e.ToolFinished)):
            return event
        return other_release.in_recorded_words(taken, event)

    def now(self) -> float:
        return self._now

    def next_input(self) -> e.Input | None:
        return None

    def next_turn(self) -> e.Input | None:
        return self._input()

    def sleep(self, until: float) -> e.Input | None:
        self._now = max(self._now, round(until, 3))
        return None

    def exchange(self, state: State, request: Encoder) -> Exchange | e.ModelResponded | e.Input:
        asked, settings = state.turn.request, state.turn.settings
        assert asked
        if self.refusal and self.refusal.of in (None, asked.sha256):
            self.asked_again += 1
            if self.asked_again > MAX_REFUSALS:
                raise Diverged(instead_of(self._last, "asks without end"))
            return self.refusal.exchange
        self.refusal = None
        if self._faults:
            recorded = next((x.event.exchange for x in self.facts if isinstance(x.event, e.ModelResponded)), None)
            injected = faults.exchange_for(fault := self._faults.pop(), settings.provider, recorded)
            self.refusal = PermanentRefusal(injected) if fault.kind in faults.PERMANENT else None
            return injected
        if state.turn.stop and not (self.facts and isinstance(self.facts[0].event, e.ModelResponded)):
            return Exchange(status=0, ended="cancelled")
        if refusal := self._provider.refusal(asked.size, settings):
            self._resized = True
            return refusal
        tokens = self._provider.tokens(asked.size)
        if asked.purpose == "summary":
            self._resized = True
            return e.ModelResponded(parts=(Text(STAND_IN),), usage=Usage(input=tokens))
        if arrived := self._input():
            return arrived
        if not self.facts:
            raise EndOfRecording
        if attempt := self._attempts.get(self.facts[0].seq):
            self.refusal = refusal_in(attempt, asked.sha256)
        recorded_reply = self._take("waits for the model's reply", e.ModelResponded, e.ModelFailed)
        assert isinstance(recorded_reply, e.ModelResponded | e.ModelFailed) and recorded_reply.exchange
        self._price, exchange = recorded_reply.price, recorded_reply.exchange
        reply = reading.read(exchange, settings, now=self._now, request=state.requests, used_ids=state.call_ids)
        if not (self._resized and isinstance(reply, e.ModelResponded)):
            return exchange
        # The recorded count is that of a longer request, and would set off one compaction after another.
        return evolve(reply, usage=Usage(input=tokens, output=reply.usage.output))

    def price(self, usage: Usage) -> Price | None:
        return self._price

    def resolve(self, paths: tuple[str, ...]) -> tuple[ResolvedPath, ...]:
        recorded = self._decisions[0].event if self._decisions else None
        return resolved_as(recorded.paths if isinstance(recorded, e.PermissionDecided) else (), paths)

    def await_approval(self) -> e.Input:
        if arrived := self._input():
            return arrived
        raise Diverged(instead_of(self._last, "waits for the user's approval"))

    def execute(self, state: State, job: AllowedCall[Any]) -> Outcome | e.Input:
        if arrived := self._input():
            return arrived
        if not self.facts and not isinstance(self._last.event, e.TurnEnded):
            raise EndOfRecording
        finished = self._take("runs the tool", e.ToolFinished if state.turn.batch else e.CheckFinished)
        assert isinstance(finished, e.ToolFinished | e.CheckFinished) and finished.outcome
        return finished.outcome

    def run_hook(self, state: State) -> HookRan | e.Input:
        """A hook's answer counts if it was recorded before the next reply or result. Inputs before it come first."""
        assert state.hooks and state.hooks.running
        started = state.hooks.running
        until = next((x.seq for x in self.facts if not isinstance(x.event, e.Input)), self._last.seq + 1)
        for record, recorded in self._hooks:
            is_this = (recorded.event, recorded.command) == (started.event, started.command)
            if is_this and record.seq < until and recorded.outcome:
                if self.facts and self.facts[0].seq < record.seq and (arrived := self._input()):
                    return arrived
                self._hooks.remove((record, recorded))
                self._now = max(self._now, record.time)
                return recorded.outcome
        if started.event == "SessionStart":  # after a compaction that the recording did not have
            return HookRan(state="exited", exit_code=0)
        if state.turn.stop:
            return HookRan(state="interrupted")
        if arrived := self._input():
            return arrived
        if not self.facts and not isinstance(self._last.event, e.TurnEnded):
            raise EndOfRecording
        raise Diverged(instead_of(self.facts[0] if self.facts else self._last, "runs a hook"))

    def finish_turn(self, state: State) -> e.Input | None:
        return None if self.facts and isinstance(self.facts[0].event, _OPENINGS) else self._input()

    def _input(self) -> e.Input | None:
        if self.facts and isinstance(event := self.facts[0].event, e.Input):
            self._now = max(self._now, self.facts.popleft().time)
            self._taken = event
            if isinstance(event, _OPENINGS):  # the user may have changed the key, or added credit
                self.refusal = None
            return for_today(event, self._ablate)
        return None

    def _take(self, wanted: str, *kinds: type) -> e.Event:
        record = self.facts.popleft() if self.facts else self._last
        if not isinstance(record.event, kinds):
            raise Diverged(instead_of(record, wanted))
        self._now, self._taken = max(self._now, record.time), record.event
        return record.event


def _is_fact(event: e.Event) -> bool:
    match event:
        case e.ModelResponded():
            return event.exchange is not None
        case e.ModelFailed():
            return event.exchange is not None and event.exchange.ended != "cancelled"
        case e.ToolFinished() | e.CheckFinished():
            return event.outcome is not None
    return isinstance(event, e.Input)
