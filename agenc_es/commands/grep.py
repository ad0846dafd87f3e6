"""`agenc grep`."""

import json
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

import click
from attrs import asdict, evolve, field, frozen

from agenc_es.commands._options import json_option, reward_option
from agenc_es.commands._runs import read_each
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


@frozen
class _Source:
    """A run that is yet to be read, the target that it belongs to, and that target's known secrets."""

    name: str
    target: str
    known: set[str] = field(repr=False)

    def __str__(self) -> str:
        return self.name

    def load(self) -> Run | Unreadable:
        try:
            return targets.load_run(self.name, self.target)
        except BadInput as error:
            return Unreadable(self.target, str(error))


class _Searched(NamedTuple):
    """`problem` is why the run could not be read, or only in part."""

    name: str
    problem: str
    counted: _Count | None = None
    matches: Sequence[Match] = ()


@click.command()
@click.argument("pattern")
@click.argument("names", metavar="TARGET...", nargs=-1, required=True)
@click.option("-i", "--ignore-case", is_flag=True, help="Ignore case.")
@click.option("-F", "--fixed-strings", is_flag=True, help="PATTERN is plain text.")
@click.option(
    "-E", "--extended-regexp", is_flag=True, expose_value=False, help="PATTERN is a regular expression (the default)."
)
@click.option(
    "-c", "--count", is_flag=True, help="Count matching lines in each run, and how many passing and failing runs match."
)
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
    """Search the tool calls, results and messages of runs.

    PATTERN is a Python regular expression. Put -- before a pattern that begins with a dash.

    Each TARGET is a session's id or the start of it, `last` (the latest session), a transcript, an ATIF file, another
    agent's log, a folder of such files, or the folder of a Harbor trial or job.

    The exit code is 0 if a line matches, 1 if none does, and 2 if something could not be read.

    \b
    Examples:
      agenc grep -i 'permission denied' jobs/nightly
      agenc grep -c --in calls 'git push' jobs/nightly
    """
    compiled = _compile(re.escape(pattern) if fixed_strings else pattern, ignore_case)
    choice, counts, unreadable = RewardChoice(reward), list[_Count](), list[dict[str, str]]()
    rows: list[dict[str, Any]] = []

    def look(source: _Source | Unreadable) -> _Searched:
        if isinstance(source, Unreadable):
            return _Searched(source.name, source.reason)
        if isinstance(loaded := source.load(), Unreadable):
            return _Searched(loaded.name, loaded.reason)
        run = choice.apply(loaded)
        matches = list(search(run, compiled, parts))
        shown = _masked(matches, run, source.known) if matches and not (count or only_names) else []
        problem = run.trial.unread if run.trial else ""
        return _Searched(run.name, problem, _Count(run.name, _outcome(run), len(matches)), shown)

    with read_each(look, list(_sources(names)), choice, prints=not as_json) as searched:
        for name, problem, counted, matches in searched:
            if problem:
                unreadable.append({"trial": name, "reason": problem})
                plain.note(f"{name}: {problem}")
            if counted is None:
                continue
            for match in matches:
                if as_json:
                    rows.append({"trial": name, **asdict(match)})
                else:
                    _say(_line(name, match))
            counts.append(counted)
            if not as_json and (counted.lines if only_names else count):
                _say(name if only_names else f"{name}:{counted.lines}")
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


def _sources(names: Sequence[str]) -> Iterator[_Source | Unreadable]:
    """Each run of each target, going on past a target that cannot be read."""
    for name in names:
        try:
            known = targets.secrets_of(name)
            yield from (_Source(each, name, known) for each in targets.expand((name,), atif=True))
        except BadInput as error:
            yield Unreadable(name, str(error))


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
