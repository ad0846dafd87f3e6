"""Keeping the harness's own keys out of everything it records.

A key is known here only by a fingerprint, so the keeper (the process that supervises a command and filters its output)
never holds one. The keeper imports this module, which therefore uses only the standard library.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

MIN_KEY_LENGTH = 16  # anything shorter may be a placeholder such as "none", and replacing it would damage other text
MARK = b"[key withheld]"
_PREFIX_BYTES = 4
# Colour codes, as grep puts around a match, perhaps cut short; and the NULs between characters of UTF-16 or UTF-32.
_IGNORED = re.compile(rb"\x1b(?:\[[0-9;]*[mK]|\(B|\[?[0-9;]*\Z)|\0(?<!\0\0)\0{0,2}(?!\0)")
_CONTEXT = 128  # bytes already returned that may be the start of a key, with its colour codes


class Fingerprint(NamedTuple):
    start: str  # the first bytes, in hex
    length: int
    sha256: str


def _sha256(data: bytes) -> str:
    import hashlib  # it is a quarter of a keeper's memory, and most output holds nothing that starts like a key

    return hashlib.sha256(data).hexdigest()


class Redactor:
    def __init__(self, fingerprints: Iterable[Fingerprint] = ()) -> None:
        self.fingerprints = sorted(fingerprints, key=lambda each: -each.length)

    @classmethod
    def of(cls, keys: Iterable[str], shortest: int = MIN_KEY_LENGTH) -> Self:
        encoded = {key.encode(errors="replace") for key in keys if len(key) >= shortest}
        return cls(Fingerprint(key[:_PREFIX_BYTES].hex(), len(key), _sha256(key)) for key in encoded)

    def add(self, keys: Iterable[str], shortest: int = MIN_KEY_LENGTH) -> None:
        self.fingerprints = Redactor({*self.fingerprints, *Redactor.of(keys, shortest).fingerprints}).fingerprints

    def spans(self, data: bytes) -> tuple[list[tuple[int, int]], int]:
        """The span of each key, ignoring colours and NULs, and the offset from which the rest may be part of one."""
        if b"\x1b" not in data and b"\0" not in data:
            return self._spans(data)
        bare = _IGNORED.sub(b"", data)
        found, undecided = self._spans(bare)
        if not found and undecided == len(bare):
            return [], len(data)
        ignored = {at for code in _IGNORED.finditer(data) for at in range(*code.span())}
        offsets = [at for at in range(len(data) + 1) if at not in ignored]
        return [(offsets[start], offsets[end - 1] + 1) for start, end in found], offsets[undecided]

    def _spans(self, data: bytes) -> tuple[list[tuple[int, int]], int]:
        found, undecided = [], len(data)
        for start, length, sha256 in self.fingerprints:
            prefix = bytes.fromhex(start)
            at = data.find(prefix)
            while 0 <= at <= len(data) - length:
                if _sha256(data[at : at + length]) == sha256:
                    found.append((at, at + length))
                at = data.find(prefix, at + 1)
            while at >= 0 and len(data[at:].split()[0]) < len(data) - at:  # a key has no white space in it
                at = data.find(prefix, at + 1)
            if at >= 0:
                undecided = min(undecided, at)
        return sorted(found), undecided

    def finds(self, data: bytes) -> bool:
        return bool(self.fingerprints and self.spans(data.replace(b"\0", b""))[0])  # quick for a large binary file

    def clean(self, data: bytes) -> bytes:
        stream = RedactingStream(self)
        return stream.feed(data) + stream.finish()

    def clean_text(self, text: str) -> str:
        return self.clean(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")


class RedactingStream:
    """Replaces keys in data that comes in chunks.

    Only what follows a key's first four bytes is held back, so a prompt that ends in "s" is not delayed. A key split
    within those bytes loses all but them.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._sent = b""  # the last few bytes returned
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        if not self._redactor.fingerprints:
            return chunk
        data, position = self._sent + self._held + chunk, len(self._sent)
        spans, undecided = self._redactor.spans(data)
        pieces = []
        for start, end in spans:
            pieces += [data[position:start], MARK] if end > position else []
            position = max(position, end)
        end = max(position, undecided)
        self._sent, self._held = data[max(0, end - _CONTEXT) : end], data[end:]
        return b"".join([*pieces, data[position:end]])

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return held
