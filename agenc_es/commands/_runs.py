"""Reading the many runs of a job for a command: on every core, in order, and with progress on a terminal."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from agenc_es.importers.rewards import RewardChoice
from agenc_es.util import parallel

T = TypeVar("T")
R = TypeVar("R")

_FEWEST_SHOWN = 20  # runs: fewer are read before a line of progress could be


@contextmanager
def read_each(
    read: Callable[[T], R], items: Sequence[T], choice: RewardChoice, *, prints: bool = False
) -> Iterator[Iterator[R]]:
    """`read` may run in another process, so it returns what is kept of a run, and changes nothing but `choice`.

    `prints` says that the caller prints as it goes. A pager may then have the terminal, if the output is a pipe.
    """

    def results(pairs: Iterable[tuple[R, set[str]]]) -> Iterator[R]:
        for result, names in pairs:
            choice.names |= names
            yield result

    piped = prints and stat.S_ISFIFO(os.fstat(1).st_mode)
    with parallel.mapped(lambda item: (read(item), choice.names), items) as pairs:
        yield results(pairs if piped else with_counter(pairs, len(items)))


def with_counter(runs: Iterable[T], total: int) -> Iterator[T]:
    """The line is there only while the next run is awaited, so it never mixes with what the caller prints."""
    if total < _FEWEST_SHOWN or not sys.stderr.isatty():
        yield from runs
        return
    remaining = iter(runs)
    for done in range(total):
        line = f"agenc: read {done:,} of {total:,} runs"
        try:
            print(line, end="\r", file=sys.stderr, flush=True)
            run = next(remaining)
        finally:
            print(" " * len(line), end="\r", file=sys.stderr, flush=True)
        yield run
