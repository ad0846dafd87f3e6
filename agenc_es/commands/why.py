"""`agenc why`."""

import json
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import get_args

import click
from attrs import Factory, asdict, define, evolve, frozen

from agenc_es.commands._options import json_option, reward_option
from agenc_es.commands._runs import read_each
from agenc_es.diagnosis import quoted_text
from agenc_es.diagnosis.contrast import contrast
from agenc_es.diagnosis.detectors import DETECTORS, explain
from agenc_es.diagnosis.detectors.damaged_calls import DamageCount, count_damage
from agenc_es.diagnosis.finding import Finding, Side
from agenc_es.diagnosis.groups import RunSummary, group, summarize
from agenc_es.diagnosis.task_contrast import mixed_tasks, suspect_tasks
from agenc_es.diagnosis.traits import Profile, profile
from agenc_es.importers import targets
from agenc_es.importers.rewards import RewardChoice
from agenc_es.projections.run import Run, Unreadable
from agenc_es.trials.report.job import planned_trials
from agenc_es.ui import plain
from agenc_es.ui import why as screen
from agenc_es.util.errors import BadInput
from agenc_es.util.words import count

_KINDS = [*(detector.__name__ for detector in DETECTORS), "unexplained"]
_MOST_NOTES = 3
_HINT = "--all lists every trial, and --kind, --side and --task narrow the list."


@frozen
class _Filter:
    """An empty field allows everything."""

    kinds: tuple[str, ...]
    sides: tuple[str, ...]
    tasks: tuple[str, ...]

    def allows_run(self, run: Run) -> bool:
        task = run.trial.task if run.trial else ""
        names = (task, task.rpartition("/")[2])
        return not self.tasks or any(x == pattern or fnmatchcase(x, pattern) for x in names for pattern in self.tasks)

    def allows(self, finding: Finding) -> bool:
        return (not self.kinds or finding.kind in self.kinds) and (not self.sides or finding.side in self.sides)


@frozen
class _Examined:
    """What is kept of one run, since a job may not fit in memory. A run of another task is only counted."""

    passed: bool
    unrewarded: bool
    damage: DamageCount
    notes: Sequence[str] = ()
    summary: RunSummary | None = None
    profile: Profile | None = None
    listing: str = ""


@define
class _Job:
    """What is kept of the runs. `summaries` and `profiles` are of the chosen tasks, and the counts are of all."""

    summaries: list[RunSummary] = Factory(list)
    profiles: list[Profile] = Factory(list)
    unreadable: list[Unreadable] = Factory(list)
    notes: list[str] = Factory(list)
    trials: int = 0
    passed: int = 0
    unrewarded: int = 0
    damage: DamageCount = Factory(DamageCount)


