"""A pool of processes that Ctrl-C stops quietly. The terminal sends it to every worker too."""

import signal
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class ProcessPool(ProcessPoolExecutor):
    """Ctrl-C reaches a worker only inside a task, which can then clean up. An idle one would print a traceback."""

    def submit(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        _block_interrupts(True)  # workers start here, and inherit this
        try:
            return super().submit(_interruptible, partial(function, *args, **kwargs))
        finally:
            _block_interrupts(False)


def _interruptible(task: Callable[[], R]) -> R:
    try:
        try:
            _block_interrupts(False)
            return task()
        finally:
            _block_interrupts(True)
    except KeyboardInterrupt:
        signal.raise_signal(signal.SIGINT)  # it stays pending, and stops each task that is already queued
        raise


def _block_interrupts(block: bool) -> None:
    if hasattr(signal, "pthread_sigmask"):  # Windows has none
        signal.pthread_sigmask(signal.SIG_BLOCK if block else signal.SIG_UNBLOCK, [signal.SIGINT])
