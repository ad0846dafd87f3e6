"""A program that calls `agenc_es.run`: eight runs at once, under an event loop. It prints what changed in it."""

import asyncio
import gc
import json
import logging
import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import agenc_es


def process_state():
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return {
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "folder": os.getcwd(),
        "environment": dict(os.environ),
        "process": [status["Name"], status.get("Umask"), Path("/proc/self/cmdline").read_bytes()],
        "collector": [gc.get_threshold(), gc.get_freeze_count(), gc.isenabled()],
        "recursion": sys.getrecursionlimit(),
        "streams": [sys.stdin, sys.stdout, sys.stderr, sys.stdout.errors],
        "logging": [logging.root.level, *logging.root.handlers],
        "warnings": [each for each in warnings.filters if each[2] is Warning],
        "threads": threading.active_count(),
        "descriptors": sorted(os.listdir("/proc/self/fd")),
        "children": psutil.Process().children(),
    }


def work(number):
    folder = Path(f"project-{number}")
    folder.mkdir()
    env = os.environ | {"NUMBER": str(number)}
    return agenc_es.run(f"Task {number}.", cwd=folder, env=env, **json.loads(sys.argv[1]))


async def main():
    with ThreadPoolExecutor(7) as pool:
        others = pool.map(work, range(1, 8))
        return [work(0), *others]


gc.disable()  # so that nothing is released only by luck
before = process_state()
results = asyncio.run(main())
give_up = time.monotonic() + 10
while (changed := {k: repr(v) for k, v in process_state().items() if v != before[k]}) and time.monotonic() < give_up:
    time.sleep(0.02)  # idle threads end by themselves
ended = [[each.exit_code, each.final_message] for each in results]
print(json.dumps({"changed": changed, "ended": ended, "unread": sys.stdin.read()}))
