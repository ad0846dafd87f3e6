"""What `agenc ls` knows of a stored session: its figures, and the text that a search looks in."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from agenc_es.importers import targets
from agenc_es.importers.atif import summarise_any
from agenc_es.projections.fold import fold_all
from agenc_es.store.store import SessionRow, Store
from agenc_es.store.transcript import Transcript
from agenc_es.util.errors import BadInput, StoreError

Row = dict[str, Any]
_TOKENS = "input_tokens", "cached_tokens", "output_tokens"


def row_of(store: Store, entry: SessionRow, prices: str) -> Row:
    """A row of `agenc ls --json`. `prices` is the digest of the prices in force."""
    summary = None
    with suppress(ValueError):  # not cached, or corrupt
        summary = json.loads(entry.summary or "")
    # The cost of an import, or of a recording of another agent, may be an estimate, which changes with the config.
    if summary is not None and (entry.imported or "prices" in summary) and summary.pop("prices", "") != prices:
        summary = None
    if summary is None:
        try:
            records = store.load(entry.id).records
            summary = summarise_any(state := fold_all(records))
        except BadInput as error:
            return {"id": entry.id, "status": "damaged", "task": str(error)}
        stamp = {"prices": prices} if entry.imported or state.recorded else {}
        with suppress(StoreError):
            store.cache_summary(entry.id, len(records), json.dumps(summary | stamp))
    row: Row = {"id": entry.id, **summary, "imported": bool(entry.imported)}
    if row["status"] == "unfinished" and not entry.imported:
        row["status"] = "running" if store.is_live(entry.id) else "crashed"
    spent_nothing = row["agent"] == "agenc" and row["cost_usd"] == 0  # as when every request was refused
    if not any(map(row.get, _TOKENS)) and not spent_nothing:
        row |= dict.fromkeys(_TOKENS)
    return row


def total_of(rows: Sequence[Row]) -> Row:
    """`cost_usd` is the sum of the costs that are known, or None if there are sessions and none has a cost."""
    costs = [row["cost_usd"] for row in rows if row.get("cost_usd") is not None]
    return {
        "sessions": len(rows),
        "cost_usd": round(sum(costs, 0.0), 8) if costs or not rows else None,
        "estimated_costs": sum(bool(row.get("cost_estimated")) for row in rows),
        "unknown_costs": len(rows) - len(costs),
    }


def searched_text(store: Store, session: str) -> str:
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
