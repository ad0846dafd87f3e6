"""A hook's standard input and standard error. Its standard output goes through its keeper, as any command's does."""

import os
import tempfile
import threading
from pathlib import Path
from typing import Self

from agenc_es.events.facts import Output
from agenc_es.system.keeper.output_log import EXCERPT_BYTES
from agenc_es.util.redaction import RedactingStream, Redactor


class HookStreams:
    """`descriptors` are for the hook. No path leads to either, so no other command can read or forge them."""

    def __init__(self, stdin: bytes, folder: Path, redactor: Redactor) -> None:
        self._input = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._input.write(stdin)
        self._input.seek(0)
        source, sink = os.pipe()
        self.descriptors, self.stderr = (self._input.fileno(), sink), Output()
        self._reader = threading.Thread(target=self._read, args=(source, RedactingStream(redactor)), daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._input.close()
        os.close(self.descriptors[1])
        self._reader.join(1.0)  # the pipe has no writer left, unless a process could not be killed

    def _read(self, source: int, stream: RedactingStream) -> None:
        size, head, tail, chunk = 0, b"", b"", b"?"
        with open(source, "rb", buffering=0) as pipe:
            while chunk:
                data = stream.feed(chunk) if (chunk := pipe.read(2**16)) else stream.finish()
                room = EXCERPT_BYTES - len(head)
                size, head, tail = size + len(data), head + data[:room], (tail + data[room:])[-EXCERPT_BYTES:]
        self.stderr = Output.of(size, head, tail)
