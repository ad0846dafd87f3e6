"""What `agenc report` prints: blocks that `ui.blocks` lays out for a terminal or as Markdown, or CSV."""

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator

from agenc_es.diagnosis.groups import Group
from agenc_es.trials.report.estimates import Interval
from agenc_es.trials.report.job import Job, shell_quote
from agenc_es.trials.report.outcome import Outcome
from agenc_es.trials.report.pairing import Pairing
from agenc_es.trials.report.score import Adjustment, Score, some
from agenc_es.trials.report.spending import Cost, Spread, Tokens
from agenc_es.ui import plain
from agenc_es.ui.blocks import Block, CommandBlock, Heading, Sentence, Table
from agenc_es.ui.why import group_cost
from agenc_es.util.words import count, quote

_FORMULA = ("=", "+", "-", "@")
_MOST_GROUPS = 5
_MOST_CHANGES = 10
_MOST_MOVED = 3  # in a command that is shown whole


def of_job(score: Score, reward: str | None) -> Iterator[Block]:
    yield Heading(f"{score.job}: {count(score.trials, 'trial')} of {count(score.tasks, 'task')}", level=1)
    yield Table((), [*_scores(score), *_spending(score), *_conditions(score)])
    yield from (Sentence(f"Warning: {each}") for each in score.warnings)
    if score.failures:
        yield Heading("Failures, by primary cause")
        yield Table(("Kind", "Side", "Trials", "Tasks", "Points", "Cost", "Cause"), [*_failures(score)])
    if again := score.rerun.trial_names:
        yield Heading(f"Lost to the infrastructure, or cut short: {count(len(again), 'trial')}")
        if score.rerun.command:
            yield Sentence("Once the job has stopped, this sets them aside and has Harbor run them again:")
            script = f"agenc report {shell_quote(os.path.abspath(score.job))} --rerun-script"
            script += f" --reward {shell_quote(reward)}" if reward else ""
            script += " > rerun.sh && bash rerun.sh"
            yield CommandBlock(score.rerun.command if len(again) <= _MOST_MOVED else script)
        else:
            yield Sentence(f"Harbor cannot resume a folder without the job's config.json. They are: {some(again)}.")
    elif score.rerun.command:
        yield Heading(f"Planned, but not in the folder: {count(score.rerun.missing, 'trial')}")
        yield Sentence("Once the job has stopped, this has Harbor run them:")
        yield CommandBlock(score.rerun.command)
    if unsure := score.review_trial_names:
        yield Heading(f"To review: {count(len(unsure), 'trial')}")
        yield Sentence(
            "The verifier timed out or gave no usable reward, which the agent's own work can cause. Read each one's "
            f"verifier/test-stdout.txt before you run it again: {some(unsure, len(unsure))}."
        )
    if score.adjustments:
        yield Heading("Adjustments")
        yield Table(("Trial", "Counts as", "Because", "Evidence"), [*map(_adjustment, score.adjustments)])


def of_pair(first: Score, other: Score, pairing: Pairing) -> Iterator[Block]:
    yield Heading(f"{other.job} against {first.job}: {count(pairing.common_tasks, 'task')} in common", level=1)
    same = pairing.common_tasks - pairing.tasks_better - pairing.tasks_worse
    rows = [
        ("Pass rate", f"{pairing.other_pass_rate:.1%} against {pairing.pass_rate:.1%}"),
        ("Difference", _difference(pairing.difference, pairing.difference_interval)),
        ("Adjusted", _difference(pairing.adjusted_difference, pairing.adjusted_difference_interval)),
        ("Tasks", f"{pairing.tasks_better} better, {pairing.tasks_worse} worse, {same} the same"),
    ]
    if pairing.tasks_with_other_prompt:
        rows.append(("System prompt", f"differs in {count(pairing.tasks_with_other_prompt, 'task')}"))
    for title, tools in (("Tools removed", pairing.tools_removed), ("Tools added", pairing.tools_added)):
        rows += [(title, quote(", ".join(tools)))] * bool(tools)
    yield Table((), rows)
    yield from (Sentence(f"Warning: {each}") for each in pairing.warnings)
    if changes := pairing.causes:
        yield Heading("Causes that grew and shrank")
        causes = [
            (x.kind, x.side, f"{x.trials} to {x.other_trials}", f"{100 * x.change:+.1f}", quote(x.evidence, 120))
            for x in changes[:_MOST_CHANGES]
        ]
        yield Table(("Kind", "Side", "Trials", "Points", "Error"), causes)
        if len(changes) > _MOST_CHANGES:
            yield Sentence(f"Smaller changes, which --json lists: {len(changes) - _MOST_CHANGES}.")
    if pairing.flipped:
        yield Heading("Tasks that flipped")
        flips = [(x.task, f"{x.passed}/{x.trials}", f"{x.other_passed}/{x.other_trials}") for x in pairing.flipped]
        yield Table(("Task", first.job, other.job), flips)


