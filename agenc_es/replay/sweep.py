"""Fault sweeps: which cases to try, and their verdicts for agenc's own runs."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, Protocol, cast, get_args

from attrs import frozen

from agenc_es.events import types as e
from agenc_es.events.settings import Ablation
from agenc_es.projections.requests import no_such_request
from agenc_es.replay import recorded_provider, verdicts
from agenc_es.replay.faults import PERMANENT, Fault, FaultKind
from agenc_es.store.log import Log
from agenc_es.util.errors import AgencError, BadInput
from agenc_es.util.words import count, quote

SweepVerdict = Literal["recovered", "gave up", "hung", "ran half a call", "repeated a call", "diverged"]
# An overflow is left out, since an early request has no history to shorten.
RECOVERABLE: tuple[FaultKind, ...] = tuple(
    kind for kind in get_args(FaultKind) if kind not in (*PERMANENT, "context_overflow")
)
_FLAG = re.compile(r"(\w+)(?:@(\d{1,9}))?", re.ASCII)


@frozen
class Choice:
    """One `--fault`. No `kind` means every recoverable one, and no `at` the first, a middle and the last request."""

    kind: FaultKind | None
    at: int | None


@frozen
class Outcome:
    """`detail` says what the agent did after the fault."""

    verdict: SweepVerdict
    detail: str


class Sweep(Protocol):
    """It holds no recording, so that it can be sent to a worker process."""

    def prepare(self, log: Log, choices: Sequence[Choice]) -> tuple["Sweep", list[Fault]]:
        """The cases for this recording, and the sweep that is to run them."""

    def run(self, log: Log, fault: Fault) -> Outcome: ...


def parse_choice(text: str) -> Choice:
    found = _FLAG.fullmatch(text)
    if not found or found[1] not in ("all", *get_args(FaultKind)) or (found[2] and not int(found[2])):
        raise BadInput(
            f"--fault takes KIND or KIND@N, not {text!r}. N counts requests from 1, and KIND is all, "
            f"{', '.join(get_args(FaultKind))}."
        )
    return Choice(None if found[1] == "all" else cast("FaultKind", found[1]), int(found[2]) if found[2] else None)


def plan(choices: Iterable[Choice], requests: Sequence[int]) -> list[Fault]:
    """The cases, each once. `requests` are the numbers of those that carry the run forward."""
    if not requests:
        raise BadInput("The model answered no request in this run, so there is nothing to fail. Use another run.")
    spread = requests[0], requests[len(requests) // 2], requests[-1]
    faults = (
        Fault(kind, at)
        for choice in choices
        for kind in ([choice.kind] if choice.kind else RECOVERABLE)
        for at in ([choice.at] if choice.at else spread)
    )
    return list(dict.fromkeys(faults))


@frozen
class OwnSweep:
    """Today's harness against one of its recordings. Time is simulated, so no case waits."""

    ablate: tuple[Ablation, ...]
    ignore_wording: bool

    def prepare(self, log: Log, choices: Sequence[Choice]) -> tuple["OwnSweep", list[Fault]]:
        """A fault can only be injected as far as today's harness follows the recording."""
        difference = verdicts.replay(log, ablate=self.ablate, ignore_wording=self.ignore_wording).difference
        attempts = list(recorded_provider.attempts(log.records))
        answered = {number: each.seq for number, each in enumerate(attempts, 1) if _is_step(each)}
        reached = [number for number, seq in answered.items() if not difference or seq < difference.at]
        cases, total = plan(choices, reached or list(answered)), len(attempts)
        if beyond := [fault.at for fault in cases if fault.at > total]:
            raise no_such_request(beyond[0], total)
        return self, cases

    def run(self, log: Log, fault: Fault) -> Outcome:
        try:
            replayed = verdicts.replay(log, ablate=self.ablate, ignore_wording=self.ignore_wording, fault=fault)
        except AgencError:
            raise
        except Exception as error:  # today's harness is what is under test, so its crash is a result
            return Outcome("gave up", f"It crashed: {error!r}")
        attempts = list(recorded_provider.attempts(replayed.records))
        if not replayed.note:
            seq = replayed.difference.at if replayed.difference else 0
            return Outcome("diverged", f"It differs at event {seq}, before the fault. Replay it without --fault.")
        after = [each.event for each in replayed.records[attempts[fault.at - 1].seq - 1 :]]
        if replayed.verdict == "recovered":
            return Outcome("recovered", _how_it_recovered(replayed.records, after))
        return self._failure(log, replayed, after, fault.at)

    def _failure(
        self,
        log: Log,
        replayed: verdicts.Replayed,
        after: Sequence[e.Event],
        at: int,
    ) -> Outcome:
        attempts = list(recorded_provider.attempts(replayed.records))
        last = after[-1]
        if isinstance(last, e.ToolCalled):
            earlier = [x.event for x in replayed.records[:-1] if isinstance(x.event, e.ToolCalled)]
            call = f"{last.name} {quote(last.arguments, 200)}"
            if any((x.name, x.arguments) == (last.name, last.arguments) for x in earlier):
                return Outcome("repeated a call", f"It started {call} a second time.")
            if isinstance(after[0], e.ModelResponded):
                return Outcome("ran half a call", f"It treated the cut reply as complete, and started {call}")
        if "asks without end" in replayed.note:
            return Outcome("hung", "It never stops retrying.")
        if not isinstance(last, e.TurnEnded):
            return Outcome("diverged", replayed.note)
        recorded_steps = sum(map(_is_step, recorded_provider.attempts(log.records)))
        endings = [x.event for x in log.records if isinstance(x.event, e.TurnEnded)]
        got_every_reply = sum(map(_is_step, attempts)) == recorded_steps and any(map(_is_step, attempts[at:]))
        if got_every_reply and endings and endings[-1].reason == last.reason:
            how = _how_it_recovered(replayed.records, after)
            return Outcome("recovered", f"{how} It ends as recorded, with {last.reason}.")
        return Outcome("gave up", f"It ended with {last.reason}, exit {last.exit_code}: {quote(last.message, 200)}")


def _is_step(attempt: recorded_provider.RecordedAttempt) -> bool:
    return attempt.request.purpose == "turn" and isinstance(attempt.outcome, e.ModelResponded)


def _how_it_recovered(records: Sequence[e.Record], after: Sequence[e.Event]) -> str:
    """`after` is the end of `records`, from the fault on. The wait is the back-off plus each stall's timeout."""
    turns = [x.event for x in records[: -len(after)] if isinstance(x.event, e.TurnStarted)]
    delays, stalled = [], 0.0
    for event in after:
        if isinstance(event, e.CompactionFinished):
            return "It compacted, and asked again."
        if isinstance(event, e.RetryScheduled):
            delays.append(event.delay)
        elif isinstance(event, e.ModelFailed) and event.exchange and event.exchange.ended == "stalled":
            stalled += turns[-1].settings.stall_timeout
        elif delays and isinstance(event, e.ModelResponded):
            break
    times = "" if len(delays) < 2 else f" {count(len(delays), 'time')}"
    return f"It asked again{times} after {stalled + sum(delays):.1f}s."
