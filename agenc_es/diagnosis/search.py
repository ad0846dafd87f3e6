"""Searching a run's calls, results and messages, line by line."""

import json
import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Literal

from attrs import frozen

from agenc_es.diagnosis import queries
from agenc_es.projections import positions
from agenc_es.projections.json_values import parse
from agenc_es.projections.run import Call, Run, Step
from agenc_es.util.errors import BadInput

Part = Literal["calls", "results", "messages", "reasoning", "verifier"]


@frozen(kw_only=True)
class Match:
    """`source` is a tool's name, or who wrote a message. `start` and `end` are of the first match in `line`."""

    subagent: str | None
    step: int | None
    request: int | None
    part: Part
    source: str
    line: str
    start: int
    end: int


def search(run: Run, pattern: re.Pattern[str], parts: Collection[Part], subagent: str | None = None) -> Iterator[Match]:
    """Each matching line of the run and its subagents. What a run inherited belongs to the run that it came from."""
    steps = cache(lambda: positions.of_steps(run))
    for step, part, source, text in _texts(run):
        for line in _lines(text) if part in parts else ():
            if found := pattern.search(line):
                start, end = found.span()
                request = None if step is None else steps()[step].request
                yield Match(
                    subagent=subagent,
                    step=step,
                    request=request,
                    part=part,
                    source=source,
                    line=line,
                    start=start,
                    end=end,
                )
    for each in run.subagents:
        yield from search(each, pattern, parts, f"{subagent}/{each.name}" if subagent else each.name)


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _texts(run: Run) -> Iterator[tuple[int | None, Part, str, str]]:
    reasoning = ""
    for step in queries.own_steps(run):
        if not (step.continues and step.reasoning == reasoning):  # each step of a split reply may repeat it
            yield step.number, "reasoning", step.source, step.reasoning
        reasoning = step.reasoning
        yield from ((step.number, *each) for each in _step_texts(step))
    if run.trial:
        yield None, "verifier", "verifier", run.trial.verifier_output


def _step_texts(step: Step) -> Iterator[tuple[Part, str, str]]:
    yield "messages", step.source, step.text
    for call in step.calls:
        yield from (("calls", call.name, text) for text in _call_texts(call))
        yield "results", call.name, call.result or ""
    yield "results", "", step.observation


def _call_texts(call: Call) -> Iterator[str]:
    """The tool with its arguments' names, then each value as the tool got it, without JSON's quotes and escapes."""
    try:
        arguments = parse(call.arguments, "")
    except BadInput:
        arguments = None
    if not isinstance(arguments, dict):
        yield from (f"{call.name}()", call.arguments)
        return
    yield f"{call.name}({', '.join(arguments)})"
    for name, value in arguments.items():
        is_argv = call.command and name in ("command", "cmd") and isinstance(value, list)
        yield from [call.command] if is_argv else _values(value)


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values(each)
    else:
        yield value if isinstance(value, str) else json.dumps(value)
