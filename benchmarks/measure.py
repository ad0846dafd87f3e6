"""Timing whole processes, and a model server that takes no time of its own."""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.rig.agenc import BYPASS, Agenc
from tests.rig.model import stream_halves
from tests.rig.wires import WIRES, Call, Turn, new_id

# A child's peak memory starts from its parent's, so each is started by a process that has next to none.
_LAUNCH = """
import os, sys, time
began = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - began, used.ru_maxrss / 1e3, status)
"""


class Row(NamedTuple):
    """A figure, which meets its target if it is no larger. It is a ratio unless it has a unit."""

    what: str
    figure: float
    target: float
    detail: str  # what was measured to get it
    unit: str = ""

    @property
    def met(self) -> bool:
        return self.figure <= self.target

    def __str__(self) -> str:
        figure, target = f"{self.figure:.2f} {self.unit}", f"target {self.target:g} {self.unit}"
        return f"{'met' if self.met else 'MISSED':<7} {self.what:<62} {figure:<10} {target:<14} {self.detail}"


class Took(NamedTuple):
    seconds: float
    peak_mb: float


@contextmanager
def rig() -> Iterator[Agenc]:
    with tempfile.TemporaryDirectory() as folder:
        agenc = Agenc(Path(folder), cold=True)  # a fork of a process that has its imports would hide their cost
        agenc.replays = False
        yield agenc
        agenc.close()


def python(agenc: Agenc, *arguments: object, rounds: int = 1) -> Took:
    """The median of several runs of this Python, as a whole process."""
    argv, runs = [sys.executable, "-IS", "-c", _LAUNCH, sys.executable, *map(str, arguments)], []
    for _ in range(rounds):
        ran = subprocess.run(argv, env=agenc.env, cwd=agenc.work, stdin=subprocess.DEVNULL, capture_output=True)
        seconds, peak, status = map(float, ran.stdout.split())
        assert status == 0, ran.stderr.decode()
        runs.append(Took(seconds, peak))
    return Took(*map(median, zip(*runs, strict=True)))


def command(agenc: Agenc, *arguments: object, rounds: int = 1) -> Took:
    return python(agenc, "-m", "agenc_es", *arguments, rounds=rounds)


def libraries_of(agenc: Agenc, *arguments: str) -> list[str]:
    """Every module that a command loads, but for agenc's own."""
    stderr = agenc(*arguments, env={"PYTHONVERBOSE": "1"}).err
    return [name for name in re.findall(r"^import '([\w.]+)'", stderr, re.MULTILINE) if not name.startswith("agenc_es")]


def turn(agenc: Agenc, url: str, *flags: str) -> Took:
    model = "--model", "scripted", "--base-url", f"{url}/v1"
    return command(agenc, "-p", BYPASS, "--output-format", "json", *model, *flags, "Run what you are given.")


def step(number: int) -> str:
    """A command that prints 1 KB."""
    return f"printf 'step %d ran %01000d\\n' {number} 0"


def kilobytes(path: Path) -> float:
    return sum(os.lstat(file).st_size for file in (path, *path.rglob("*")) if file.is_file()) / 1e3


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@contextmanager
def blind_model(steps: int) -> Iterator[str]:
    """Asks for `steps` commands, then answers. The tests' server checks each request, which grows with the run."""
    counter = itertools.count()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:  # agenc asks for the model's window
            self.wfile.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")

        def do_POST(self) -> None:
            tokens, number = len(self.rfile.read(int(self.headers["Content-Length"]))) // 4, next(counter)
            calls = [Call(new_id("call_"), "exec_command", json.dumps({"cmd": step(number)}))] * (number < steps)
            asked = {"model": "scripted", "stream_options": {"include_usage": True}}
            reply = Turn(asked, "" if calls else "Done.", "", calls, None, tokens, 0, 10)
            body = b"".join(itertools.chain(*stream_halves(WIRES["/chat/completions"], reply, None)))
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
