"""`agenc replay`."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from textwrap import indent
from typing import Any

import click
from attrs import asdict, evolve, frozen

from agenc_es.commands._options import VERDICT, Flags, ablate_option, json_option
from agenc_es.commands._replay_agent import TakesAgentCommand
from agenc_es.config.options import ablations, checked
from agenc_es.importers import targets
from agenc_es.importers.harbor_folders import transcripts_in
from agenc_es.projections.exchanges import agent_of
from agenc_es.replay import accept, api, masked_reports
from agenc_es.replay.api import ReplayResult
from agenc_es.replay.causes import Causes
from agenc_es.store import imported_runs, transcript
from agenc_es.store.transcript import Transcript
from agenc_es.ui import next_commands, plain
from agenc_es.ui.junit import Case, Problem, as_xml
from agenc_es.util import output
from agenc_es.util.errors import AgencError, BadInput, message_naming
from agenc_es.util.words import count


@frozen
class Report:
    """One target's result, or why it could not be replayed."""

    target: str
    result: ReplayResult | None
    error: str = ""
    updated: bool = False
    seconds: float = 0.0
    flag: str | None = None  # the one that accepts the divergence. Empty if none does, and None if that was not asked
    commands: tuple[str, ...] = ()  # those that take the request of the first difference


@click.command(cls=TakesAgentCommand)
@click.argument("names", metavar="TARGET...", nargs=-1, required=True)
@click.option("--expect", type=VERDICT, help="Fail on any other verdict.")
@click.option("--ignore-wording", is_flag=True, help="Compare only decisions, and allow changes of wording.")
@ablate_option
@click.option("--execute", is_flag=True, help="Really run the tools, in a sandboxed scratch copy.")
@click.option("--check", metavar="CMD", help="With --execute or a COMMAND: run CMD afterwards, and fail if it fails.")
@click.option(
    "--with",
    "with_paths",
    multiple=True,
    metavar="PATH",
    help="When tools really run: also copy this path, such as .venv. Repeatable.",
)
@click.option("--update", is_flag=True, help="Rewrite transcripts whose wording alone has changed.")
@click.option(
    "--accept", is_flag=True, help="Like --update, but also accept changed behaviour if the recorded replies still fit."
)
@click.option(
    "--fault",
    metavar="KIND[@N]",
    multiple=True,
    help="Make model request N (not a step or an event) fail, and check the recovery. `all` tries every kind.",
)
@click.option(
    "--fault-wait", type=float, metavar="SECONDS", help="How long a COMMAND may be silent after a fault. Default: 60."
)
@click.option("--junit", metavar="FILE", help="Also write JUnit XML.")
@json_option
def replay(names: tuple[str, ...], as_json: bool, junit: str | None, **flags: Any) -> int:
    """Check offline that agenc still behaves as in a recording.

    The recorded responses and tool results are fed to the installed agenc, and what it does is compared with what was
    recorded. No key is needed. To test another agent against a recording from `agenc record`, give its command after
    --.

    Each TARGET is a session's id or the start of it, `last` (the latest session), a transcript, a folder of
    transcripts, or the folder of a Harbor trial or job.

    The exit code is 0 if all pass, 1 if any fails, and 2 if any cannot be read.

    \b
    Examples:
      agenc replay tests/transcripts
      agenc replay last --fault all
      agenc replay run.jsonl -- claude -p "fix the test"
    """
    flags["ablate"] = checked(ablations, flags["ablate"], "--ablate")
    if flags["check"] and not (flags["execute"] or flags["agent"]):
        raise BadInput("--check needs the tools to really run. Add --execute.")
    flags["update"] |= flags["accept"]
    if flags["update"] and (flags["ablate"] or flags["execute"] or flags["ignore_wording"]):
        raise BadInput("--update and --accept rewrite transcripts. Run them without the other replay options.")
    found = _recordings_in(names)
    output.require_not_an_input(junit, targets.files_of(names))
    if flags["fault"] or flags["fault_wait"] is not None:
        from agenc_es.commands._sweep import sweep

        return sweep(found, flags, as_json, junit)
    if flags["execute"]:
        plain.note("Tools run in a sandboxed scratch copy, with no network. Nothing outside the workspace is restored.")
    reports, causes = [], Causes()
    for report in _reports(found, flags):
        reports.append(report)
        same_as = causes.add(report.target, report.result, report.flag) if report.result is not None else ""
        if report.error:
            plain.note(report.error)
        elif not as_json:
            plain.say(_text(report, same_as))
            sys.stdout.flush()
        if len(found) > 1 and (len(reports) % 100 == 0 or (as_json and sys.stderr.isatty())):
            plain.note(f"replayed {len(reports)} of {len(found)}")
    if as_json:
        print(json.dumps(list(map(_json, reports))))
    for line in () if as_json else causes.summary():
        plain.note(line)
    if len(reports) > 1:
        counts = Counter(_outcome(report) for report in reports)
        failed = sum(not report.result for report in reports)
        plain.note(f"{', '.join(f'{number} {verdict}' for verdict, number in counts.items())}; {failed} failed")
    if junit:
        output.write([as_xml("agenc replay", list(map(_junit_case, reports)))], junit)
    return max(2 if report.result is None else int(not report.result) for report in reports)


