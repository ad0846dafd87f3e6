"""The one loop. It serves a new run, a resume, a fork and a replay, and nothing else appends to a log."""

from typing import Any

from attrs import evolve

from agenc_es.events.facts import Exchange
from agenc_es.events.types import Event, Input, ModelFailed, ModelResponded, Record, TurnEnded, TurnStarted
from agenc_es.harness import (
    context_size,
    hook_output,
    image_support,
    limits,
    output_limit,
    path_zones,
    permissions,
    prompts,
    results,
    silent_truncation,
    user_check,
)
from agenc_es.harness.decide import decide
from agenc_es.harness.intents import AwaitApproval, AwaitReply, Idle, Judge, Request, RunCheck, RunHook, RunTool
from agenc_es.harness.world import Journal, World
from agenc_es.projections.fold import fold
from agenc_es.projections.state import State
from agenc_es.providers import reading
from agenc_es.providers.encoder import Encoder
from agenc_es.tools.tool import ParsedCall


class Driver:
    """`last_request` is the body of the last request in the log that `state` was folded from."""

    def __init__(self, journal: Journal, state: State, last_request: bytes = b"") -> None:
        self.state, self._journal, self._encoder = state, journal, Encoder(last_request)
        self._time: float | None = None

    def run(self, world: World) -> None:
        """Run until the turn has ended and the world starts no other."""
        while (event := world.next_input() or self._perform(world)) is not None:
            if isinstance(event, TurnStarted):
                event = evolve(event, prompt=prompts.choose(self.state, event.settings, event.host))
            self._append(world.with_recorded_wording(self.state, event), self._now(world))

    def note(self, event: Input, time: float) -> None:
        """Record an input that came between turns."""
        self._append(event, time)
        self._journal.commit()

    def _append(self, event: Event, time: float) -> None:
        record = Record(self.state.seq + 1, time, event)
        self.state, self._time = fold(self.state, record), None
        self._journal.add(record, self.state)

    def _perform(self, world: World) -> Event | None:
        """Each wait begins with a commit: an intent is on disk before its effect starts."""
        state = self.state
        match intent := decide(state):
            case Idle():
                self._journal.commit()
                return world.next_turn()
            case Request(prompt, purpose, not_before):
                if not_before:
                    self._journal.commit()
                    if arrived := world.sleep(not_before):
                        return arrived
                return self._encoder.encode(prompt, purpose)
            case AwaitReply():
                self._journal.commit()
                response = world.exchange(state, self._encoder)
                return self._read(world, response) if isinstance(response, Exchange) else response
            case Judge(parsed):
                paths = world.resolve(path_zones.paths_to_resolve(state, parsed.access))
                return permissions.judge(state, parsed.access, paths)
            case AwaitApproval():
                self._journal.commit()
                return world.await_approval()
            case RunTool(parsed):
                if not world.has_outcome():  # with one, nothing starts and nothing is waited for
                    self._journal.commit()
                return self._run(world, parsed)
            case RunCheck():
                self._journal.commit()
                outcome = world.execute(state, job := user_check.job_for(state))
                return outcome if isinstance(outcome, Input) else user_check.finished(state, job, outcome)
            case RunHook():
                self._journal.commit()
                ran = world.run_hook(state)
                return ran if isinstance(ran, Input) else hook_output.finished(state, ran)
            case TurnEnded():
                self._journal.commit()
                return world.finish_turn(state) or intent
            case _:
                return intent

    def _read(self, world: World, exchange: Exchange) -> ModelResponded | ModelFailed:
        state = self.state
        settings, now = state.turn.settings, self._now(world)
        event = reading.read(exchange, settings, now=now, request=state.requests, used_ids=state.call_ids)
        if isinstance(event, ModelResponded):
            event = silent_truncation.as_refusal(state, event) or event
        else:
            event = output_limit.learn(state, event)
        if (
            isinstance(event, ModelFailed)
            and event.kind == "context_overflow"
            and not image_support.may_be_refusal(state, event)
        ):
            event = evolve(event, window=context_size.window_after_refusal(state, event.window))
        if isinstance(event, ModelFailed) and (estimate := limits.unreported_usage(state, event)):
            event = evolve(event, estimate=estimate, price=None if event.usage.input else world.price(estimate))
        metered = event.usage.input and (event.usage.output or isinstance(event, ModelFailed))
        if event.cost is None and metered and (price := world.price(event.usage)):
            return evolve(event, price=price, cost=price.of(event.usage))
        return event

    def _run(self, world: World, parsed: ParsedCall[Any]) -> Event:
        job = results.job_for(self.state, parsed)
        outcome = world.execute(self.state, job)
        return outcome if isinstance(outcome, Input) else results.finished(self.state, job, outcome, self._now(world))

    def _now(self, world: World) -> float:
        """The clock is read once for each event, so that what is derived from it matches the recorded time."""
        if self._time is None:
            self._time = world.now()
        return self._time
