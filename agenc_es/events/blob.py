"""Large values, named by the SHA-256 of their content and read only when needed."""

import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from attrs import field, frozen

from agenc_es.util.errors import Damaged

MAX_BLOB_BYTES = 256 * 2**20
_PIECE_BYTES = 4 * 2**20


@frozen
class Blob:
    """Bytes that an event refers to. Two blobs are equal when their digests are."""

    digest: str
    _load: Callable[[str], bytes] = field(eq=False, repr=False)

    @classmethod
    def of(cls, content: bytes) -> Self:
        return cls(digest_of(content), lambda _: content)

    def read(self) -> bytes:
        return self._load(self.digest)

    def packed(self) -> bytes:
        return pack(self.read())


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def pack(content: bytes) -> bytes:
    if len(content) <= 2**13:  # most are, and setting up zlib's usual tables would take longer than the work
        packer = zlib.compressobj(6, wbits=13, memLevel=5)
        return packer.compress(content) + packer.flush()
    return zlib.compress(content, 6 if len(content) < 2**18 else 1)


def unpack(digest: str, packed: bytes | None) -> bytes:
    """The content of a stored blob, checked against its name. A large one is checked before it is held in memory."""
    size, last = check(digest, packed)
    return last if len(last) == size else zlib.decompress(packed or b"", bufsize=size)


def check(digest: str, packed: bytes | None) -> tuple[int, bytes]:
    """Raise `Damaged` unless a stored blob matches its name. Returns its size and its last piece."""
    if packed is None:
        raise Damaged(f"Blob {digest[:12]} is missing from the log. Use another copy of the run.")
    unpacker, hashed, size = zlib.decompressobj(), hashlib.sha256(), 0
    with suppress(zlib.error, TypeError):
        while True:
            piece = unpacker.decompress(packed, _PIECE_BYTES)
            hashed.update(piece)
            if (size := size + len(piece)) > MAX_BLOB_BYTES:
                limit = f"{MAX_BLOB_BYTES // 2**20} MiB, the most that a blob holds"
                raise Damaged(f"Blob {digest[:12]} is larger than {limit}. Use another copy of the run.")
            if unpacker.eof and hashed.hexdigest() == digest:
                return size, piece
            if unpacker.eof or not piece:
                break
            packed = unpacker.unconsumed_tail
    raise Damaged(f"Blob {digest[:12]} does not match its digest. Use another copy of the run.")
