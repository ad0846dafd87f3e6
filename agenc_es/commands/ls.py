"""`agenc ls`."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any

import click

from agenc_es.commands._options import json_option
from agenc_es.config.home import has_store, open_store
from agenc_es.importers import sql_updates, targets
from agenc_es.importers.atif import summarise_any
from agenc_es.importers.costs import prices_digest
from agenc_es.projections.fold import fold_all
from agenc_es.store.search import find
from agenc_es.store.store import SessionRow, Store
from agenc_es.store.transcript import Transcript
from agenc_es.ui import plain, session_labels
from agenc_es.util.errors import BadInput, StoreError


@click.command()
@click.option("-n", "--limit", type=click.IntRange(0), help="How many; 0 is all. Default: 20, or all with --json.")
@click.option("--search", metavar="TEXT", help="Only sessions that hold all these words.")
@json_option
def ls(limit: int | None, as_json: bool, search: str | None) -> None:
    """List sessions, newest first."""
    if search is not None and not search.strip():
        raise BadInput("--search is empty. Give the words to look for.")
    rows, total, limit = [], 0, (0 if as_json else 20) if limit is None else limit
    forks: set[str] = set()
    if has_store():
        with open_store() as store:
            if search:
                matches = _search(store, search)
                found = [entry for entry in store.entries() if entry.id in matches][: limit or None]
                rows, total = [_row(store, entry) | {"match": matches[entry.id]} for entry in found], len(matches)
            else:
                rows, total = [_row(store, entry) for entry in store.entries(limit or -1)], store.count()
            forks = {row["id"] for row in rows if not as_json and session_labels.is_fork(store, row["id"])}
            sql_updates.catch_up(store, plain.note)
    if as_json:
        print(json.dumps(rows))
    elif rows:
        header = ["ID", "UPDATED", "STATUS", "CALLS", "CACHED", "COST", "FOLDER", "MATCH" if search else "TASK"]
        plain.say(plain.table(header, [_cells(row, row["id"] in forks) for row in rows]))
        if total > len(rows):
            plain.note(f"{total - len(rows)} older sessions are not shown; -n 0 shows all.")
    else:
        plain.note("No session has those words." if search else 'There are no sessions yet. Try agenc -p "your task".')


def _search(store: Store, query: str) -> dict[str, str]:
    def text_of(session: str) -> str:
        try:
            run = targets.to_run(Transcript.with_notes(store.load(session), json.loads(store.notes(session))))
        except BadInput:  # damaged: `agenc verify` says how
            return ""
        texts = [run.name if run.name != run.id else "", run.trial.verifier_output if run.trial else ""]
        if run.trial and (error := run.trial.error):
            texts += [error.type, error.message, error.traceback]
        for step in run.steps:
            texts += [step.text, step.reasoning, step.observation] if step.kind != "prompt" else []
            texts += [attempt.message for attempt in step.attempts]
            for call in step.calls:
                texts += [call.command or call.arguments.replace("\\n", "\n"), call.result or ""]
        return "\n".join(filter(None, texts))

    return find(store, query, text_of)


def _row(store: Store, entry: SessionRow) -> dict[str, Any]:
    summary = None
    with suppress(ValueError):  # not cached, or corrupt
        summary = json.loads(entry.summary or "")
    # The cost of an import, or of a recording of another agent, may be an estimate, which changes with the config.
    if summary is not None and (entry.imported or "prices" in summary) and summary.pop("prices", "") != prices_digest():
        summary = None
    if summary is None:
        try:
            records = store.load(entry.id).records
            summary = summarise_any(state := fold_all(records))
        except BadInput as error:
            return {"id": entry.id, "status": "damaged", "task": str(error)}
        stamp = {"prices": prices_digest()} if entry.imported or state.recorded else {}
        with suppress(StoreError):
            store.cache_summary(entry.id, len(records), json.dumps(summary | stamp))
    row: dict[str, Any] = {"id": entry.id, **summary, "imported": bool(entry.imported)}
    if row["status"] == "unfinished" and not entry.imported:
        row["status"] = "running" if store.is_live(entry.id) else "crashed"
    return row


def _cells(row: dict[str, Any], is_fork: bool) -> list[str]:
    updated = f"{datetime.fromisoformat(row['updated']).astimezone():%Y-%m-%d %H:%M}" if row.get("updated") else "-"
    cached = plain.percent(row.get("cache_hit_rate"))
    cost = plain.dollars(row.get("cost_usd"), bool(row.get("cost_estimated")))
    folder = session_labels.folder(row.get("workspace") or "")
    last = "(fork) " * is_fork + row.get("match", row["task"])
    return [row["id"], updated, row["status"], str(row.get("model_calls", "-")), cached, cost, folder, last]