def _failures(score: Score) -> Iterator[tuple[str, ...]]:
    """The largest groups, then the other failures by kind."""
    groups = score.groups[:_MOST_GROUPS]
    yield from map(_group, groups)
    shown = {trial for group in groups for trial in group.trials}
    rest = [(each, [trial for trial in each.trial_names if trial not in shown]) for each in score.failures]
    for cause, trials in sorted(rest, key=lambda each: -len(each[1])):
        if trials:
            points = f"{100 * len(trials) / score.trials:.1f}"
            which = "Others: " * (len(trials) < cause.count) + some(trials, 2)
            yield cause.kind, cause.side, str(len(trials)), "", points, "", which


def _group(of: Group) -> tuple[str, ...]:
    cause = "\n".join((quote(of.evidence or of.message, 120), quote(f"Next: {of.next}"), f"In {some(of.trials, 2)}"))
    return of.kind, of.side, str(len(of.trials)), str(len(of.tasks)), f"{100 * of.share:.1f}", group_cost(of), cause


def _scores(score: Score) -> Iterator[tuple[str, str]]:
    if score.pass_rate is None:
        yield "Pass rate", f"unknown: the rewards are {some(score.unchosen_rewards)}. Choose one with --reward KEY"
        return
    yield "Pass rate", _rate(score.passed, score.trials, score.pass_interval)
    yield "Adjusted", _rate(score.adjusted_passed, score.trials, score.adjusted_pass_interval)
    yield "pass@k", ", ".join(f"@{k} {rate:.1%}" for k, rate in score.pass_at_k.items())
    rest = f"; of the {score.graded} graded, {score.graded_pass_rate:.1%} passed" if score.graded else ""
    yield "Ungraded", f"{score.ungraded}, counted as not passed{rest}" if score.ungraded else "none"
    if score.missing:
        rest = "" if score.ungraded else rest
        yield "Missing", f"{score.missing} planned and not in the folder, counted as not passed{rest}"


def _spending(score: Score) -> Iterator[tuple[str, str]]:
    yield "Cost", _cost(score.cost)
    yield "Tokens", _tokens(score.tokens)
    yield "Agent time", _spread(score.agent_seconds, plain.duration)
    yield "Steps", _spread(score.steps, lambda steps: f"{steps:,.1f}".removesuffix(".0"))
    calls = score.tool_calls
    refused = f"{calls.total:,}, of which {calls.refused:,} refused ({calls.refused_rate or 0:.1%})"
    yield "Tool calls", refused if calls.total else "none on record"


def _conditions(score: Score) -> Iterator[tuple[str, str]]:
    yield "Agent", "\n".join(filter(None, score.agents)) or "unknown"
    named = (" ".join(filter(None, (x.name, x.version, x.digest or "(no digest)"))) for x in score.datasets)
    yield "Dataset", "\n".join(named) or "not on record"
    yield "Tasks digest", score.tasks_digest or "unknown: a task has no checksum"
    overrides = (f"{each.setting} = {each.value} in {count(each.trials, 'trial')}" for each in score.overrides)
    yield "Overrides", "\n".join(overrides) or "none of timeouts or resources"


def _rate(passed: int, trials: int, interval: Interval | None) -> str:
    share = f"{passed / trials:.1%} ({passed} of {trials})"
    if not interval:
        return f"{share}; one task gives no margin"
    return f"{share}; 95% interval {interval.low:.1%} to {interval.high:.1%}, margin {100 * interval.margin:.1f} points"


