"""Mapping a function over a list in forked processes. Only commands use it: a library must not fork its caller."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from multiprocessing import get_context
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import TypeVar

from agenc_es.util.errors import AgencError

T = TypeVar("T")
R = TypeVar("R")

_REPORTED = AgencError, OSError, MemoryError  # the errors that a command explains without a traceback
MOST_WORKERS = 8
ITEMS_PER_WORKER = 16  # with fewer, a worker costs more than it saves


@contextmanager
def mapped(function: Callable[[T], R], items: Sequence[T]) -> Iterator[Iterator[R]]:
    """The results, in order. Leaving the block ends the workers.

    Each worker takes every nth item and has a pipe of its own, so it waits once it is a full pipe ahead, and it ends
    if this process dies. The standard library's pools do neither.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if (count := min(cores, MOST_WORKERS, len(items) // ITEMS_PER_WORKER)) < 2:
        yield map(function, items)
        return
    context, workers = get_context("fork"), dict[Connection, BaseProcess]()
    with ExitStack() as stack:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # workers keep it blocked, and so stay quiet
        try:
            for number in range(count):
                reader, writer = map(stack.enter_context, context.Pipe(duplex=False))
                share = items[number::count]
                worker = context.Process(target=_work, args=(function, share, writer, [*workers, reader]))
                worker.start()
                stack.callback(worker.join)
                stack.callback(worker.kill)
                writer.close()
                workers[reader] = worker
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield _results(items, workers)


def _work(function: Callable[[T], R], items: Sequence[T], writer: Connection, inherited: list[Connection]) -> None:
    for reader in inherited:
        reader.close()
    with suppress(BrokenPipeError):
        try:
            for item in items:
                writer.send(function(item))
        except _REPORTED as error:
            writer.send(error)


def _results(items: Sequence[T], workers: dict[Connection, BaseProcess]) -> Iterator[R]:
    for item, reader in zip(items, cycle(workers)):
        try:
            result = reader.recv()
        except (EOFError, OSError):
            workers[reader].join()
            code = workers[reader].exitcode or 0
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            advice = "Check that the machine has memory to spare, or run the command on that alone."
            raise AgencError(f"The process that was reading {item} {cause}. {advice}") from None
        if isinstance(result, _REPORTED):
            raise result
        yield result
