"""The little that a report keeps of each trial, so that a job of any size fits in memory."""

import hashlib
import json
import os
from collections.abc import Iterator
from typing import Literal

from attrs import evolve, frozen

from agenc_es.diagnosis import prompt_difference, queries, quoted_text
from agenc_es.diagnosis.detectors import explain, limits
from agenc_es.diagnosis.detectors.shell import was_refused
from agenc_es.diagnosis.finding import Finding
from agenc_es.events.parts import Usage
from agenc_es.projections.json_values import as_object, as_text, at
from agenc_es.projections.run import Run, Trial
from agenc_es.util.secret_names import secret_values
from agenc_es.util.words import quote


@frozen(kw_only=True)
class Doubt:
    """Why the adjusted score does not count a pass. `at` is the number of a step."""

    kind: Literal["saw_answers", "late"]
    at: int | None
    evidence: str


@frozen(kw_only=True)
class ReviewDecision:
    """A reviewer's decision on a trial."""

    ruling: Literal["pass", "fail"]
    reason: str


@frozen(kw_only=True)
class Outcome:
    """`trial` is the name of its folder. `kind` and `side` are those of a failure's cause. None is unknown."""

    trial: str
    task: str
    missing: bool = False  # planned, and with no folder
    checksum: str = ""
    agent: str = ""
    overrides: tuple[tuple[str, str], ...] = ()
    prompt_digest: str = ""  # of its system prompt
    tools: frozenset[str] | None = None
    reward: float | None = None
    unchosen_rewards: tuple[str, ...] = ()  # the names of its rewards, if none of them was taken as the reward
    graded: bool = False
    passed: bool = False
    kind: str = ""
    side: str = ""
    finding: Finding | None = None  # the primary one of a failure, with one line of its evidence
    rerun: bool = False
    needs_review: bool = False  # the verifier gave no reward, which the agent's work may have caused
    doubts: tuple[Doubt, ...] = ()
    review: ReviewDecision | None = None
    cost: float | None = None
    cost_estimated: bool = False
    usage: Usage | None = None
    seconds: float | None = None
    steps: int | None = None
    calls: int = 0
    refused: int = 0
    problem: str = ""  # why it could not be read, or only in part

    @property
    def stem(self) -> str:
        """The shortened task name that the folder's name begins with."""
        return self.trial.rsplit("__", 1)[0]

    @property
    def adjusted_passed(self) -> bool:
        return self.review.ruling == "pass" if self.review else self.passed and not self.doubts


def outcome_of(folder: str, run: Run, trial: Trial) -> Outcome:
    findings, passed = explain(run), queries.passed(run)
    if findings and (masked := quoted_text.masked(run, secret_values(os.environ))) is not run:
        findings = explain(masked)  # a report is made to be shared
    kind, side = ("", "") if passed else (findings[0].kind, findings[0].side) if findings else ("ungraded", "unknown")
    calls = [call for each in run.with_subagents() for _, call in queries.calls(queries.own_steps(each))]
    never_ran, prompt = kind == "not_started", prompt_difference.prompt_of(run)
    needs_review = not passed and queries.exception_cause(run) == "verifier"
    cut_short = not trial.finished or queries.exception(run) == "CancelledError"
    lost = any(each.rerun for each in findings[:1]) or (cut_short and side != "verifier")
    return Outcome(
        trial=folder,
        task=trial.task,
        checksum=trial.checksum,
        agent=quote(f"{run.agent} {run.version}") + f" with {quote(run.model)}" * bool(run.model),
        overrides=tuple(_overrides(json.loads(trial.config))),
        prompt_digest=hashlib.sha256(prompt.encode(errors="replace")).hexdigest()[:16] if prompt else "",
        tools=prompt_difference.tools_of(run),
        reward=trial.reward,
        unchosen_rewards=tuple(trial.rewards) if trial.reward is None and "reward" not in trial.reward_names else (),
        graded=trial.finished and trial.reward_valid and trial.reward is not None,
        passed=passed,
        kind=kind,
        side=side,
        finding=None
        if passed or not findings
        else evolve(findings[0], evidence=findings[0].evidence.partition("\n")[0]),
        rerun=not passed and lost and not needs_review,
        needs_review=needs_review,
        doubts=tuple(_doubts(run, findings)) if passed else (),
        cost=0.0 if never_ran else run.cost,
        cost_estimated=run.cost_estimated and not never_ran,
        usage=run.usage if never_ran or run.usage != Usage() else None,
        seconds=None if never_ran else _seconds(run, trial),
        steps=run.reply_count if run.steps else None,
        calls=len(calls),
        refused=sum(map(was_refused, calls)),
    )


def _doubts(run: Run, findings: list[Finding]) -> Iterator[Doubt]:
    """A run that our own deadline stopped was in time. One that Harbor gave up on may have worked on, unseen."""
    for finding in findings:
        evidence = f"{finding.message}\n{finding.evidence}"
        if finding.kind == "saw_answers":
            yield Doubt(kind="saw_answers", at=finding.at, evidence=evidence)
        elif finding.kind == "timeout" and queries.exception_cause(run) == "timeout":
            yield Doubt(kind="late", at=finding.at, evidence=evidence)


def _seconds(run: Run, trial: Trial) -> float | None:
    """Without Harbor's timing, the times of the run itself will do, but not those of the whole trial."""
    timed = "agent_execution" in trial.phases or any(step.time is not None for step in run.steps)
    seconds = limits.time_spent(run).total if timed else None
    return seconds if seconds is not None and seconds >= 0 else None


def _overrides(config: object) -> Iterator[tuple[str, str]]:
    """The settings that gave a trial other time or resources than its task asks for."""
    general = at(config, "timeout_multiplier")
    for key, value in as_object(config).items():
        usual = 1 if key == "timeout_multiplier" or general is None else general
        if key.endswith("timeout_multiplier") and value not in (None, usual):
            yield key, quote(as_text(value))
    for part in ("agent", "verifier", "environment"):
        for key, value in as_object(at(config, part)).items():
            if value is not None and (key.startswith("override_") or key == "max_timeout_sec"):
                yield f"{part}.{key}", quote(as_text(value))
