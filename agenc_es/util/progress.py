"""Telling the user how far long work has come."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
FIRST_SECONDS, LATER_SECONDS = 2, 10


def with_progress(sessions: Sequence[T], doing: str, note: Callable[[str], None]) -> Iterator[T]:
    """Yield each session. Work that is soon done is not mentioned."""
    due = time.monotonic() + FIRST_SECONDS
    for done, session in enumerate(sessions):
        if time.monotonic() >= due:
            note(f"{doing}: {done:,} of {len(sessions):,} sessions. It is safe to interrupt this.")
            due = time.monotonic() + LATER_SECONDS
        yield session
