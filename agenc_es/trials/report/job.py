"""A job's folder: its configuration, its trials, planned or run, and the command that runs some of them again."""

import os
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import evolve, frozen

from agenc_es.importers import harbor_folders, record_files
from agenc_es.importers.harbor_folders import read_job_file
from agenc_es.importers.harbor_trial import with_trial
from agenc_es.importers.rewards import RewardChoice
from agenc_es.projections.json_values import Json, as_count, as_list, as_object, as_text, at
from agenc_es.projections.run import Run
from agenc_es.trials.report.outcome import Outcome, outcome_of
from agenc_es.util import decoding
from agenc_es.util.errors import BadInput

MAX_TRIALS = 1_000_000
UNNAMED = "(unnamed task"


@frozen(kw_only=True)
class Dataset:
    """Harbor pins a published dataset to a digest. A local one has none."""

    name: str
    version: str | None
    digest: str | None


@frozen(kw_only=True)
class Job:
    """`name` is the path as the user gave it. `outcomes` has one for each planned trial, run or not.

    `replaced` is how many the rerun command has set aside.
    """

    name: str
    outcomes: tuple[Outcome, ...]
    datasets: tuple[Dataset, ...] = ()
    resumable: bool = False
    replaced: int = 0

    @property
    def missing(self) -> int:
        return sum(each.missing for each in self.outcomes)


def trial_folders(name: str) -> list[Path]:
    """A trial by itself counts as a job of one."""
    if not os.path.isdir(name):
        cause = f"{name} is not a folder" if os.path.exists(name) else f"There is no folder {name!r}"
        raise BadInput(f"{cause}. Name the folder of a Harbor job, such as jobs/NAME.")
    if found := [Path(name)] if harbor_folders.is_trial(Path(name)) else harbor_folders.trials_in(Path(name)):
        return found
    raise BadInput(f"{name} has no trials directly in it. Name the folder of one Harbor job, such as jobs/NAME.")


def job_of(name: str, outcomes: Iterable[Outcome]) -> Job:
    config, found = read_job_file(Path(name, "config.json")), with_full_task_names(list(outcomes))
    return Job(
        name=name,
        outcomes=with_full_task_names([*found, *_missing_trials(Path(name), found)]),
        datasets=tuple(_dataset(as_object(each)) for each in as_list(config.get("datasets"))),
        resumable=bool(config) and "trial_name" not in config,
        replaced=len(harbor_folders.trials_in(Path(aside))) if os.path.isdir(aside := replaced_folder(name)) else 0,
    )


def unreadable_outcome(folder: Path, problem: str, choice: RewardChoice) -> Outcome:
    """The outcome of a trial that cannot be read. It keeps any reward that Harbor recorded."""
    name = Path(os.path.abspath(folder)).name
    outcome = Outcome(trial=name, task="")
    with suppress(BadInput):
        files = {"name": name, "result.json": _text(folder / "result.json")}
        run = choice.apply(with_trial(Run(id=name, name=name, agent=""), files))
        outcome = outcome_of(name, run, run.trial) if run.trial else outcome
    return damaged(outcome, problem)


def damaged(outcome: Outcome, problem: str) -> Outcome:
    """What could not be read may have held the cause of a failure."""
    if not outcome.passed and outcome.kind in ("", "unexplained"):
        outcome = evolve(outcome, kind="unreadable", side="unknown", finding=None)
    return evolve(outcome, problem=problem)


def replaced_folder(name: str) -> str:
    return f"{os.path.abspath(name)}-replaced"


def rerun_command(job: Job, trials: Sequence[str]) -> str | None:
    """Resuming runs whatever is missing from a job. Harbor's own filter would delete trials, and only by exception."""
    if not (trials or job.missing) or not job.resumable:
        return None
    folder = os.path.abspath(job.name)
    resume = f"harbor job resume -p {shell_quote(folder)}"
    moved = " ".join(shell_quote(os.path.join(folder, trial)) for trial in trials)
    aside = shell_quote(replaced_folder(folder))
    return f"mkdir -p {aside} && mv {moved} {aside} && {resume}" if trials else resume


