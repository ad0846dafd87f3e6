"""`agenc show`."""

import shlex
import sys
import time
from collections.abc import Iterator
from itertools import chain

import click

from agenc_es.config.home import open_store
from agenc_es.events.types import Record
from agenc_es.importers import targets
from agenc_es.projections.requests import request_body
from agenc_es.projections.responses import response_to
from agenc_es.store import imported_runs
from agenc_es.store.log import from_row
from agenc_es.ui import plain
from agenc_es.ui.timeline import Timeline
from agenc_es.util.errors import BadInput

POLL_SECONDS = 0.1


@click.command()
@click.argument("target")
@click.option(
    "--request",
    type=int,
    metavar="N",
    help="Print the exact bytes of model request N, from 1. N is not a step or an event.",
)
@click.option(
    "--response", type=int, metavar="N", help="Print the exact bytes that the provider sent in answer to request N."
)
@click.option("--full", is_flag=True, help="Print every event, with nothing shortened.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
def show(target: str, request: int | None, response: int | None, full: bool, follow: bool) -> None:
    """Show a run's timeline, or one request or response.

    TARGET is a session's id or the start of it, `last` (the latest session), a transcript, an ATIF file, another
    agent's log, or a Harbor trial's folder.

    The first column is the event's number. Model requests are numbered #1, #2 and so on: those are the numbers that
    --request, --response and `agenc fork --at` take.

    \b
    Examples:
      agenc show last
      agenc show last --request 3 | jq .messages
    """
    if request is not None and response is not None:
        raise BadInput("--request and --response each print one body. Give one of them.")
    if follow and (request is not None or response is not None or targets.is_path(target)):
        raise BadInput(
            "--follow prints a session's timeline as it grows. Name a session, and drop --request or --response."
        )
    source = targets.load(target)
    if request is not None:
        imported_runs.require_recording(source.log.records, "show")
        return _print(request_body(source.log.records, request))
    if response is not None:
        if imported_runs.events_of(source.log.records):
            imported_runs.require_recording(source.log.records, "show")
        exchange = response_to(source.log.records, response)
        if exchange.status != 200 or exchange.ended != "closed":
            status = f"HTTP {exchange.status}" if exchange.status else "No response"
            plain.note(status + f", {exchange.ended} {exchange.detail}".rstrip() * (exchange.ended != "closed"))
        return _print(exchange.body.read() if exchange.body else b"")
    timeline = Timeline(full=full)
    label = source.label if full else plain.one_line(source.label or "", 400)
    plain.say(f"session {source.log.session}" + f" ({label})" * bool(label))
    later = _new_records(source.log.session, len(source.log.rows)) if follow else ()
    for line in chain(timeline.lines(source.log.records), timeline.lines(later)):
        plain.say(line)
    if follow and timeline.state.in_turn:
        plain.note("The run stopped without ending its turn. `agenc -p -c` continues it.")
    plain.say(timeline.footer())
    if timeline.has_shortened:
        sys.stdout.flush()
        name = target if targets.is_path(target) else source.log.session
        plain.note(f"Long text is shortened. `agenc show {shlex.quote(name)} --full` prints all of it.")


def _print(body: bytes) -> None:
    if sys.stdout.isatty():
        plain.say(body.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(body)


def _new_records(session: str, seen: int) -> Iterator[Record]:
    """Yield each record as it is written, until the session has no writer."""
    with open_store() as store:
        live = True
        while live:
            sys.stdout.flush()
            if live := store.is_live(session):  # asked before the rows are read, so that the last are not missed
                time.sleep(POLL_SECONDS)
            for row in store.rows(session, after=seen):
                seen = row.seq
                yield from_row(row, store.read_blob)
