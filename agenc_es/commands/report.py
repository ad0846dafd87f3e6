"""`agenc report`."""

import json
import os
from pathlib import Path

import click
from attrs import asdict

from agenc_es.commands._options import json_option, reward_option
from agenc_es.commands._runs import read_each
from agenc_es.importers import targets
from agenc_es.importers.rewards import RewardChoice
from agenc_es.projections.run import Run
from agenc_es.trials.report import review as reviews
from agenc_es.trials.report.job import Job, damaged, job_of, rerun_script, trial_folders, unreadable_outcome
from agenc_es.trials.report.outcome import Outcome, outcome_of
from agenc_es.trials.report.pairing import pair
from agenc_es.trials.report.score import score
from agenc_es.ui import blocks, plain
from agenc_es.ui.report import as_csv, of_job, of_pair
from agenc_es.util import output
from agenc_es.util.errors import BadInput


@click.command()
@click.argument("job")
@click.argument("other", required=False, metavar="[JOB]")
@click.option(
    "--format",
    "format_",
    type=click.Choice(["table", "json", "markdown", "csv"]),
    help="What to print. Default: table.",
)
@click.option("--review", metavar="FILE", help="Apply a reviewer's rulings from FILE to the adjusted score.")
@click.option("--rerun-script", "script", is_flag=True, help="Print a bash script that runs the lost trials again.")
@reward_option
@json_option
def report(
    job: str,
    other: str | None,
    format_: str | None,
    review: str | None,
    as_json: bool,
    script: bool = False,
    reward: str | None = None,
) -> int:
    """Score a Harbor job, or compare two.

    JOB is the folder that `harbor run` wrote. Any agent may have run it. Two jobs are compared task by task.

    \b
    Examples:
      agenc report jobs/nightly
      agenc report jobs/before jobs/after --format markdown
    """
    if as_json and format_ not in (None, "json"):
        raise BadInput(f"--json and --format {format_} ask for different things. Keep one of them.")
    if script and (other or as_json or format_):
        raise BadInput("--rerun-script takes one job, and neither --json nor --format.")
    jobs = _jobs([job] if other is None else [job, other], review, reward)
    if script:
        print(rerun_script(jobs[0]))
        return 0
    scores = [score(each) for each in jobs]
    pairing = None if other is None else pair(*jobs)
    if as_json or format_ == "json":
        compared = {"other": asdict(scores[1]), "comparison": asdict(pairing)} if pairing else {}
        print(json.dumps(asdict(scores[0]) | compared))
    elif format_ == "csv":
        for warning in (*(x for each in scores for x in each.warnings), *(pairing.warnings if pairing else ())):
            plain.note(plain.one_line(warning, 1000))
        output.write([as_csv(jobs)], None)
    else:
        content = [block for each in scores for block in of_job(each, reward)]
        content += of_pair(scores[0], scores[1], pairing) if pairing else ()
        plain.say(blocks.as_markdown(content) if format_ == "markdown" else blocks.for_terminal(content))
    return 0


def _jobs(names: list[str], review: str | None, reward: str | None) -> list[Job]:
    """The quick checks come first, since a large job takes a while to read."""
    entries = [] if review is None else reviews.read(Path(review))
    found = [(name, trial_folders(name)) for name in names]
    choice = RewardChoice(reward)
    jobs = []
    for name, folders in found:
        with read_each(lambda folder: _outcome(folder, choice), folders, choice) as outcomes:
            jobs.append(job_of(name, outcomes))
    choice.check()
    return reviews.applied(entries, jobs)


def _outcome(folder: Path, choice: RewardChoice) -> Outcome:
    path = os.path.abspath(folder)
    try:
        run = targets.load_run(path, path)
    except BadInput as error:
        return unreadable_outcome(folder, str(error), choice)
    if isinstance(run, Run) and (run := choice.apply(run)).trial:
        outcome = outcome_of(os.path.basename(path), run, run.trial)
        return damaged(outcome, run.trial.unread) if run.trial.unread else outcome
    return unreadable_outcome(folder, "It is not a trial as Harbor writes them.", choice)
