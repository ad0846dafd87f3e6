"""One of our own logs as rows of the store's tables for analysis, a turn at a time."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from attrs import evolve

from agenc_es.events import types as e
from agenc_es.events.parts import Text, text_of
from agenc_es.projections import sql_rows
from agenc_es.projections.own_run import StepBuilder, first_prompt
from agenc_es.projections.totals import Totals
from agenc_es.store import sql_tables
from agenc_es.store.log import from_row
from agenc_es.store.sql_tables import Checkpoint, Row, Rows
from agenc_es.store.store import Store
from agenc_es.util.errors import AgencError

_PAGE = 50  # events in memory at a time


def update(store: Store, session: str) -> None:
    """Write the rows of the events since the last checkpoint, when a turn has ended or a fork has been made.

    A failure stops nothing: the events are stored, and a later command writes their rows.
    """
    with suppress(AgencError):
        if entry := store.entry(session):
            start = sql_tables.checkpoint(store, session)
            sql_tables.write(store, session, entry.hash, rows_of(_records(store, session, start.seq), start))


def _records(store: Store, session: str, after: int) -> Iterator[e.Record]:
    while page := store.rows(session, after, _PAGE):
        yield from (from_row(row, store.read_blob) for row in page if row.type != "workspace_captured")
        after = page[-1].seq


def rows_of(records: Iterable[e.Record], start: Checkpoint) -> Rows:
    """`records` are those after `start`. What a fork inherited has no rows: they are its parent's."""
    rows, steps = Rows(start=start, end=start), start.steps
    records = (each for each in records if not isinstance(each.event, e.WorkspaceCaptured))  # as `_records` does
    if not start.seq:  # the system prompt is step 1 once there is a request
        head = []
        for record in records:
            head.append(record)
            if isinstance(record.event, e.ModelRequested):
                break
        steps, records = int(bool(first_prompt(head)[0])), chain(head, records)
    turn = _TurnReader(start._replace(steps=steps))
    for record in records:
        turn.read(record)
        if isinstance(record.event, e.SessionForked):
            rows, reached = Rows(), turn.reached()._replace(turns=0)
        elif isinstance(record.event, e.TurnEnded):
            turn.add_to(rows)
            reached = turn.reached()
        else:
            continue
        turn, rows.end = _TurnReader(reached), reached if reached.requests else Checkpoint()
    turn.add_to(rows)
    return rows


class _TurnReader:
    """The reader takes the events after `before`, up to the end of one turn."""

    def __init__(self, before: Checkpoint) -> None:
        self._before, self._builder = before, StepBuilder()
        self._row: Row = {}
        self._started, self._first_step, self._crashed = 0.0, 0, False
        self._alive: e.Record  # the last event before any crash. The time until a resume is no part of a duration
        self._spent: dict[int, Totals] = {}  # by the `seq` of each request's outcome
        self._call_times: list[float] = []
        self._result_chars: dict[int | None, int] = {}  # by `seq`

    def read(self, record: e.Record) -> None:
        self._last = record
        match event := record.event:
            case e.TurnStarted():
                self._started, self._first_step = record.time, len(self._builder.steps)
                self._row = {"agent": "agenc", "model": event.settings.model, "status": "unfinished"}
                self._row["prompt"] = sql_rows.excerpt(text_of(event.content))
            case e.ModelResponded() | e.ModelFailed():
                self._spent[record.seq] = Totals().add(event)
            case e.ToolCalled():
                self._call_times.append(record.time)
            case e.ToolFinished():  # a long turn's results would fill memory
                self._result_chars[record.seq] = len(text := text_of(event.content))
                error = "" if event.status == "ok" else sql_rows.excerpt(text) or ""
                record = evolve(record, event=evolve(event, content=(Text(error),)))
            case e.RunResumed() if self._row:
                self._crashed = True
            case e.TurnEnded():
                self._row |= sql_rows.ending(event)
        self._alive = self._alive if self._crashed else record
        self._builder.add_record(record)

    def reached(self) -> Checkpoint:
        before, builder = self._before, self._builder
        steps, requests = before.steps + len(builder.steps), before.requests + builder.requests
        return Checkpoint(self._last.seq, before.turns + 1, steps, requests)

    def add_to(self, rows: Rows) -> None:
        """A request counts once it has an outcome, and a tool call once it has begun, as in `agenc ls`."""
        if not self._row:
            return
        self._builder.close_attempts(self._last)
        before, number = self._before, self._before.turns + 1
        steps = [(before.steps + step.number, step) for step in self._builder.steps[self._first_step :]]
        attempts = ((at, attempt) for at, step in steps for attempt in step.attempts)
        model_calls = [
            sql_rows.attempt_row(attempt)
            | {"step": at, "model": self._row["model"], "request": before.requests + attempt.request}
            | {"cost_usd": spent.cost, "cost_estimated": spent.is_estimate}
            | ({"seconds": None} if outcome > self._alive.seq else {})
            for (at, attempt), (outcome, spent) in zip(attempts, self._spent.items(), strict=False)
        ]
        totals = sum(self._spent.values(), Totals())
        sql_rows.share_cost(totals.cost, model_calls, [each.cut_tokens for each in self._spent.values()])
        calls = ((at, call) for at, step in steps for call in step.calls)
        tool_calls = [
            sql_rows.call_row(call, time)
            | {"step": at, "result_chars": self._result_chars.get(call.seq)}
            | ({"seconds": None} if (call.seq or 0) > self._alive.seq else {})
            for (at, call), time in zip(calls, self._call_times, strict=False)
        ]
        rows.model_calls += sql_rows.numbered(number, model_calls)
        rows.tool_calls += sql_rows.numbered(number, tool_calls)
        rows.turns.append(
            {"turn": number, "model_calls": len(model_calls), "tool_calls": len(tool_calls)}
            | ({"first_step": steps[0][0], "last_step": steps[-1][0]} if steps else {})
            | sql_rows.timing(self._started, self._alive.time)
            | sql_rows.spending(sql_rows.reported(totals.usage), totals.cost, totals.is_estimate)
            | self._row
        )
