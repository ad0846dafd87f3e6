"""What was typed in the terminal: an owner-only file with a line of JSON for each entry, which names its session."""

import json
import os
from collections import deque
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from agenc_es.store import lock
from agenc_es.util import line_files


class HistoryFile:
    def __init__(self, home: Path) -> None:
        self._path = home / "sessions" / "history"

    def latest(self, count: int) -> list[str]:
        """Newest first."""
        with self._path.open("rb") as file:
            return [text for _, text in map(_entry, reversed(deque(file, count))) if text]

    def add(self, session: str, text: str) -> None:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        with self._locked(), open(self._path, "a+b", opener=_owner_only) as file:
            line_files.append(file.fileno(), json.dumps({"session": session, "text": text}))

    def forget(self, sessions: Set[str], messages: Iterable[str]) -> None:
        """Remove the sessions' entries. 0.1.0's entries name no session, so those are matched against `messages`."""
        if not self._path.exists():
            return
        draft, typed = self._path.with_suffix(".draft"), cache(lambda: {message.strip() for message in messages})
        with self._locked():
            with self._path.open("rb") as old, open(draft, "wb", opener=_owner_only) as new:
                for line in old:
                    owner, text = _entry(line)
                    if text and (owner not in sessions if owner else text.strip() not in typed()):
                        new.write(line)
            draft.replace(self._path)

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if (descriptor := lock.acquire(self._path.with_suffix(".lock"), timeout=5)) is None:
            raise TimeoutError(f"Another agenc keeps {self._path} locked")
        try:
            yield
        finally:
            os.close(descriptor)


def _entry(line: bytes) -> tuple[str, str]:
    """A line's session and text. Both are empty for a line that a crash has cut."""
    with suppress(ValueError):
        match json.loads(line):
            case {"session": str(session), "text": str(text)}:
                return session, text
            case str(text):
                return "", text
    return "", ""


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
