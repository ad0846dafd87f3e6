"""The parts of a `Run` as rows of the store's tables for analysis. docs/sql.md describes each column."""

import json
from collections.abc import Sequence

from agenc_es.events.parts import Usage
from agenc_es.events.types import TurnEnded
from agenc_es.projections import json_values
from agenc_es.projections.run import Attempt, Call
from agenc_es.store.log import format_time
from agenc_es.store.sql_tables import Row
from agenc_es.util.errors import BadInput
from agenc_es.util.words import shorten

_EXCERPT_CHARS = 200  # of a prompt, an error or a name


def excerpt(text: str) -> str | None:
    return shorten(text, _EXCERPT_CHARS) or None


def timing(start: float | None, end: float | None = None) -> Row:
    if start is None:
        return {}
    return {"time": format_time(start), "seconds": None if end is None else round(end - start, 3)}


def reported(total: Usage) -> Usage | None:
    """No tokens at all means that none were reported: a zero would spoil a mean."""
    return None if total == Usage() else total


def spending(usage: Usage | None, cost: float | None, estimated: bool = False) -> Row:
    row: Row = {"cost_usd": cost, "cost_estimated": estimated}
    if usage is not None:
        row |= {"input_tokens": usage.input, "cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write}
        row |= {"output_tokens": usage.output, "reasoning_tokens": usage.reasoning}
    return row


def ending(ended: TurnEnded) -> Row:
    error = None if ended.reason == "completed" else excerpt(ended.message)
    return {"status": ended.reason, "exit_code": ended.exit_code, "error": error}


def attempt_row(attempt: Attempt) -> Row:
    """A request that failed with no usage cost nothing. A reply with no usage was not metered."""
    usage = attempt.usage if attempt.usage != Usage() or attempt.error else None
    return {
        "time": format_time(attempt.time),
        "seconds": attempt.seconds,
        "purpose": attempt.purpose,
        "status": attempt.error or ("unanswered" if attempt.seconds is None else "ok"),
        "error": excerpt(attempt.message),
        "http_status": attempt.status or None,
        "request": attempt.request,
    } | spending(usage, 0.0 if usage == Usage() and attempt.cost is None else attempt.cost)


def call_row(call: Call, time: float | None) -> Row:
    status = call.status or ("unanswered" if call.result is None else "answered")
    return timing(time) | {
        "seconds": call.seconds,
        "tool": excerpt(call.name) or "",
        "command": call.command or None,
        "arguments": _arguments(call.arguments),
        "status": status,
        "exit_code": call.exit_code,
        "error": None if status in ("ok", "answered") else excerpt(call.result or ""),
        "result_chars": None if call.result is None else len(call.result),
        "seq": call.seq,
    }


def share_cost(total: float | None, calls: Sequence[Row], weights: Sequence[float]) -> None:
    """Divide, among the calls that have no cost, the part of `total` that the others do not account for."""
    unpriced = [(row, weight) for row, weight in zip(calls, weights, strict=True) if row["cost_usd"] is None]
    if total is None or not unpriced:
        return
    rest = max(0.0, total - sum(row["cost_usd"] or 0.0 for row in calls))
    whole = sum(weight for _, weight in unpriced)
    for row, weight in unpriced:
        row.update(cost_usd=round(rest * (weight / whole if whole else 1 / len(unpriced)), 10), cost_estimated=True)


def numbered(turn: int, calls: list[Row]) -> list[Row]:
    for number, row in enumerate(calls, 1):
        row.update(turn=turn, number=number)
    return calls


def _arguments(text: str) -> str:
    """The result is valid JSON: text that is not becomes a JSON string."""
    try:
        value = json_values.parse(text.strip() or "{}", "")
    except BadInput:
        value = text
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