def _recordings_in(names: tuple[str, ...]) -> list[str]:
    """A job's trials of other agents are skipped. A trial that is named by itself is kept, so that it is reported."""
    expanded = targets.expand(names)
    others = {each: agent for each in expanded if each not in names and (agent := _other_agent(each))}
    agents = ", ".join(dict.fromkeys(others.values()))
    if all(each in others for each in expanded):
        raise BadInput(f"There is nothing to replay: every trial is of {agents}. Read them with `agenc why` or `view`.")
    if others:
        plain.note(f"Skipping {count(len(others), 'trial')} of {agents}: only agenc's own runs can be replayed.")
    return [each for target in expanded if target not in others for each in _recordings(target)]


def _other_agent(target: str) -> str:
    if targets.is_folder(target) and not transcripts_in(Path(target)):
        with suppress(BadInput):  # it is reported with the other results
            run = targets.to_run(targets.load(target, salvage=True))
            if run.steps or run.agent not in ("", "agenc"):  # a trial of ours with no transcript has no steps
                return run.agent or "another agent"
    return ""


def _recordings(target: str) -> list[str]:
    """A trial stands for the transcripts in it. One that has none is kept, so that it is reported."""
    if not targets.is_folder(target):
        return [target]
    return list(map(str, transcripts_in(Path(target)))) or [target]


def _reports(found: Sequence[str], flags: Flags) -> Iterator[Report]:
    replay_one, workers = partial(_replay_one, flags), min(len(found), os.cpu_count() or 1)
    if workers == 1:
        yield from map(replay_one, found)
    else:
        from agenc_es.util.process_pool import ProcessPool  # slow to import, and one recording is the usual case

        with ProcessPool(workers) as pool:
            yield from pool.map(replay_one, found)


def _replay_one(flags: Flags, target: str) -> Report:
    began, updated = time.monotonic(), False
    try:
        source = targets.load(target)
        imported_runs.require_recording(source.log.records, "replay")
        if (
            flags["update"]
            and not agent_of(source.log.records)
            and (rewritten := _update(source, target, flags["accept"]))
        ):
            source, updated = rewritten, True
        replayed = api.run(
            source,
            flags["ablate"],
            flags["ignore_wording"],
            flags["execute"],
            flags["check"],
            agent=flags["agent"],
            paths=flags["with_paths"],
        )
        replayed = masked_reports.masked(replayed, target, source.log)
    except AgencError as error:
        return Report(target, None, message_naming(target, error))
    result = api.result_of(replayed, source.log, flags["expect"] or source.expect)
    plainly = not (flags["ablate"] or flags["execute"] or flags["agent"]) and _is_rewritable(target)
    flag = accept.flag_for(evolve(source, expect=result.expected or "")) if plainly and not result else None
    name, request = target if targets.is_path(target) else source.log.session, None if result else result.request
    commands = next_commands.for_request(name, request, own=not flags["agent"]) if request else []
    return Report(target, result, "", updated, time.monotonic() - began, flag, tuple(commands))


def _update(source: Transcript, target: str, behaviour_too: bool) -> Transcript | None:
    if not _is_rewritable(target):
        raise BadInput("--update and --accept rewrite plain transcript files. Export or unpack it first.")
    if rewritten := accept.updated(source) or (accept.accepted(source) if behaviour_too else None):
        output.write(transcript.lines(rewritten, with_files=True), target)
    return rewritten


def _is_rewritable(target: str) -> bool:
    return targets.is_path(target) and not target.endswith(".gz")


def _outcome(report: Report) -> str:
    if report.result is None:
        return "unreadable"
    return "check failed" if report.result.check_failed else report.result.verdict


def _text(report: Report, same_as: str) -> str:
    verdict, *details = str(report.result).split("\n")
    if same_as and report.result is not None:
        details = [f"at event {report.result.at}, for the same cause as {same_as}"]
    else:
        details += [f"$ {each}" for each in report.commands]
    headline = f"{verdict}  {report.target}" + "  (updated)" * report.updated
    return "\n".join([headline, *(indent(line, "  ") for line in details)])


def _json(report: Report) -> dict[str, object]:
    if report.result is None:
        return {
            "target": report.target,
            "verdict": None,
            "at": None,
            "event": None,
            "request": None,
            "passed": False,
            "error": report.error,
        }
    fields = asdict(report.result, filter=lambda field, _: field.name != "events")
    fields |= {"event": report.result.at, "accepted_by": report.flag or None}
    return {"target": report.target, **fields, "passed": report.result.passed, "updated": report.updated}


def _junit_case(report: Report) -> Case:
    problem = None
    if report.result is None:
        problem = Problem("error", report.error)
    elif not report.result.passed:
        problem = Problem("failure", _outcome(report), "\n$ ".join([str(report.result), *report.commands]))
    return Case("replay", report.target, f"{report.seconds:.3f}", problem)
