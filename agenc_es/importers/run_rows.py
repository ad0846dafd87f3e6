"""An imported run, or a recording of another agent, as rows of the store's tables for analysis."""

import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from attrs import fields_dict

from agenc_es.config.own_prices import own_prices
from agenc_es.events.parts import Price, Usage
from agenc_es.importers import shell_calls
from agenc_es.importers.costs import listed_cost
from agenc_es.projections import sql_rows
from agenc_es.projections.run import Call, Run, Step
from agenc_es.store.sql_tables import Row, Rows
from agenc_es.util.errors import BadInput


def rows_of(run: Run, *, recorded: bool) -> Rows:
    """A recording has a model call for each request, and an import one for each reply."""
    turns, prices = _turns([step for step in run.steps if not step.inherited]), dict[str, Price]()
    with suppress(BadInput):  # `run` then has no estimated cost
        prices |= own_prices()
    firsts = [steps[0].number for steps in turns[1:]]
    starts = [steps[0].time for steps in turns[1:] if steps[0].time is not None]
    model_calls, tool_calls, listed = defaultdict[int, list[Row]](list), defaultdict[int, list[Row]](list), []
    for each in run.with_subagents():
        name = None if each is run else sql_rows.excerpt(each.name)
        began = bisect_right(starts, each.started) if each.started and len(starts) == len(firsts) else len(firsts)
        for step, usage, row in (_requests if recorded else _replies)(each):
            row |= {"subagent": name, "step": step.number, "model": step.model or each.model or run.model or None}
            model_calls[bisect_right(firsts, step.number) if each is run else began].append(row)
            listed.append((row, usage, step.time or run.started or time.time()))
        for step in (step for step in each.steps if not step.inherited):
            place = {"subagent": name, "step": step.number}
            calls = (_call_row(call, step) | place for call in step.calls)
            tool_calls[bisect_right(firsts, step.number) if each is run else began] += calls
    sql_rows.share_cost(run.cost, [row for row, _, _ in listed], _weights(listed, prices))

    rows, left = Rows(), sql_rows.spending(sql_rows.reported(run.usage), run.cost)
    for index, steps in enumerate(turns):
        models, tools, is_last = model_calls[index], tool_calls[index], index == len(turns) - 1
        rows.model_calls += sql_rows.numbered(index + 1, models)
        rows.tool_calls += sql_rows.numbered(index + 1, tools)
        row = _turn_row(run, steps, is_last) | {"turn": index + 1, "model_calls": len(models), "tool_calls": len(tools)}
        for name in (*(f"{kind}_tokens" for kind in fields_dict(Usage)), "cost_usd"):
            if left.get(name) is not None:  # the last turn takes whatever the record's total does not itemise
                share = left[name] if is_last else min(left[name], sum(each.get(name) or 0 for each in models))
                row[name], left[name] = round(share, 10), left[name] - share
        is_share = len(turns) > 1 and any(each["cost_estimated"] for each in models)
        rows.turns.append(row | {"cost_estimated": run.cost_estimated or is_share})
    return rows


def _turns(steps: Sequence[Step]) -> list[list[Step]]:
    """A turn begins where the user speaks after a reply that made no call. Some agents give results as the user."""
    turns: list[list[Step]] = [[]]
    answered = False
    for step in steps:
        if step.source == "user" and step.kind == "message" and answered:
            turns.append([])
            answered = False
        elif step.source == "agent":
            answered = not (step.calls or step.observation)
        turns[-1].append(step)
    return turns


def _turn_row(run: Run, steps: Sequence[Step], is_last: bool) -> Row:
    times = [step.time for step in steps if step.time is not None]
    times = times or [each for each in (run.started, run.updated) if each is not None]
    row = sql_rows.timing(min(times, default=None), max(times, default=None)) | {
        "agent": run.agent,
        "model": next((step.model for step in reversed(steps) if step.model), run.model) or None,
        "prompt": next((sql_rows.excerpt(step.text) for step in steps if step.source == "user"), None),
        "status": "unfinished" if is_last and run.mid_turn else "unknown",
    }
    if steps:
        row |= {"first_step": steps[0].number, "last_step": steps[-1].number}
    if is_last and run.ending:
        row |= sql_rows.ending(run.ending)
    return row


def _requests(run: Run) -> Iterator[tuple[Step, Usage, Row]]:
    for step in run.steps:
        for attempt in () if step.inherited else step.attempts:
            yield step, attempt.usage, sql_rows.attempt_row(attempt)


def _replies(run: Run) -> Iterator[tuple[Step, Usage, Row]]:
    """A reply may be written as several steps, any of which holds its figures."""
    replies: list[list[Step]] = []
    for step in run.steps:
        if step.source == "agent" and not step.inherited:
            if not step.continues:
                replies.append([])
            if replies:
                replies[-1].append(step)
    for steps in replies:
        first, usages = steps[0], [step.usage for step in steps if step.usage]
        usage, cost = sum(usages, Usage()), sum(step.cost or 0.0 for step in steps)
        is_free = run.cost == 0  # otherwise 0 is what an agent writes when it knows no price
        row = sql_rows.attempt_row(first.attempts[-1]) if first.attempts else sql_rows.timing(first.time)
        row |= {"purpose": "turn", "status": "ok", "request": None}
        yield first, usage, row | sql_rows.spending(usage if usages else None, cost if cost or is_free else None)


def _weights(calls: Sequence[tuple[Row, Usage, float]], prices: Mapping[str, Price]) -> list[float]:
    """Each call's list price if all have one, or else its tokens."""
    costs = [listed_cost(prices, usage, [row["model"] or ""], usage.input, when) for row, usage, when in calls]
    return [usage.input + usage.output for _, usage, _ in calls] if None in costs else [x or 0.0 for x in costs]


def _call_row(call: Call, step: Step) -> Row:
    """One observation may answer all of a step's calls."""
    row = sql_rows.call_row(shell_calls.with_outcome(call, step), step.time)
    return row | {"status": "answered"} if row["status"] == "unanswered" and step.observation else row
