"""Bringing the store's tables for analysis up to date for any kind of session, and checking them against the log."""

import math
import time
from collections.abc import Callable

from agenc_es.importers import run_rows, targets
from agenc_es.importers.costs import prices_digest
from agenc_es.importers.harbor_trial import with_trial
from agenc_es.projections import own_rows, sql_rows
from agenc_es.projections.fold import fold_all
from agenc_es.projections.json_values import as_object, parse
from agenc_es.projections.run import Run
from agenc_es.store import sql_tables
from agenc_es.store.log import Log
from agenc_es.store.sql_tables import Checkpoint, Rows
from agenc_es.store.store import Store
from agenc_es.store.transcript import Transcript
from agenc_es.util.errors import BadInput, StoreError
from agenc_es.util.progress import with_progress
from agenc_es.util.words import count


def catch_up(store: Store, note: Callable[[str], None], seconds: float = math.inf) -> StoreError | None:
    """Update the sessions that are out of date, newest first, for about `seconds`. A running one's writer updates it.

    If the store cannot be written, the error is returned: most callers have other work that can go on.
    """
    deadline = time.monotonic() + seconds
    try:
        sessions = sql_tables.outdated(store, prices_digest())
        for done, session in enumerate(with_progress(sessions, "Updating the SQL tables", note)):
            if time.monotonic() > deadline:
                left = count(len(sessions) - done, "session")
                note(f"The SQL tables are out of date for {left}. `agenc verify` updates them all.")
                break
            if not store.is_live(session):
                update(store, session)
    except StoreError as error:
        return error
    return None


def rebuild(store: Store, note: Callable[[str], None]) -> None:
    with store.atomic() as db:
        sql_tables.drop(db)
    for session in with_progress(store.ids(), "Rebuilding the SQL tables", note):
        update(store, session)


def update(store: Store, session: str) -> None:
    """A session that cannot be read gets no rows, until it or agenc changes."""
    if entry := store.entry(session):
        try:
            rows = _rows(store, store.load(session))
        except BadInput:
            rows = Rows(prices=prices_digest())
        sql_tables.write(store, session, entry.hash, rows)


def differing(store: Store, log: Log) -> list[str]:
    """The tables whose rows for this session are not those that its log gives."""
    try:
        rows = _rows(store, log)
    except BadInput:
        rows = Rows()
    return sql_tables.differing(store, log.session, len(log.rows), rows)


def _rows(store: Store, log: Log) -> Rows:
    log.verify_chain()
    notes = as_object(parse(store.notes(log.session), "Its notes"))
    source, state = Transcript.with_notes(log, notes), fold_all(log.records)
    if state.imported or state.recorded:
        run = targets.to_run(source)
        rows = run_rows.rows_of(run, recorded=bool(state.recorded))
        rows.prices = prices_digest()
    else:
        run = with_trial(Run(id="", name="", agent=""), source.trial)
        rows = own_rows.rows_of(log.records, Checkpoint())
    if (trial := run.trial) and rows.turns:
        for turn in rows.turns:
            turn |= {"trial": trial.name, "task": trial.task}
        rows.turns[-1]["reward"] = trial.counted_reward
        if trial.error:
            rows.turns[-1]["error"] = sql_rows.excerpt(f"{trial.error.type}: {trial.error.message}")
    return rows