@click.command()
@click.argument("target")
@click.option("--all", "list_all", is_flag=True, help="List every trial of a job, in place of the groups.")
@click.option(
    "--kind",
    multiple=True,
    type=click.Choice(_KINDS),
    metavar="KIND",
    help="Only findings of this kind, such as stream_cut.",
)
@click.option(
    "--side", multiple=True, type=click.Choice(get_args(Side)), help="Only findings that are this side's fault."
)
@click.option("--task", multiple=True, metavar="PATTERN", help="Only trials of this task. * and ? are wildcards.")
@reward_option
@json_option
def why(
    target: str,
    list_all: bool,
    kind: tuple[str, ...],
    side: tuple[str, ...],
    task: tuple[str, ...],
    reward: str | None,
    as_json: bool,
) -> None:
    """Say why a run failed, or group a job's failures by cause.

    TARGET is a session's id or the start of it, `last` (the latest session), a transcript, an ATIF file, another
    agent's log, a folder of such files, or the folder of a Harbor trial or job.

    Each finding names the cause, whose fault it is, the evidence and a next step. No model is called.

    \b
    Examples:
      agenc why last
      agenc why jobs/nightly --side harness
    """
    names, known = targets.expand((target,), atif=True), targets.secrets_of(target)
    planned = planned_trials(Path(target)) if targets.is_folder(target) else 0
    is_job = max(len(names), planned) > 1
    one_screen = is_job and not list_all and not as_json
    listing, choice = not as_json and not one_screen, RewardChoice(reward)

    def examine(name: str) -> _Examined | Unreadable:
        if isinstance(run := targets.load_run(name, target), Unreadable):
            return run
        run = quoted_text.masked(choice.apply(run), known)
        if len(names) == 1:
            choice.check()  # before anything is printed
        return _examine(run, _Filter(kind, side, task), is_job=is_job, listing=listing)

    with read_each(examine, names, choice, prints=listing) as examined:
        job = _gather(examined)
    choice.check()
    if task and not job.summaries:
        raise BadInput(f"{target} has no trial of the task {' or '.join(task)}. Check the name, or use a * in it.")
    if one_screen and len(job.notes) > _MOST_NOTES:
        job.notes[_MOST_NOTES - 1 :] = [f"{len(job.notes) - _MOST_NOTES + 1} more warnings, which --all lists"]
    for note in job.notes:
        plain.note(plain.one_line(note, 1000) if one_screen else note)
    total = max(planned, job.trials)
    groups = group(job.summaries, total)
    matching = {each.name for each in job.summaries if each.findings}
    tasks = {each.task for each in job.summaries if each.findings}
    traits = contrast([each for each in job.profiles if each.passed or each.name in matching])
    siblings = [each for each in job.profiles if each.task in tasks]
    suspects, mixed = suspect_tasks(siblings), mixed_tasks(siblings)
    if as_json:
        rows = [{"trial": each.name, **asdict(finding)} for each in job.summaries for finding in each.findings]
        left_out = [{"trial": each.name, "reason": each.reason} for each in job.unreadable]
        lacking = {key: value for key, value in (("unreadable", left_out), ("missing", total - job.trials)) if value}
        of_job = {"groups": groups, "contrast": traits, "suspect_tasks": suspects, "mixed_tasks": mixed}
        damage = {"damaged_calls": job.damage._asdict()}
        print(json.dumps({"findings": rows} | lacking | (of_job | damage if is_job else {}), default=asdict))
    elif is_job:
        head = _head(job, total) + f" {len(matching)} with findings that match." * bool(kind or side or task)
        tally = [*screen.tally([x for each in job.summaries for x in each.findings], brief=one_screen)]
        rest = [*screen.contrasts(traits, suspects, mixed), "", *tally, _HINT] if groups else []
        lines = screen.of_job(head, groups, rest, screen.SCREEN_LINES - len(job.notes))
        plain.say("\n".join(lines if one_screen else [head, *tally]))


def _examine(run: Run, only: _Filter, *, is_job: bool, listing: bool) -> _Examined:
    findings = explain(run)
    summary = summarize(run, findings)
    counted = _Examined(summary.passed, not run.trial or run.trial.reward is None, count_damage(run))
    if not only.allows_run(run):
        return counted
    warnings = filter(None, dict.fromkeys([*run.warnings, run.trial.unread if run.trial else ""]))
    chosen = [*filter(only.allows, findings)]
    is_listed = listing and (chosen or not is_job)
    return evolve(
        counted,
        notes=[f"warning: {run.name}: {warning}" for warning in warnings],
        summary=summary if chosen == findings else summarize(run, chosen),
        profile=None if listing else profile(run, summary),
        listing="\n".join(screen.of_run(run, chosen, brief=is_job)) + "\n" * is_job if is_listed else "",
    )


def _gather(runs: Iterable[_Examined | Unreadable]) -> _Job:
    """A run's listing is printed as soon as the run has been read."""
    job = _Job()
    for run in runs:
        job.trials += 1
        if isinstance(run, Unreadable):
            job.unreadable.append(run)
            job.notes.append(f"{run.name} was left out: {run.reason}")
            continue
        job.passed += run.passed
        job.unrewarded += run.unrewarded
        job.damage = job.damage.plus(run.damage)
        job.notes += run.notes
        job.summaries += [run.summary] if run.summary else []
        job.profiles += [run.profile] if run.profile else []
        if run.listing:
            plain.say(run.listing)
    return job


def _head(job: _Job, total: int) -> str:
    others = {"with no reward": job.unrewarded, "unreadable": len(job.unreadable), "missing": total - job.trials}
    rest = "".join(f", {number} {what}" for what, number in others.items() if number)
    head = f"{count(total, 'trial')}: {job.passed} passed{rest}."
    if job.unrewarded == total:
        head = f"{count(total, 'trial')}, none of them graded."
    if (damage := job.damage).calls:
        where = count(damage.trials, "trial") + f", {damage.passing_trials} of which passed" * bool(
            damage.passing_trials
        )
        head += f" {damage.calls:,} of {count(damage.of_calls, 'tool call')} arrived damaged, in {where}."
    return head
