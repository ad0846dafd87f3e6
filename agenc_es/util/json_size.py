"""Limits on how much a JSON text holds, checked before it is parsed. `{},` is 3 bytes in a file, and 72 in memory."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from agenc_es.util.errors import BadInput

MAX_CONTAINERS = 4_000_000  # objects and arrays
MAX_VALUES = 25_000_000  # enough for a file that is all token ids

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_PIECE = re.compile(rf'(?:{_STRING.pattern}|[^"]{{1,1000}}){{1,1000}}', re.DOTALL)  # it never ends inside a string


class Total:
    """What several texts hold together."""

    def __init__(self) -> None:
        self._containers = self._values = 0

    def add(self, text: str, name: str) -> None:
        """Raise `BadInput`, and add nothing, if the text would take the total past a limit."""
        containers, values = self._containers, self._values
        for piece in _PIECE.finditer(text):
            bare = _STRING.sub("", piece[0])
            containers += bare.count("{") + bare.count("[")
            values += bare.count(",")
            if containers > MAX_CONTAINERS:
                raise too_many(name, MAX_CONTAINERS, "JSON objects and arrays")
            if values > MAX_VALUES:
                raise too_many(name, MAX_VALUES, "JSON values")
        self._containers, self._values = containers, values


def require_within_limits(text: str, name: str) -> None:
    """Strings are told from the rest only if the text is past a limit with their characters counted."""
    if len(text) > MAX_CONTAINERS and (
        text.count("{") + text.count("[") > MAX_CONTAINERS or text.count(",") > MAX_VALUES
    ):
        Total().add(text, name)


@contextmanager
def within_memory(name: object) -> Iterator[None]:
    """A file within every limit may still not fit in what the process is allowed."""
    try:
        yield
    except MemoryError as error:
        traceback.clear_frames(error.__traceback__)  # they hold what was read so far
        advice = "Raise its limit (`ulimit -v`, or the container's), or use a larger machine."
        raise BadInput(f"{name} needs more memory than agenc may use here. {advice}") from None


def too_many(name: str, limit: int, what: str) -> BadInput:
    return BadInput(f"{name} has more than {limit:,} {what}, the most that agenc reads. Is it the right file?")
