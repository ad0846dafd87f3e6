"""What ten times the size costs. The two sizes are measured by turns, since a machine's speed drifts."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median

from agenc_es.store.store import Store
from agenc_es.system.workspace_capture import Capture
from agenc_es.util.redaction import Redactor
from benchmarks.measure import Row, blind_model, command, kilobytes, rig, step, timed, turn
from tests.rig import trials

Measures = dict[str, Callable[[], float]]
ROUNDS = 3
MOST, MOST_MEMORY = 12, 1.15  # times as much


def growth() -> Iterator[Row]:
    for prepare, size, unit in (_run, 200, "steps"), (_job, 445, "trials"), (_workspace, 5_000, "files"):
        with ExitStack() as stack:
            both = prepare(stack, size), prepare(stack, 10 * size)
            for name in both[0]:
                rounds = [[measures[name]() for measures in both] for _ in range(ROUNDS)]
                small, large = map(median, zip(*rounds, strict=True))
                most = MOST_MEMORY if "memory" in name else MOST
                yield Row(
                    f"{name}: {size:,} to {10 * size:,} {unit}", large / small, most, f"{small:,.2f} to {large:,.2f}"
                )


def _run(stack: ExitStack, steps: int) -> Measures:
    agenc, url = stack.enter_context(rig()), stack.enter_context(blind_model(steps))
    peak = turn(agenc, url).peak_mb
    return {
        "live peak memory, MB": lambda: peak,
        "disk, KB": lambda: kilobytes(agenc.home),
        "replay, s": lambda: command(agenc, "replay", "last").seconds,
        "export a transcript, s": lambda: command(agenc, "export", "last", "--format", "transcript").seconds,
        "export ATIF, s": lambda: command(agenc, "export", "last", "--format", "atif").seconds,
        "resume, s": lambda: turn(agenc, url, "-c").seconds,
    }


def _job(stack: ExitStack, size: int) -> Measures:
    agenc = stack.enter_context(rig())
    run = trials.trajectory(trials.user(), *(trials.bash(step(n), "x" * 1_000) for n in range(20)), trials.reply())
    for number in range(size):
        trials.trial(agenc.work / "job", f"task{number // 5}__{number}", run, reward=float(number % 7 > 0))
    return {"report, s": lambda: command(agenc, "report", "job").seconds}


def _workspace(stack: ExitStack, size: int) -> Measures:
    agenc, stores, captures = stack.enter_context(rig()), itertools.count(), list[Capture]()
    (agenc.work / ".gitignore").write_text("*.log\nbuild/\n")
    for number in range(size):
        (folder := agenc.work / str(number // 50)).mkdir(exist_ok=True)
        (folder / f"{number}.py").write_text(f"value = {number}\n" * 60)
    time.sleep(0.1)  # a file that has only just changed is read again

    def first() -> float:
        keep = partial(stack.enter_context(Store(agenc.folder / str(next(stores)))).keep, "0" * 16)
        captures[:] = [Capture(str(agenc.work), None, excluded=(), redactor=Redactor(), keep=keep)]
        return timed(captures[0].changes)

    def again() -> float:
        return median(timed(captures[0].changes) for _ in range(3))

    return {"first capture, s": first, "capture with no change, s": again}
