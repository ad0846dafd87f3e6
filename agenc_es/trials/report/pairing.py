"""Two jobs compared task by task, so that how hard a task is cancels out. The fields' names are JSON keys."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from attrs import evolve, frozen

from agenc_es.diagnosis.prompt_difference import tools_only_in
from agenc_es.trials.report.changes import CauseChange, cause_changes
from agenc_es.trials.report.estimates import Interval, difference_interval
from agenc_es.trials.report.job import UNNAMED, Job, with_full_task_names
from agenc_es.trials.report.outcome import Outcome
from agenc_es.trials.report.score import awaits_reward, checksums, some, tallies, unchosen_rewards
from agenc_es.util.errors import BadInput


@frozen
class Flip:
    """A task that passed more than half of its trials in only one of the jobs."""

    task: str
    passed: int
    trials: int
    other_passed: int
    other_trials: int


@frozen(kw_only=True)
class Pairing:
    """Over the tasks that both jobs ran, each with the same weight. A difference is the other job less the first."""

    common_tasks: int
    pass_rate: float
    other_pass_rate: float
    difference: float
    difference_interval: Interval | None
    adjusted_difference: float
    adjusted_difference_interval: Interval | None
    tasks_better: int
    tasks_worse: int
    tasks_with_other_prompt: int  # no trial of the task had a system prompt that one in the other job had
    tools_removed: tuple[str, ...]
    tools_added: tuple[str, ...]
    flipped: tuple[Flip, ...]
    causes: tuple[CauseChange, ...]
    unpaired_tasks: tuple[str, ...]
    checksum_mismatches: tuple[str, ...]
    warnings: tuple[str, ...]


def pair(first: Job, other: Job) -> Pairing:
    for job in filter(awaits_reward, (first, other)):
        rewards = some(unchosen_rewards(job))
        raise BadInput(f"{job.name} has the rewards {rewards}, and no single score. Choose one with --reward KEY.")
    first, other = _named_as_in(first, other), _named_as_in(other, first)
    a, b = (tallies(job.outcomes, adjusted=False) for job in (first, other))
    if not (common := sorted(a.keys() & b.keys())):
        raise BadInput(f"{first.name} and {other.name} have no task in common. Report on each by itself.")
    strict_a, strict_b = (tallies(job.outcomes, adjusted=True) for job in (first, other))
    raw = [b[task].rate - a[task].rate for task in common]
    adjusted = [strict_b[task].rate - strict_a[task].rate for task in common]
    sums_a, sums_b = checksums(first.outcomes), checksums(other.outcomes)
    changed = tuple(task for task in common if sums_a[task] and sums_b[task] and sums_a[task] != sums_b[task])
    unpaired = tuple(sorted(a.keys() ^ b.keys()))
    paired = [[x for x in job.outcomes if x.task in a and x.task in b] for job in (first, other)]
    (prompts_a, prompts_b), (tools_a, tools_b) = map(_prompts, paired), map(_tools, paired)
    return Pairing(
        common_tasks=len(common),
        pass_rate=fmean(a[task].rate for task in common),
        other_pass_rate=fmean(b[task].rate for task in common),
        difference=_mean(raw),
        difference_interval=difference_interval(raw),
        adjusted_difference=_mean(adjusted),
        adjusted_difference_interval=difference_interval(adjusted),
        tasks_better=sum(each > 0 for each in raw),
        tasks_worse=sum(each < 0 for each in raw),
        tasks_with_other_prompt=sum(prompts_a[x].isdisjoint(prompts_b[x]) for x in prompts_a.keys() & prompts_b.keys()),
        tools_removed=tools_only_in(tools_a, tools_b),
        tools_added=tools_only_in(tools_b, tools_a),
        flipped=tuple(Flip(x, *a[x], *b[x]) for x in common if (a[x].rate > 0.5) != (b[x].rate > 0.5)),
        causes=cause_changes(*paired),
        unpaired_tasks=unpaired,
        checksum_mismatches=changed,
        warnings=tuple(_warnings((first, other), changed, unpaired)),
    )


def _prompts(outcomes: Sequence[Outcome]) -> dict[str, set[str]]:
    digests: dict[str, set[str]] = {}
    for each in filter(lambda each: each.prompt_digest, outcomes):
        digests.setdefault(each.task, set()).add(each.prompt_digest)
    return digests


def _tools(outcomes: Sequence[Outcome]) -> frozenset[str] | None:
    known = [each.tools for each in outcomes if each.tools is not None]
    return frozenset[str]().union(*known) if known else None


def _named_as_in(job: Job, other: Job) -> Job:
    """A task with no result in one job is known by name from the other, and must not drop out of the comparison."""
    outcomes = with_full_task_names(job.outcomes, other.outcomes)
    ours, theirs = ({each.task for each in x} for x in (outcomes, with_full_task_names(other.outcomes, job.outcomes)))
    unnamed = dict.fromkeys(each.task for each in outcomes if each.task.startswith(UNNAMED))
    names = dict(zip(unnamed, sorted(x for x in theirs - ours if not x.startswith(UNNAMED)), strict=False))
    names |= {task: f"{UNNAMED} {number})" for number, task in enumerate((x for x in unnamed if x not in names), 1)}
    return evolve(job, outcomes=tuple(evolve(each, task=names.get(each.task, each.task)) for each in outcomes))


def _mean(differences: Sequence[float]) -> float:
    """Gains and losses that cancel give 0, with no rounding error and no sign."""
    return round(fmean(differences), 12) + 0.0


def _warnings(jobs: tuple[Job, Job], changed: Sequence[str], unpaired: Sequence[str]) -> Iterator[str]:
    if changed:
        yield f"Task checksums differ, so the jobs did not run quite the same task: {some(changed)}."
    if unpaired:
        yield f"Tasks that only one job ran are left out: {some(unpaired)}."
    first, other = ({override for each in job.outcomes for override in each.overrides} for job in jobs)
    if settings := sorted({setting for setting, _ in first ^ other}):
        yield f"The jobs had different timeouts or resources: {some(settings)}."
    for job in filter(lambda job: job.missing, jobs):
        yield f"{job.name} lacks {job.missing} of its trials, and that is part of the difference. Resume it first."
    if any(each.rerun for job in jobs for each in job.outcomes):
        yield "Infrastructure failures are part of the difference. Run those trials again first."
