"""A turn's threads. Unlike those of `concurrent.futures`, one that is stuck can be abandoned, even at exit."""

import queue
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Task(Generic[T]):
    def __init__(self, work: Callable[[], T]) -> None:
        self.done, self._work = False, work
        self._results: list[T] = []
        self._error: BaseException | None = None

    def result(self) -> T:
        if self._error:
            raise self._error
        return self._results[0]

    def run(self) -> None:
        try:
            self._results.append(self._work())
        except BaseException as error:
            self._error = error
        self.done = True


class Workers:
    """Each task starts at once, on an idle thread if there is one. `ring` is called when it is done."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring, self._threads = ring, 0
        self._queue: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def start(self, work: Callable[[], T]) -> Task[T]:
        task = Task(work)
        self._queue.put(task.run)
        if not self._idle.acquire(blocking=False):
            self._threads += 1
            threading.Thread(target=self._serve, daemon=True).start()
        return task

    def close(self) -> None:
        """Each thread ends when its task does."""
        for _ in range(self._threads):
            self._queue.put(None)

    def _serve(self) -> None:
        for run in iter(self._queue.get, None):
            run()
            self._idle.release()
            self._ring()