def _difference(difference: float, interval: Interval | None) -> str:
    points = f"{100 * difference:+.1f} points"
    if not interval:
        return f"{points}; one task gives no margin"
    verdict = "could be chance" if interval.low <= 0 <= interval.high else "excludes 0"
    return f"{points}; 95% interval {100 * interval.low:+.1f} to {100 * interval.high:+.1f}, which {verdict}"


def _cost(cost: Cost) -> str:
    if cost.total_usd is not None:
        per_pass = "" if cost.per_pass_usd is None else f", {plain.dollars(cost.per_pass_usd, cost.estimated)} per pass"
        return f"{plain.dollars(cost.total_usd, cost.estimated)} in all{per_pass}" + ", estimated" * cost.estimated
    if cost.known_usd is None:
        return "unknown"
    return f"unknown, and at least {plain.dollars(cost.known_usd, cost.estimated)}{_unknown_note(cost.unknown_trials)}"


def _tokens(tokens: Tokens) -> str:
    if tokens.input is None:
        return "unknown"
    hits = "" if tokens.cache_hit_rate is None else f", cache hit rate {tokens.cache_hit_rate:.1%}"
    return f"{tokens.input:,} in, {tokens.output:,} out{hits}{_unknown_note(tokens.unknown_trials)}"


def _spread(spread: Spread, format_figure: Callable[[float], str]) -> str:
    figures = {"total": spread.total, "mean": spread.mean, "median": spread.median, "most": spread.max}
    text = ", ".join(f"{name} {format_figure(figure)}" for name, figure in figures.items() if figure is not None)
    return text + _unknown_note(spread.unknown_trials) if text else "unknown"


def _unknown_note(trials: int) -> str:
    return f" (not on record for {count(trials, 'trial')})" if trials else ""


def _adjustment(of: Adjustment) -> tuple[str, ...]:
    reasons = [each.kind + ("" if each.at is None else f" at step {each.at}") for each in of.doubts]
    evidence = [each.evidence for each in of.doubts]
    if of.review:
        reasons.append("reviewer")
        evidence.append(f"Reviewer: {of.review.reason or 'no reason given'}")
    counts = ("pass" if of.adjusted_passed else "fail") + (", though it failed" * (of.adjusted_passed > of.passed))
    return of.trial, counts, ", ".join(reasons), "\n".join(evidence)


def as_csv(jobs: Iterable[Job]) -> str:
    """A row for each trial, safe to open in a spreadsheet. An unknown figure is an empty cell."""
    rows = [_csv_row(job.name, outcome) for job in jobs for outcome in job.outcomes]
    sheet = io.StringIO()
    csv.writer(sheet, lineterminator="\n").writerows([rows[0].keys(), *(map(_csv_cell, row.values()) for row in rows)])
    return sheet.getvalue()


def _csv_row(job: str, of: Outcome) -> dict[str, str | float | None]:
    return {
        "job": job,
        "trial": of.trial,
        "task": of.task,
        "reward": of.reward,
        "graded": int(of.graded),
        "passed": int(of.passed),
        "adjusted_passed": int(of.adjusted_passed),
        "kind": of.kind,
        "side": of.side,
        "rerun": int(of.rerun),
        "cost_usd": of.cost,
        "input_tokens": of.usage.input if of.usage else None,
        "cached_tokens": of.usage.cached if of.usage else None,
        "output_tokens": of.usage.output if of.usage else None,
        "agent_seconds": None if of.seconds is None else round(of.seconds, 3),
        "steps": of.steps,
        "tool_calls": of.calls,
        "refused_calls": of.refused,
        "task_checksum": of.checksum,
        "doubts": " ".join(each.kind for each in of.doubts),
        "evidence": " ".join(each.evidence for each in of.doubts),
        "ruling": of.review.ruling if of.review else "",
        "reason": of.review.reason if of.review else "",
    }


def _csv_cell(value: str | float | None) -> str | float | None:
    if not isinstance(value, str):
        return value
    line = plain.safe(value.replace("\n", " ").replace("\t", " "))
    return f"'{line}" if line.lstrip().startswith(_FORMULA) else line
