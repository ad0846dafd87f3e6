"""Converting between a run's three numberings, each from 1: its steps, its events and its model requests."""

from collections.abc import Iterable
from typing import NamedTuple

from agenc_es.events import types as e
from agenc_es.projections.run import Run


class Position(NamedTuple):
    """An imported run has steps only."""

    step: int | None = None
    event: int | None = None
    request: int | None = None

    def __str__(self) -> str:
        return ", ".join(f"{name} {number}" for name, number in self._asdict().items() if number is not None)


def of_steps(run: Run) -> dict[int, Position]:
    """Each step's position, by its number.

    The request of a reply, a summary or a failure is the last one made for it. That of a message to the model is the
    first that carried it, and that of a notice, which the model never sees, is the last one before it.
    """
    if not (run.settings or any(step.attempts for step in run.steps)):
        return {step.number: Position(step.number) for step in run.steps}
    following, request = dict[int, int | None](), None
    for step in reversed(run.steps):
        following[step.number] = request
        request = next((each.request for each in step.attempts if each.purpose == "turn"), request)
    found, latest = {}, None
    for step in run.steps:
        latest = step.attempts[-1].request if step.attempts else latest
        request = latest if step.attempts or step.kind == "notice" else following[step.number]
        found[step.number] = Position(step.number, step.seq, request)
    return found


def request_at(records: Iterable[e.Record], seq: int) -> int | None:
    """The request that event `seq` makes, answers or comes after. For an event before any request, it is the first."""
    number = 0
    for record in records:
        if record.seq > seq and number:
            break
        if record.seq == seq and isinstance(record.event, e.HttpResponded):  # another agent's requests may overlap
            return record.event.request
        number += isinstance(record.event, e.ModelRequested | e.HttpRequested)
    return number or None