def rerun_script(job: Job) -> str:
    """The same as `rerun_command`, for bash, with a line for each trial so that it can be read and edited."""
    lost, folder = [each for each in job.outcomes if each.rerun], os.path.abspath(job.name)
    if not (lost or job.missing):
        return "# No trial needs to be run again."
    if not job.resumable:
        raise BadInput(f"Harbor cannot resume {job.name}, which lacks a job's config.json. Start a new job.")
    names = [f"job={shell_quote(folder)}", f"aside={shell_quote(replaced_folder(folder))}"]
    moves = [f'mv "$job"/{shell_quote(each.trial)} "$aside"  # {each.kind}' for each in lost]
    steps = ['mkdir -p "$aside"', *moves] if lost else []
    return "\n".join(["#!/usr/bin/env bash", "set -e", *names, *steps, 'harbor job resume -p "$job"'])


def shell_quote(path: str) -> str:
    """One word for a shell, with nothing in it that a terminal would act on."""
    return shlex.quote(path) if path.isprintable() else "$'" + "".join(f"\\x{x:02x}" for x in os.fsencode(path)) + "'"


def with_full_task_names(outcomes: Sequence[Outcome], others: Sequence[Outcome] = ()) -> tuple[Outcome, ...]:
    """A folder's name holds only a short form of its task's. A trial with no result takes the full one from another."""
    known = [each for each in (*others, *outcomes) if each.checksum]
    full, tasks = {each.stem: each.task for each in known}, {each.task for each in known}
    return tuple(x if x.task in tasks else evolve(x, task=full.get(x.stem, x.task or x.stem)) for x in outcomes)


def _dataset(config: Json) -> Dataset:
    ref = as_text(config.get("ref"))
    pinned = ref.startswith("sha256:")
    return Dataset(
        name=as_text(config.get("name") or config.get("path") or config.get("repo")),
        version=as_text(config.get("version")) or (None if pinned else ref or None),
        digest=ref if pinned else None,
    )


def _text(path: Path) -> str:
    if not os.path.isfile(path) or os.path.islink(path):
        raise BadInput(f"{path} is missing, or is not a plain file.")
    return decoding.read(path, record_files.MAX_BYTES)


def planned_trials(job: Path) -> int:
    """0 if the folder does not say."""
    total = max(as_count(read_job_file(job / "result.json").get("n_total_trials")) or 0, len(_locked_tasks(job)))
    if total > MAX_TRIALS:
        raise BadInput(f"{job} plans {total:,} trials, and the limit is {MAX_TRIALS:,}. Check its result.json.")
    return total


def _missing_trials(job: Path, found: Sequence[Outcome]) -> list[Outcome]:
    """lock.json names each planned trial's task. Without it, every task is taken to have as many trials as the rest."""
    absent = max(0, planned_trials(job) - len(found))
    if not absent:
        return []
    config, expected = read_job_file(job / "config.json"), Counter(_locked_tasks(job))
    attempts = (as_count(config.get("n_attempts")) or 1) * (len(as_list(config.get("agents"))) or 1)
    attempts = max([attempts, *Counter(each.task for each in found).values()])
    expected = expected or Counter({each.task: attempts for each in found})
    by_stem = {_stem(task): task for task in expected}
    for each in found:
        expected[each.task if each.task in expected else by_stem.get(each.stem, "")] -= 1
    tasks = list(expected.elements())[:absent]
    tasks += [f"{UNNAMED} {number // attempts + 1})" for number in range(absent - len(tasks))]
    return [
        Outcome(trial=f"{_stem(task)}__missing-{number}", task=task, missing=True, kind="missing", side="unknown")
        for number, task in enumerate(tasks, 1)
    ]


def _locked_tasks(job: Path) -> list[str]:
    return [as_text(at(each, "task", "name")) for each in as_list(read_job_file(job / "lock.json").get("trials"))]


def _stem(task: str) -> str:
    """As Harbor shortens a task's name for a trial's folder."""
    return task.rpartition("/")[2][:32].rstrip("_-")
