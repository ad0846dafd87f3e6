"""Print each figure beside its target. The replies are scripted, and the jobs and workspaces are generated."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from agenc_es.events.log import Log
from agenc_es.events.redaction import Redactor
from agenc_es.events.store import Store
from agenc_es.tools.capture import Capture
from benchmarks.measure import blind_model, command, kilobytes, libraries_of, python, step, timed, turn
from tests.rig import trials
from tests.rig.agenc import BYPASS, DONE, Agenc, sh

Row = tuple[str, str, bool]  # what, the figures, whether the target is met


@contextmanager
def rig() -> Iterator[Agenc]:
    with tempfile.TemporaryDirectory() as folder:
        agenc = Agenc(Path(folder))
        agenc.replays = False
        yield agenc
        agenc.close()


def replay() -> Iterator[Row]:
    with rig() as agenc:
        live = turn(agenc, agenc.serve([*(sh(step(n)) for n in range(200)), DONE], bytes_per_token=20).url).seconds
        for name, target in ("a transcript", agenc.export()), ("a session", "last"):
            took = command(agenc, "replay", target, rounds=5).seconds
            yield (
                f"replay of {name}, 200 steps",
                f"{took:.2f} s, {took / live:.2f} of {live:.2f} s live",
                took <= live / 5,
            )


def launch() -> Iterator[Row]:
    ours, theirs = [], []
    for _ in range(9):
        with rig() as agenc:
            model, began = agenc.serve([DONE]), time.monotonic()
            agenc("-p", BYPASS, *agenc.flags(model), "Go.")
            ours.append(model.requests[0].received - began)
            theirs.append(python(agenc, "-c", "import openai, os; os._exit(0)").seconds)
    figures = f"{min(ours):.2f} s; importing the SDK {min(theirs):.2f} s"
    yield "launch to the first request, in a new store", figures, min(ours) <= min(theirs) + 0.3


def start() -> Iterator[Row]:
    with rig() as agenc:
        with blind_model(10) as url:
            turn(agenc, url)
        records = agenc.log().records
        with Store(agenc.home) as store:
            for _ in range(4_999):
                store.add(Log.of(records), str(agenc.work), imported=False)
        command(agenc, "ls")  # a run would have left its own summary
        for arguments in "--help", "ls", "show last":
            importing = f"import os, {', '.join(libraries_of(agenc, *arguments.split()))}; os._exit(0)"
            pairs = [
                (command(agenc, *arguments.split()).seconds, python(agenc, "-c", importing).seconds) for _ in range(21)
            ]
            ours, theirs = (1e3 * min(column) for column in zip(*pairs, strict=True))
            yield (
                f"agenc {arguments}, 5,000 sessions",
                f"{ours:.0f} ms; its libraries {theirs:.0f} ms",
                ours <= theirs + 50,
            )


def _of_a_run(steps: int) -> dict[str, float]:
    with rig() as agenc, blind_model(steps) as url:
        return {
            "live peak memory, MB": turn(agenc, url).peak_mb,
            "disk, KB": kilobytes(agenc.home),
            "replay, s": command(agenc, "replay", "last", rounds=3).seconds,
            "export a transcript, s": command(agenc, "export", "last", "--format", "transcript", rounds=3).seconds,
            "export ATIF, s": command(agenc, "export", "last", "--format", "atif", rounds=3).seconds,
            "resume, s": turn(agenc, url, "-c").seconds,
        }


def _of_a_job(size: int) -> dict[str, float]:
    run = trials.trajectory(trials.user(), *(trials.bash(step(n), "x" * 1_000) for n in range(20)), trials.reply())
    with rig() as agenc:
        for number in range(size):
            trials.trial(agenc.work / "job", f"task{number // 5}__{number}", run, reward=float(number % 7 > 0))
        return {"report, s": command(agenc, "report", "job").seconds}


def _of_a_workspace(size: int) -> dict[str, float]:
    with rig() as agenc:
        (agenc.work / ".gitignore").write_text("*.log\nbuild/\n")
        for number in range(size):
            (folder := agenc.work / str(number // 50)).mkdir(exist_ok=True)
            (folder / f"{number}.py").write_text(f"value = {number}\n" * 60)
        time.sleep(0.1)  # a file that has only just changed is read again
        firsts = []
        for attempt in range(3):
            with Store(agenc.folder / f"store-{attempt}") as store:
                keep = partial(store.keep, "0" * 16)
                capture = Capture(str(agenc.work), None, excluded=(), redactor=Redactor(), keep=keep)
                firsts.append(timed(capture.changes))
        return {
            "first capture, s": median(firsts),
            "capture with no change, s": median(timed(capture.changes) for _ in range(9)),
        }


def growth() -> Iterator[Row]:
    for measure, size, unit in (_of_a_run, 200, "steps"), (_of_a_job, 445, "trials"), (_of_a_workspace, 5_000, "files"):
        small, large = measure(size), measure(10 * size)
        for name in small:
            ratio, most = large[name] / small[name], 1.15 if "memory" in name else 12
            figures = f"{small[name]:,.2f} to {large[name]:,.2f}, {ratio:.2f} times"
            yield f"{name}: {size:,} to {10 * size:,} {unit}", figures, ratio <= most


if __name__ == "__main__":
    parts = {part.__name__: part for part in (launch, replay, start, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only, missed = parser.parse_args().only, 0
    for part in [parts[only]] if only else parts.values():
        for what, figures, met in part():
            print(f"{'met   ' if met else 'MISSED'}  {what:<52}  {figures}", flush=True)
            missed += not met
    raise SystemExit(bool(missed))
