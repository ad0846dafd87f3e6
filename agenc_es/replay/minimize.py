"""`export --minimize`: a smaller run that fails in the same way.

Each attempt leaves some facts out, and drives the harness through the rest. It is kept if the failure is the same.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import get_args

from attrs import evolve

from agenc_es.events import types as e
from agenc_es.events.blob import Blob
from agenc_es.events.facts import CommandRan, Exchange, FileViewed, Output, Searched, ServerAnswered
from agenc_es.events.settings import Ablation
from agenc_es.projections.migration import migrated
from agenc_es.replay import verdicts
from agenc_es.replay.lenient import rerecorded
from agenc_es.replay.strict import StrictWorld
from agenc_es.store.log import Log
from agenc_es.store.transcript import Transcript
from agenc_es.util.errors import BadInput
from agenc_es.util.words import count

MAX_EVENTS = 100_000  # driven in all attempts together
SHORT = 500  # bytes: an output or a stream that is no longer is kept whole
_REFUSED = ("denied", "invalid")
_ENDS_A_STEP = (e.TurnStarted, e.TurnEnded, e.RunResumed, e.SessionForked, e.SignalReceived)

Records = Sequence[e.Record]


def minimized(source: Transcript, original: Log, note: Callable[[str], None]) -> Transcript:
    """A new session that names `original`, of which `source` is the masked form."""
    if not isinstance((log := source.log).records[0].event, e.SessionStarted):
        raise BadInput("--minimize drives agenc's own harness, and this run is not one of agenc's. Drop the flag.")
    if _failure(log.records) == ("completed", frozenset()):
        raise BadInput(
            "The run completed with no failed request, refused call or compaction, so there is no failure to keep. "
            "Export it without --minimize."
        )
    search = _Search(log)
    search.drop(_turns)
    search.keep_steps_near_incidents()
    search.drop(_steps)
    search.shorten()
    search.drop(_steps)
    result = verdicts.as_new_session(original, verdicts.of_this_release(search.records))
    if verdicts.replay(result, ablate=None).verdict != "identical":
        raise BadInput("The minimized run does not replay. Export the run without --minimize.")
    before, after = (sum(row.type == "model_requested" for row in each.rows) for each in (log, result))
    harness = "".join(f" under --ablate {name}" for name in search.ablate)
    kept = f"Kept {after} of {count(before, 'request')}."
    note(f"{kept} The result replays{harness}, and still ends as {search.failure[0]}.")
    if source.check:
        note("warning: a minimized run has no files, so the saved check is left out.")
    if search.driven > MAX_EVENTS:
        note(f"warning: the search stopped at its limit of {MAX_EVENTS:,} events, so a smaller run may exist.")
    return evolve(
        source, log=result, redriven=tuple(dict.fromkeys([*source.redriven, "minimized"])), trial={}, check=""
    )


class _Search:
    """`records` are the smallest run so far that shows the failure."""

    def __init__(self, log: Log) -> None:
        self.failure, self.driven = _failure(log.records), 0
        facts = [each for each in migrated(log.records) if not isinstance(each.event, e.WorkspaceCaptured)]
        recorded = next(x.event.settings.ablate for x in reversed(facts) if isinstance(x.event, e.TurnStarted))
        for self.ablate in recorded, *((*recorded, name) for name in get_args(Ablation) if name not in recorded):
            if (again := rerecorded(facts, self.ablate)) and _failure(again) == self.failure:
                self.records, self._verdicts = again, self._verdicts_of(again)
                return
        raise BadInput(
            "Today's harness does not end this run as it was recorded, even with one of its fixes off. "
            "Minimize it with the version that has the bug, or export it without --minimize."
        )

    def _verdicts_of(self, records: Records) -> dict[tuple[Ablation, ...], str]:
        """Today's verdict and, if the run completed, which fixes it depends on. A test of either must stay one."""
        today = self._verdict(records, ())
        names = get_args(Ablation) if self.failure[0] == "completed" else ()
        return {(): today} | {(name,): other for name in names if (other := self._verdict(records, (name,))) != today}

    def _verdict(self, records: Records, ablate: tuple[Ablation, ...]) -> str:
        self.driven += len(records)
        return verdicts.drive(StrictWorld(records, ablate, wording=False, reword=True)).verdict

    def attempt(self, facts: Records) -> bool:
        if self.driven > MAX_EVENTS:
            return False
        self.driven += len(facts)
        again = rerecorded(facts, self.ablate)
        if not again or not verdicts.last_ending(again) or _failure(again) != self.failure:
            return False
        if any(self._verdict(again, ablate) != verdict for ablate, verdict in self._verdicts.items()):
            return False
        self.records = again
        return True

    def keep_steps_near_incidents(self) -> None:
        """Keep the last step, failed requests, summaries and a few steps before each: most failures need no more."""
        steps = _steps(self.records)
        marked = [at for at, step in enumerate(steps) if any(_is_incident(self.records[i].event) for i in step)]
        for lead in 0, 1, 2, 4, 8:
            kept = {at - back for at in (*marked, len(steps) - 1) for back in range(lead + 1)}
            if self.attempt(_without(self.records, [step for at, step in enumerate(steps) if at not in kept])):
                return

    def drop(self, parts_of: Callable[[Records], list[range]]) -> None:
        """Try to leave out all the parts, then each half, and so on down to each one."""
        size = len(parts := parts_of(self.records))
        while size and self.driven <= MAX_EVENTS:
            start = 0
            while start < len(parts):
                if self.attempt(_without(self.records, parts[start : start + size])):
                    parts = parts_of(self.records)
                else:
                    start += size
            size = min(len(parts), (size + 1) // 2) if size > 1 else 0

    def shorten(self) -> None:
        index = 0
        while index < len(self.records) and self.driven <= MAX_EVENTS:
            before, record, after = self.records[:index], self.records[index], self.records[index + 1 :]
            shorter = _shorter(record.event)
            index += not (shorter and self.attempt([*before, evolve(record, event=shorter), *after]))


def _failure(records: Records) -> tuple[str, frozenset[Hashable]]:
    """How the last turn ended, and what went wrong since its last good reply or, if it completed, anywhere."""
    if not (ending := verdicts.last_ending(records)):
        raise BadInput("The last turn was cut off, so there is no failure to keep. Export it without --minimize.")
    incidents, purpose = set[Hashable](), "turn"
    for record in records:
        match event := record.event:
            case e.ModelRequested():
                purpose = event.purpose
            case e.ModelResponded() if purpose == "turn" and ending.reason != "completed":
                incidents = set()
            case e.ModelFailed(exchange=exchange):
                incidents.add((purpose, event.kind, exchange and (exchange.status, exchange.ended)))
            case e.CompactionPlanned():
                incidents.add(("compaction", event.cause, bool(event.pieces)))
            case e.ToolFinished() if event.status in _REFUSED:
                incidents.add(event.status)
    return ending.reason, frozenset(incidents)


def _is_incident(event: e.Event) -> bool:
    refused = isinstance(event, e.ToolFinished) and event.status in _REFUSED
    return refused or isinstance(event, e.ModelFailed | e.CompactionFinished)


def _turns(records: Records) -> list[range]:
    starts = [index for index, each in enumerate(records) if isinstance(each.event, e.TurnStarted)]
    return [range(*pair) for pair in pairwise(starts)]


def _steps(records: Records) -> list[range]:
    """A step runs from a request to the next, and so holds a reply with its calls."""
    edges = [index for index, each in enumerate(records) if isinstance(each.event, (e.ModelRequested, *_ENDS_A_STEP))]
    return [range(a, b) for a, b in pairwise(edges) if isinstance(records[a].event, e.ModelRequested)]


def _without(records: Records, parts: Sequence[range]) -> list[e.Record]:
    """A process whose start is left out has no end either."""
    dropped = {index for part in parts for index in part}
    processes = {event.process for index in dropped if isinstance(event := records[index].event, e.ProcessStarted)}
    return [
        each
        for index, each in enumerate(records)
        if index not in dropped and not (isinstance(each.event, e.ProcessEnded) and each.event.process in processes)
    ]


def _shorter(event: e.Event) -> e.Event | None:
    """The event with less in it. None if there is nothing to take out."""
    match event:
        case e.SessionStarted() if event.instructions:
            return evolve(event, instructions=())
        case e.ModelFailed(exchange=Exchange(status=200, body=Blob() as body) as exchange) if half := _half(body, 2):
            return evolve(event, exchange=evolve(exchange, body=half))
        case e.ToolFinished(outcome=CommandRan(output=Output(head=Blob() as head)) as ran) if half := _half(head):
            return evolve(event, outcome=evolve(ran, output=Output(size=len(half.read()), head=half)))
        case e.ToolFinished(outcome=FileViewed() as viewed) if half := _half(viewed.content):
            return evolve(event, outcome=evolve(viewed, content=half, more=True, cut_lines=()))
        case e.ToolFinished(outcome=Searched() as found) if half := _half(found.lines):
            return evolve(event, outcome=evolve(found, lines=half))
        case e.ToolFinished(outcome=ServerAnswered() as answer) if half := _half(answer.text):
            return evolve(event, outcome=evolve(answer, text=half))
    return None


def _half(blob: Blob, line_ends: int = 1) -> Blob | None:
    """About the first half, up to the end of a line, or with two `line_ends`, of a stream's event."""
    if len(content := blob.read()) <= SHORT:
        return None
    start, end, _ = content[: len(content) // 2].rpartition(b"\n" * line_ends)
    return Blob.of(start + end or content[: len(content) // 2])
