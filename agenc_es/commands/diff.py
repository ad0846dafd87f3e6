"""`agenc diff`."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import click
from attrs import asdict

from agenc_es.commands._options import json_option
from agenc_es.diagnosis import quoted_text
from agenc_es.diagnosis.comparison import Comparison, StepText, at_difference, compare
from agenc_es.importers import targets
from agenc_es.projections.positions import Position
from agenc_es.projections.run import Run, Unreadable
from agenc_es.ui import next_commands, plain
from agenc_es.util.errors import BadInput
from agenc_es.util.words import count

_MOST_STRETCHES, _MOST_STEPS, _MOST_FILES = 5, 6, 40
_ROWS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "agent": ("agent", str),
    "model": ("model", str),
    "reward": ("reward", "{:g}".format),
    "ending": ("ending", str),
    "cause": ("cause", str),
    "replies": ("replies", str),
    "tool_calls": ("tool calls", str),
    "seconds": ("time", plain.duration),
    "model_seconds": ("  model", plain.duration),
    "tool_seconds": ("  tools", plain.duration),
    "retry_seconds": ("  retries", plain.duration),
    "input_tokens": ("tokens in", str),
    "cached_tokens": ("  cached", str),
    "output_tokens": ("tokens out", str),
}


@click.command()
@click.argument("a")
@click.argument("b")
@json_option
def diff(a: str, b: str, as_json: bool) -> None:
    """Show where two runs of one task first differ.

    A and B are each a session's id or the start of it, `last` (the latest session), a transcript, an ATIF file, another
    agent's log, or a Harbor trial's folder. To compare two jobs, use `agenc report`.

    \b
    Examples:
      agenc diff 0859e2be last
      agenc diff jobs/old/fix-git__1 jobs/new/fix-git__1
    """
    runs = _one_run(a), _one_run(b)
    compared = compare(*quoted_text.masked_alike(runs, targets.secrets_of(a) | targets.secrets_of(b)))
    if as_json:
        print(json.dumps(asdict(compared)))
    else:
        plain.say("\n".join([*_lines(compared), *_commands(compared, runs)]))


def _one_run(target: str) -> Run:
    runs = list(islice(targets.load_runs(target), 2))
    if len(runs) != 1:
        raise BadInput(f"{target} is a job, not one run. Name one of its trials, or compare jobs with `agenc report`.")
    if isinstance(run := runs[0], Unreadable):
        raise BadInput(run.reason)
    if run.trial and run.trial.unread:
        plain.note(f"warning: {run.name}: {run.trial.unread}")
    return run


def _lines(comparison: Comparison) -> Iterator[str]:
    yield f"A: {plain.one_line(comparison.a.name, 300)}\nB: {plain.one_line(comparison.b.name, 300)}"
    if not comparison.same_task:
        yield "They were given different tasks."
    if comparison.prompts:
        yield "Their system prompts differ, first at:"
        width = max(40, plain.width() - 4)
        for side, line in zip("AB", at_difference(*comparison.prompts, width), strict=True):
            yield f"  {side} {plain.one_line(line, width)}"
    for side, tools in (("A", comparison.tools_only_in_a), ("B", comparison.tools_only_in_b)):
        if tools:
            yield f"Only {side} had the tools: {plain.one_line(', '.join(tools), 300)}"
    for section in (_steps, _files, _figures):
        yield ""
        yield from section(comparison)


def _commands(comparison: Comparison, runs: Sequence[Run]) -> Iterator[str]:
    for first in comparison.stretches[:1]:
        for side, run, replies in zip("AB", runs, (first.a, first.b), strict=True):
            if replies and (commands := next_commands.for_run(run, replies[0].request)):
                yield from (
                    "",
                    f"{side} first differs at {_position(replies[0])}:",
                    *(f"  $ {each}" for each in commands),
                )


def _position(reply: StepText) -> str:
    return str(Position(reply.step, request=reply.request))


def _steps(comparison: Comparison) -> Iterator[str]:
    if not comparison.stretches:
        yield "They take the same steps."
    else:
        shared = comparison.shared
        yield f"The runs first differ at reply {shared + 1}." if shared else "The runs differ from the first reply."
    for place, stretch in enumerate(comparison.stretches[:_MOST_STRETCHES]):
        if place:
            yield "  … they agree again, then:"
        yield from _both_sides(stretch.a, stretch.b)
    if (more := len(comparison.stretches) - _MOST_STRETCHES) > 0:
        yield f"  … and in {count(more, 'more place')}; --json has them all"
    if comparison.results:
        yield f"{'Before that, the' if comparison.stretches else 'The'} same call gave different results:"
        yield from _both_sides(comparison.results[:1], comparison.results[1:])


def _both_sides(ours: Sequence[StepText], theirs: Sequence[StepText]) -> Iterator[str]:
    column = max([9, *(len(_position(each)) for each in (*ours, *theirs))])
    width = max(40, plain.width() - 5 - column)
    pairs = [at_difference(one.text, other.text, width) for one, other in zip(ours, theirs, strict=False)]
    for side, texts in enumerate((ours, theirs)):
        for place, each in enumerate(texts[:_MOST_STEPS]):
            text = pairs[place][side] if place < len(pairs) else each.text
            yield f"  {'AB'[side]} {_position(each):<{column}} {plain.one_line(text, width)}"
        if (more := len(texts) - _MOST_STEPS) > 0:
            yield f"  {'AB'[side]} … {count(more, 'more step')}"


def _files(comparison: Comparison) -> Iterator[str]:
    if not comparison.files:
        yield "No changes to files are on record."
        return
    verdicts = {True: "same", False: "differs", None: "unknown"}
    files = sorted(comparison.files, key=lambda file: file.same is True)
    absent = "?" if any(file.same is None and None in (file.a, file.b) for file in files) else "-"
    rows = [(file.a or absent, file.b or absent, verdicts[file.same], file.path) for file in files[:_MOST_FILES]]
    yield plain.table(("A", "B", "CONTENT", "FILE"), rows)
    if (more := len(files) - _MOST_FILES) > 0:
        yield f"… and {count(more, 'more file')}; --json has them all"
    if absent == "?":
        yield f"{'B' if files[0].a else 'A'} keeps no record of files."


def _figures(comparison: Comparison) -> Iterator[str]:
    rows = []
    for field, (title, show) in _ROWS.items():
        values = getattr(comparison.a, field), getattr(comparison.b, field)
        if values != (None, None):
            rows.append((title, *("-" if x is None else plain.one_line(show(x), 60) for x in values)))
    sides = comparison.a, comparison.b
    costs = ("unknown" if x.cost_usd is None else plain.dollars(x.cost_usd, x.cost_estimated) for x in sides)
    rows.append(("cost", *costs))
    yield plain.table(("", "A", "B"), rows)
