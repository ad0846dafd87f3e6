"""Workspace capture in a large tree: beside `git status`, and in the gap between a reply and the next request."""

import subprocess
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

from agenc_es.system.workspace_capture import Capture
from agenc_es.util.redaction import Redactor
from benchmarks.measure import Row, rig, step, timed
from tests.rig.agenc import DONE, Agenc
from tests.rig.model import Reply

FILES, FILES_PER_FOLDER = 50_000, 20
ROUNDS = STEPS = 15
REPLY_SECONDS = 0.5


def capture() -> Iterator[Row]:
    with rig() as agenc:
        _fill(agenc)
        unchanged = Capture(str(agenc.work), None, excluded=(), redactor=Redactor(), keep=lambda blobs: blobs)
        first = timed(unchanged.changes)
        rounds = [(timed(unchanged.changes), timed(lambda: _git(agenc, "status"))) for _ in range(ROUNDS)]
        ours, git = map(median, zip(*rounds, strict=True))
        detail = f"{ours:.3f} s over {git:.3f} s; the first capture took {first:.1f} s"
        yield Row(f"capture of {FILES:,} unchanged files, over git status", ours / git, 2, detail)

        without = _step_gap(agenc, REPLY_SECONDS, captured=False)
        gap, instant = (_step_gap(agenc, seconds, captured=True) for seconds in (REPLY_SECONDS, 0))
        detail = f"{gap * 1e3:.1f} ms, and {without * 1e3:.1f} ms without; {instant * 1e3:.0f} ms after instant replies"
        yield Row("share of that capture in the step gap", max(0, gap - without) / ours, 0.05, detail)


def _fill(agenc: Agenc) -> None:
    for number in range(FILES // FILES_PER_FOLDER):
        (folder := Path(agenc.work, f"package{number // 50}", f"module{number % 50}")).mkdir(parents=True)
        for each in range(FILES_PER_FOLDER):
            (folder / f"file{each}.py").write_text(f"value = {each}\n")
    (agenc.work / ".gitignore").write_text("*.pyc\nbuild/\n")
    time.sleep(1)  # git reads again any file that is from the same second as its index
    _git(agenc, "init")
    _git(agenc, "add", ".")
    _git(agenc, "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "commit", "-m", "Add the files")


def _git(agenc: Agenc, *arguments: str) -> None:
    subprocess.run(["git", *arguments], cwd=agenc.work, env=agenc.env, check=True, capture_output=True)


def _step_gap(agenc: Agenc, reply_seconds: float, *, captured: bool) -> float:
    """The median time from the end of a reply to the next request, with one command in between."""
    agenc.configure(f"capture_workspace = {str(captured).lower()}\n")
    ran = agenc.run([*(Reply(shell=step(number), delay=reply_seconds) for number in range(STEPS)), DONE])
    assert ran.code == 0, ran.err
    return float(median(after.received - before.answered for before, after in pairwise(ran.model.requests)))
