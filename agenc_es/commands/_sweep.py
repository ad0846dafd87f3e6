"""`agenc replay --fault`: running the cases side by side, and reporting them."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from functools import lru_cache

from attrs import asdict, frozen

from agenc_es.commands._options import Flags
from agenc_es.importers import targets
from agenc_es.projections.exchanges import agent_of
from agenc_es.replay.faults import Fault
from agenc_es.replay.masked_reports import masker
from agenc_es.replay.other_agent.command import AgentCommand
from agenc_es.replay.sweep import Choice, OwnSweep, Sweep, SweepVerdict, parse_choice
from agenc_es.store import imported_runs
from agenc_es.store.log import Log
from agenc_es.ui import plain
from agenc_es.ui.junit import Case, Problem, as_xml
from agenc_es.util import output
from agenc_es.util.errors import AgencError, BadInput, message_naming
from agenc_es.util.process_pool import ProcessPool

WAIT_SECONDS = 60.0
_NOT_WITH_FAULTS = ("expect", "execute", "check", "accept", "update")


@frozen(kw_only=True)
class Row:
    """One case. A target that cannot be swept has one row, with no verdict and the error as its `detail`."""

    target: str
    fault: str | None = None
    at: int | None = None
    verdict: SweepVerdict | None = None
    detail: str
    seconds: float = 0.0

    @property
    def case(self) -> str:
        return f"{self.fault}@{self.at}" if self.fault else "sweep"


def sweep(found: Sequence[str], flags: Flags, as_json: bool, junit: str | None) -> int:
    if not flags["fault"]:
        raise BadInput("--fault-wait limits the wait after a fault. Add --fault.")
    agent: AgentCommand | None = flags["agent"]
    choices = list(map(parse_choice, flags["fault"]))
    if clash := next((name for name in _NOT_WITH_FAULTS if flags.get(name)), None):
        raise BadInput(f"--{clash} cannot be used with --fault, since each case must recover. Drop one or the other.")
    rows: list[Row] = []
    if not as_json:
        plain.note("Each case is KIND@N, where N is the model request that fails.")
    for row in _rows(found, _sweep_for(agent, flags), choices, waits=bool(agent)):
        if not row.verdict:
            plain.note(row.detail)
        elif not as_json:
            if len(found) > 1 and not (rows and rows[-1].target == row.target):
                plain.say(row.target)
            plain.say(f"{'  ' * (len(found) > 1)}{row.verdict:<17}{row.case:<21}{row.detail}")
            sys.stdout.flush()
        rows.append(row)
    if as_json:
        print(json.dumps([asdict(row) | {"request": row.at, "passed": row.verdict == "recovered"} for row in rows]))
    if len(rows) > 1:
        counts = Counter(row.verdict or "not swept" for row in rows)
        plain.note(", ".join(f"{number} {verdict}" for verdict, number in counts.items()))
    if junit:
        output.write([as_xml("agenc replay --fault", list(map(_junit_case, rows)))], junit)
    return max(int(row.verdict != "recovered") if row.verdict else 2 for row in rows)


def _sweep_for(agent: AgentCommand | None, flags: Flags) -> Sweep:
    if not agent:
        if flags["fault_wait"] is not None:
            raise BadInput("--fault-wait is for another agent's command. agenc's own runs do not really wait. Drop it.")
        if flags["with_paths"]:
            raise BadInput("--with has no effect here, since a sweep of agenc's own run does not run tools. Drop it.")
        return OwnSweep(flags["ablate"], flags["ignore_wording"])
    if flags["ablate"]:
        raise BadInput("--ablate changes agenc's own harness, not another agent. Drop it, or drop the command.")
    from agenc_es.replay.sweep_agent import AgentSweep  # only this starts processes

    wait = WAIT_SECONDS if flags["fault_wait"] is None else flags["fault_wait"]
    if not 0 < wait <= 86_400:
        raise BadInput(f"--fault-wait cannot be {wait:g}. Give a number of seconds above 0, and at most a day.")
    return AgentSweep(agent=agent, ignore_wording=flags["ignore_wording"], wait=wait, paths=flags["with_paths"])


def _rows(found: Sequence[str], unprepared: Sweep, choices: Sequence[Choice], *, waits: bool) -> Iterator[Row]:
    """A stall that is really waited out takes no processor, so those cases have workers of their own."""
    with ExitStack() as stack:

        def pool(workers: int) -> Executor:
            executor = stack.enter_context(ProcessPool(workers))
            stack.callback(executor.shutdown, cancel_futures=True)
            return executor

        busy = pool(os.cpu_count() or 1)
        idle = pool(3) if waits else busy
        for target in found:
            try:
                prepared, cases = busy.submit(_prepare, unprepared, target, choices).result()
                running: list[Future[Row]] = [
                    (idle if fault.kind == "stall" else busy).submit(_run, prepared, target, fault) for fault in cases
                ]
                yield from (each.result() for each in running)
            except AgencError as error:
                yield Row(target=target, detail=message_naming(target, error))


@lru_cache(maxsize=1)
def _log(target: str) -> Log:
    log = targets.load(target).log
    imported_runs.require_recording(log.records, "replay")
    return log


def _prepare(unprepared: Sweep, target: str, choices: Sequence[Choice]) -> tuple[Sweep, list[Fault]]:
    if isinstance(unprepared, OwnSweep) and agent_of(_log(target).records):
        raise BadInput("This is a recording of another agent. Give its command: `--fault KIND -- COMMAND`.")
    return unprepared.prepare(_log(target), choices)


def _run(prepared: Sweep, target: str, fault: Fault) -> Row:
    began = time.monotonic()
    outcome = prepared.run(_log(target), fault)
    seconds = round(time.monotonic() - began, 3)
    detail = outcome.detail
    if outcome.verdict != "recovered":  # it may quote the run
        detail = masker(target, _log(target), [detail])(detail)
    return Row(target=target, fault=fault.kind, at=fault.at, seconds=seconds, verdict=outcome.verdict, detail=detail)


def _junit_case(row: Row) -> Case:
    problem = None
    if not row.verdict:
        problem = Problem("error", row.detail)
    elif row.verdict != "recovered":
        problem = Problem("failure", row.verdict, f"{row.detail}\nThe fault was in request {row.at}.")
    return Case(row.target, row.case, f"{row.seconds}", problem)
