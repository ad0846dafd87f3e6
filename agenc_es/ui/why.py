"""What `agenc why` prints: the findings of one run, or a whole job on one screen."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.contrast import Contrast
from agenc_es.diagnosis.finding import Finding
from agenc_es.diagnosis.groups import Group
from agenc_es.diagnosis.task_contrast import MixedTask, SuspectTask
from agenc_es.projections.positions import Position
from agenc_es.projections.run import Run
from agenc_es.trials.report.score import some
from agenc_es.ui import next_commands, plain
from agenc_es.util.words import count

SCREEN_LINES = 60
_BRIEF_EVIDENCE = 4
_MOST_KINDS = 7
_MOST_TRAITS = 4
_MOST_TASKS = 2


def of_run(run: Run, findings: Sequence[Finding], *, brief: bool) -> Iterator[str]:
    """With `brief`, for one trial among many, only the start of the evidence is shown."""
    yield f"{plain.one_line(run.name, 300)}: {_outcome(run)}" + ("" if findings else "; no findings")
    for finding in findings:
        place = "" if finding.at is None else f", {Position(finding.at, finding.event, finding.request)}"
        mark = "*" if finding.primary else "-"
        yield f"  {mark} {finding.kind} ({finding.side}{place}): {plain.one_line(finding.message, 400)}"
        evidence = finding.evidence.splitlines()
        if brief and (more := len(evidence) - _BRIEF_EVIDENCE) > 1:
            evidence[_BRIEF_EVIDENCE // 2 : -_BRIEF_EVIDENCE // 2] = [f"… {more} more lines"]
        yield from (f"      | {line}" for line in evidence)
        yield f"      Next: {finding.next}"
        if finding.primary:
            yield from (f"      $ {command}" for command in next_commands.for_run(run, finding.request))


def of_job(head: str, groups: Sequence[Group], rest: Sequence[str], room: int) -> Iterator[str]:
    """At most `room` lines. The groups get all that the head and the `rest` leave."""
    yield from (lines := _wrapped("", head))
    room -= len(lines) + len(rest) + 2
    for number, group in enumerate(groups):
        if (room := room - len(lines := ["", *_group(number + 1, group)])) < 0:
            left = groups[number:]
            trials, largest = sum(len(x.trials) for x in left), max(len(x.trials) for x in left)
            yield ""
            yield _cut(f"… and {count(trials, 'trial')} in {count(len(left), 'more group')}, of {largest} at most.")
            break
        yield from lines
    yield from rest


def contrasts(traits: Sequence[Contrast], suspects: Sequence[SuspectTask], mixed: Sequence[MixedTask]) -> Iterator[str]:
    if traits:
        rows = [
            (f"  {x.failing} of {x.of_failing}", f"{x.passing} of {x.of_passing}", x.trait)
            for x in traits[:_MOST_TRAITS]
        ]
        yield from ("", "What sets the failing trials apart, by more than chance:")
        yield from plain.table(("  FAILING", "PASSING", "TRAIT"), rows).split("\n")
    if suspects:
        yield from ("", _cut(f"The task may be at fault: every trial fails one test alike{_shown_of(suspects)}."))
        for each in suspects[:_MOST_TASKS]:
            yield _cut(f"{each.task} ({count(len(each.trials), 'trial')}), {each.test}: {each.error}", "  ")
    if mixed:
        yield from ("", _cut(f"Tasks that both passed and failed{_shown_of(mixed)}:"))
        for task in mixed[:_MOST_TASKS]:
            tests = f"; the failures fail {some(task.tests, 3)}" if task.tests else ""
            yield _cut(f"{task.task}: {len(task.passing)} passed, {len(task.failing)} failed{tests}", "  ")
            if task.only_passing:
                yield _cut(f"Only the passes {some(task.only_passing, 4)}", "    ")
            yield _cut(f"Compare {task.failing[0]} with {task.passing[0]}", "    ")


def tally(findings: Sequence[Finding], *, brief: bool) -> Iterator[str]:
    """`findings` are those of every trial. A trial counts once under `primary`, and under `in all` for each kind."""
    if not findings:
        return
    every = Counter((each.kind, each.side) for each in findings)
    primary = Counter((each.kind, each.side) for each in findings if each.primary)
    ranked = sorted(every, key=lambda key: (-primary[key], -every[key], key))
    rows: list[tuple[str, ...]] = [(*x, str(primary[x]), str(every[x])) for x in ranked]
    if brief and len(rows) > _MOST_KINDS:
        others = ranked[_MOST_KINDS - 1 :]
        sums = (str(sum(counter[key] for key in others)) for counter in (primary, every))
        rows[_MOST_KINDS - 1 :] = [(count(len(others), "other"), "", *sums)]
    yield from plain.table(("KIND", "SIDE", "PRIMARY", "IN ALL"), rows).split("\n")
    if sides := Counter(each.side for each in findings if each.primary).most_common():
        line = f"Primary findings by side: {', '.join(f'{side} {times}' for side, times in sides)}."
        yield from _wrapped("", line) if brief else [line]


def group_cost(group: Group) -> str:
    """Empty if no trial's cost is known."""
    if group.cost_usd is None or (group.cost_unknown_trials and not group.cost_usd):
        return ""
    return "at least " * bool(group.cost_unknown_trials) + plain.dollars(group.cost_usd, group.cost_estimated)


def _group(number: int, group: Group) -> Iterator[str]:
    size = count(len(group.trials), "passing trial" if group.passed else "trial")
    size += f" of {count(len(group.tasks), 'task')}" * (len(group.trials) > 1 and bool(group.tasks))
    stake = f"{100 * group.share:.1f} points" if group.tasks else ""
    cost = group_cost(group)
    figures = filter(None, (size, stake, cost and f"cost {cost}" + " (estimate)" * group.cost_estimated))
    yield from _wrapped("", f"{number}. {group.kind} ({group.side}): {', '.join(figures)}")
    yield from _wrapped("   ", group.message)
    if group.evidence:
        yield _cut(group.evidence, "   | ")
    yield from _wrapped("   ", f"Next: {group.next}")
    yield _cut(f"In {some(group.trials, 2 if plain.width() >= 100 else 1)}", "   ")


def _shown_of(tasks: Sequence[object]) -> str:
    return f" ({_MOST_TASKS} of {len(tasks)} shown)" * (len(tasks) > _MOST_TASKS)


def _cut(text: str, prefix: str = "") -> str:
    return prefix + plain.one_line(text, plain.width() - len(prefix))


def _wrapped(indent: str, text: str) -> list[str]:
    width = max(40, plain.width())
    return textwrap.wrap(plain.one_line(text, 400), width, initial_indent=indent, subsequent_indent=indent, max_lines=4)


def _outcome(run: Run) -> str:
    if (trial := run.trial) and trial.reward is not None:
        counted = trial.finished and trial.reward_valid
        verdict = "passed" if queries.passed(run) else "failed" if counted else "not counted"
        return f"{verdict}, reward {trial.reward:g}"
    if run.ending:
        return f"{run.ending.reason}, exit {run.ending.exit_code}"
    return "no reward" if run.trial else "no outcome on record"
