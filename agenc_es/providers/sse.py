"""Server-sent events, split on bytes: U+2028 is legal inside a JSON string, and a chunk may end anywhere."""

from collections.abc import Iterator

from agenc_es.providers.wire import Json, decode

_BOM = b"\xef\xbb\xbf"
_SLICE_BYTES = 2**16
_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")


class Splitter:
    """Yields the JSON object of each `data:` field. `malformed` says that one held something else."""

    def __init__(self) -> None:
        self.malformed = self.done = False
        self._line = bytearray()
        self._data: list[bytes] = []
        self._after_cr = False

    def feed(self, chunk: bytes) -> Iterator[Json]:
        """A whole body is taken a slice at a time: its lines take several times its own memory."""
        for start in range(0, len(chunk), _SLICE_BYTES):
            yield from self._feed(chunk[start : start + _SLICE_BYTES])

    def _feed(self, chunk: bytes) -> Iterator[Json]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        unfinished = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._line:
            lines[0], self._line = bytes(self._line + lines[0]), bytearray()
        self._line += unfinished
        for line in lines:
            if (line := line.removeprefix(_BOM)).startswith(b"data:"):
                self._data.append(line[5:])
            elif not line:
                yield from self._dispatch(whole=True)

    def finish(self) -> Iterator[Json]:
        """The last event, if only its blank line is missing."""
        if (line := bytes(self._line).removeprefix(_BOM)).startswith(b"data:"):
            self._data.append(line[5:])
        yield from self._dispatch(whole=False)

    def _dispatch(self, *, whole: bool) -> Iterator[Json]:
        lines, self._data = self._data, []
        if (event := _object(b"\n".join(lines))) is not None:
            yield event
            return
        self.done |= any(line.strip() == b"[DONE]" for line in lines)
        for number, line in enumerate(lines, 1):  # some servers put no blank line between events
            if (event := _object(line)) is not None:
                yield event
            elif (whole or number < len(lines)) and line.strip() not in (b"", b"[DONE]", b"null", b"ping"):
                self.malformed = True


def begins_a_stream(body: bytes) -> bool:
    """Whether these could be the first bytes of an event stream, however early it was cut."""
    start = body.removeprefix(_BOM).lstrip()[:6]
    return any(field.startswith(start) or start.startswith(field) for field in _FIELDS)


def _object(data: bytes) -> Json | None:
    try:
        value = decode(data.decode(errors="replace"))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
