"""`agenc grep`."""

import json
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

import click
from attrs import asdict, evolve

from agenc_es.commands._options import json_option, reward_option
from agenc_es.diagnosis import queries, quoted_text
from agenc_es.diagnosis.search import Match, Part, search
from agenc_es.importers import targets
from agenc_es.importers.rewards import RewardChoice
from agenc_es.projections.positions import Position
from agenc_es.projections.run import Run, Unreadable
from agenc_es.projections.secret_masks import apply, masks_for
from agenc_es.ui import plain
from agenc_es.util.errors import BadInput

_DEFAULT_PARTS: tuple[Part, ...] = ("calls", "results", "messages", "reasoning")
_LABELS = {"calls": "call", "results": "result", "messages": "message", "reasoning": "reasoning"}
_WIDTH = 300  # of a line that is shown, around its match


class _Count(NamedTuple):
    trial: str
    outcome: str
    lines: int


@click.command()
@click.argument("pattern")
@click.argument("names", metavar="TARGET...", nargs=-1, required=True)
@click.option("-i", "--ignore-case", is_flag=True, help="Take upper and lower case as the same.")
@click.option("-F", "--fixed-strings", is_flag=True, help="PATTERN is plain text.")
@click.option("-E", "--extended-regexp", is_flag=True, expose_value=False, help="Changes nothing: this is the default.")
@click.option("-c", "--count", is_flag=True, help="Count lines in each run, and runs that passed and failed.")
@click.option("-l", "--files-with-matches", "only_names", is_flag=True, help="Print only the names of runs that match.")
@click.option(
    "--in",
    "parts",
    type=click.Choice(get_args(Part)),
    multiple=True,
    default=_DEFAULT_PARTS,
    help="Where to look. Repeatable. Default: all but the verifier's output.",
)
@reward_option
@json_option
def grep(
    pattern: str,
    names: tuple[str, ...],
    ignore_case: bool,
    fixed_strings: bool,
    count: bool,
    only_names: bool,
    parts: tuple[Part, ...],
    reward: str | None,
    as_json: bool,
) -> int:
    """Search the calls, results and messages of runs.

    PATTERN is a Python regular expression; put -- before one that begins with a dash. The exit code is 0 if a line
    matches, 1 if none does, and 2 if something could not be read.
    """
    compiled = _compile(re.escape(pattern) if fixed_strings else pattern, ignore_case)
    choice, counts, unreadable = RewardChoice(reward), list[_Count](), list[dict[str, str]]()
    rows: list[dict[str, Any]] = []
    for loaded, known in _runs(names):
        if problem := loaded.reason if isinstance(loaded, Unreadable) else loaded.trial and loaded.trial.unread:
            unreadable.append({"trial": loaded.name, "reason": problem})
            plain.note(f"{loaded.name}: {problem}")
        if isinstance(loaded, Unreadable):
            continue
        run = choice.apply(loaded)
        matches = list(search(run, compiled, parts))
        lines = len(matches)
        for match in _masked(matches, run, known) if matches and not (count or only_names) else ():
            if as_json:
                rows.append({"trial": run.name, **asdict(match)})
            else:
                _say(_line(run.name, match))
        counts.append(_Count(run.name, _outcome(run), lines))
        if not as_json and (lines if only_names else count):
            _say(run.name if only_names else f"{run.name}:{lines}")
        sys.stdout.flush()
    choice.check()
    totals = _totals(counts)
    if as_json:
        result = {"trials": [each._asdict() for each in counts], "totals": totals, "unreadable": unreadable}
        print(json.dumps(result if count or only_names else {"matches": rows} | result))
    elif count and not only_names and len(counts) > 1:
        cells = [(key, f"{x['matched']} of {x['trials']}", str(x["lines"])) for key, x in totals.items() if x["trials"]]
        plain.say("\n" + plain.table(("OUTCOME", "RUNS THAT MATCH", "LINES"), cells))
    return 2 if unreadable else 0 if any(each.lines for each in counts) else 1


def _compile(pattern: str, ignore_case: bool) -> re.Pattern[str]:
    if posix := re.search(r"(?<!\\)\[:[a-z]+:\]", pattern):  # Python would take it as a set of letters
        raise BadInput(rf"PATTERN is a Python regular expression, which has no {posix[0]}. Use \d, \s, \w or a range.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except (re.error, OverflowError, RecursionError) as error:
        raise BadInput(f"PATTERN is not a regular expression: {error}. To search for plain text, add -F.") from None


def _runs(names: Sequence[str]) -> Iterator[tuple[Run | Unreadable, set[str]]]:
    """One at a time, each with its known secrets, going on past a target that cannot be read."""
    for name in names:
        try:
            known = targets.secrets_of(name)
            yield from ((run, known) for run in targets.load_runs(name))
        except BadInput as error:
            yield Unreadable(name, str(error)), set()


def _masked(matches: Sequence[Match], run: Run, known: set[str]) -> list[Match]:
    """A mask has its secret's length, so each match keeps its place in its line."""
    masks = masks_for(dict.fromkeys([*quoted_text.texts_in(run), *(match.line for match in matches)]), known)
    return [evolve(match, line=apply(masks, match.line)) for match in matches]


def _outcome(run: Run) -> str:
    return "passed" if queries.passed(run) else "failed" if queries.failed(run) else "ungraded"


def _totals(counts: Sequence[_Count]) -> dict[str, dict[str, int]]:
    lines = {key: [each.lines for each in counts if each.outcome == key] for key in ("passed", "failed", "ungraded")}
    return {key: {"trials": len(x), "matched": sum(map(bool, x)), "lines": sum(x)} for key, x in lines.items()}


def _line(name: str, match: Match) -> str:
    start = max(0, min(match.start - _WIDTH // 3, len(match.line) - _WIDTH))
    text = "…" * bool(start) + match.line[start : start + _WIDTH] + "…" * (start + _WIDTH < len(match.line))
    where = f"{name}/{match.subagent}" if match.subagent else name
    label = f"{match.source} {_LABELS.get(match.part, 'output')}".strip()
    return f"{where}:{str(Position(match.step, request=match.request)) or '-'}:{label}: {text}"


def _say(line: str) -> None:
    """A run's or a tool's name may hold a line break."""
    plain.say(line.replace("\n", "\\n"))
