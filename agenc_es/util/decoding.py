"""Reading text files in the encodings that editors use, and repairing text before it is sent."""

import gzip
import io
import json
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from agenc_es.util.errors import BadInput


def decode(data: bytes, errors: str = "strict") -> str:
    """UTF-8, UTF-16 or UTF-32, told apart by a byte order mark or by leading NULs. Line ends become LF."""
    text = data.decode(_encoding(data), errors)
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def _encoding(data: bytes) -> str:
    one_nul = 0 in data[:2] and data[:4].count(0) == 1  # as in the output of `find . -print0`, which is not UTF-16
    return "utf-8" if one_nul else json.detect_encoding(data)


def read(path: Path, limit: int, errors: str = "strict") -> str:
    """The text of a file, gzipped or not, of at most `limit` bytes."""
    with _open_within(path, limit) as file:
        data = file.read()
        try:
            return decode(data, errors)
        except UnicodeDecodeError as error:
            raise _not_text(path, data, data.count(b"\n", 0, error.start) + 1) from None


@contextmanager
def open_text(path: Path, limit: int) -> Iterator[TextIO]:
    """The same text as `read` gives, as a stream."""
    with _open_within(path, limit) as file:
        first = file.read(8_192)
        file.seek(0)
        with io.TextIOWrapper(file, _encoding(first)) as text:
            try:
                yield text
            except UnicodeDecodeError:
                file.seek(0)
                line = next((number for number, each in enumerate(file, 1) if not _is_utf8(each)), 1)
                raise _not_text(path, first, line) from None


@contextmanager
def _open_within(path: Path, limit: int) -> Iterator[Any]:
    """The file's unzipped bytes. If there are too many, they are refused before they are held in memory."""
    try:
        with path.open("rb") as file:
            if file.seekable() and (size := path.stat().st_size):
                if size > limit:
                    raise too_large(path, limit)
                source: Any = file
            else:  # a pipe or a device
                (held := io.BytesIO()).writelines(_pieces(file, path, limit))
                held.seek(0)
                source = io.BufferedReader(held)
            yield _MeasuredGzip(source, path, limit) if _is_zipped(source) else source
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"Cannot read {path}: {cause}. Check the path and the file.") from None
    except MemoryError:
        raise BadInput(f"There is not enough memory to read {path}. Is it the right file?") from None


class _MeasuredGzip(gzip.GzipFile):
    """Measuring can take seconds. So a text stream gets its first few MiB before that, which may show a fault."""

    def __init__(self, file: io.BufferedReader, path: Path, limit: int) -> None:
        super().__init__(fileobj=file, mode="rb")
        self._path, self._limit, self._is_measured = path, limit, False

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            self._measure()
        return super().read(size)

    def read1(self, size: int = -1) -> bytes:
        if self.tell() > min(self._limit, 4 * 2**20):
            self._measure()
        return super().read1(size)

    def _measure(self) -> None:
        if not self._is_measured:
            self._is_measured, place = True, self.tell()
            self.seek(0)
            deque(_pieces(self, self._path, self._limit), maxlen=0)
            self.seek(place)


def _pieces(file: io.BufferedIOBase, path: Path, limit: int) -> Iterator[bytes]:
    size = 0
    while piece := file.read(2**20):
        if (size := size + len(piece)) > limit:
            raise too_large(path, limit)
        yield piece


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _not_text(path: Path, data: bytes, line: int) -> BadInput:
    if b"\0" in data[:8_192]:
        return BadInput(f"{path} is not a text file. Is it the right one?")
    return BadInput(f"{path} is not UTF-8 text (line {line}). Save it as UTF-8, then try again.")


def start(path: Path) -> str:
    """The first few thousand characters of a file. Empty if it cannot be read, which `read` will explain."""
    try:
        with path.open("rb") as file:
            return decode((gzip.GzipFile(fileobj=file) if _is_zipped(file) else file).read(2**14), "replace")
    except (OSError, EOFError, zlib.error):
        return ""


def too_large(path: Path, limit: int) -> BadInput:
    return BadInput(f"{path} is larger than {limit // 2**20} MiB, the most that agenc reads. Is it the right file?")


def _is_zipped(file: io.BufferedReader) -> bool:
    return file.peek(2)[:2] == b"\x1f\x8b"


def well_formed(text: str) -> str:
    """Join surrogate pairs and replace lone halves, which providers and other readers refuse."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
