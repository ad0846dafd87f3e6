"""The lines of a transcript after its header: each event, followed by the blobs that it is the first to use.

A line holds nothing that a reader can work out from earlier lines: no hash, no blob's digest and no request's size.
So a changed word changes only the lines that hold it.
"""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from json.encoder import encode_basestring
from typing import Any

from agenc_es.events.blob import MAX_BLOB_BYTES, check, digest_of, pack, unpack
from agenc_es.events.codec import canonical
from agenc_es.store.log import Log, Row, chain_hash

MAX_TEXT_BLOB = 2**20
MAX_TEXT = 64 * 2**20  # in one transcript. Later blobs are compressed
_FEW_SHARED = 256  # bytes: a request that shares no more with the last has another system prompt
_LINE_END = re.compile(r"(?<=\n)(?![\r\n])")
_JSON_LINE_END = re.compile(r'(?<=\\n)(?!\\n|\\?")|(?<=\},)(?=\{)|(?<="\], )(?=\[")')


class OverLimit(ValueError):
    """The lines hold more of something than any export does. The message names the limit."""


class _Requests:
    """Rebuilds the fields of each `model_requested` that follow from the request before it."""

    def __init__(self) -> None:
        self._body, self._prefix = bytearray(), ""
        self._hash, self._hashed = hashlib.sha256(), 0  # of the body's start, so that each byte is hashed about twice

    def shortened(self, data: dict[str, Any], added: bytes) -> dict[str, Any]:
        short = {key: value for key, value in data.items() if key not in ("size", "sha256")}
        if short["prefix"] == self._prefix:
            del short["prefix"]
        if short["shared"] > _FEW_SHARED:
            short["dropped"] = len(self._body) - short.pop("shared")
        return short if canonical(self.whole(short, added)) == canonical(data) else data

    def whole(self, data: dict[str, Any], added: bytes) -> dict[str, Any]:
        shared = data["shared"] if "shared" in data else len(self._body) - data["dropped"]
        if min(shared, len(self._body)) + len(added) > MAX_BLOB_BYTES:
            raise OverLimit(f"a request of over {MAX_BLOB_BYTES // 2**20} MiB")
        if shared < self._hashed:
            self._hash, self._hashed = hashlib.sha256(), 0
        self._hash.update(self._body[self._hashed : shared])
        self._body[shared:], self._hashed, self._prefix = added, shared, data.get("prefix", self._prefix)
        if "sha256" in data:
            return data
        (digest := self._hash.copy()).update(added)
        purpose = {"purpose": data["purpose"]} if "purpose" in data else {}
        start = {"prefix": self._prefix, "shared": shared, "added": data["added"]}
        return start | {"size": len(self._body), "sha256": digest.hexdigest()} | purpose


def lines(log: Log, *, with_files: bool) -> Iterator[str]:
    unwritten = {digest for digest, is_file in log.blobs() if with_files or not is_file}
    names, requests, room = dict[str, str](), _Requests(), MAX_TEXT
    for row in log.rows:
        data, blob_lines, taken = json.loads(row.data), list[str](), Counter[str]()
        if row.type == "model_requested":
            data = requests.shortened(data, log.read_blob(data["added"]["blob"]))
        for field, reference in _references(data):
            if (digest := reference["blob"]) in unwritten and (packed := log.packed(digest)) is not None:
                unwritten.remove(digest)
                content = unpack(digest, packed)
                if len(content) > min(MAX_TEXT_BLOB, room) or (text := _as_text(content)) is None:
                    blob_lines.append(canonical({"blob": digest, "zlib": base64.b64encode(packed).decode()}))
                else:
                    taken[field] += 1
                    names[digest] = f"{row.seq}{f'.{taken[field]}' * (taken[field] > 1)}/{field}"
                    blob_lines += [canonical({"blob": names[digest]}), *_text_lines(text)]
                    room -= len(content)
            reference["blob"] = names.get(digest, digest)
        yield canonical({"seq": row.seq, "time": row.time, "type": row.type, "data": data}) + "\n"
        yield from (line + "\n" for line in blob_lines)


def _text_lines(text: str) -> Iterator[str]:
    is_json = "\n" not in text and '":' in text
    pieces = (_JSON_LINE_END if is_json else _LINE_END).split(text)
    return (f'{{"text":{encode_basestring(piece)}}}' for piece in pieces if piece)


def _as_text(content: bytes) -> str | None:
    try:
        return None if b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None


def _references(value: Any, field: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each reference to a blob, with the name of its field or the path of its file."""
    if isinstance(value, list):
        for item in value:
            yield from _references(item, field)
    elif isinstance(value, dict) and "blob" in value:
        yield field, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _references(item, str(value.get("path", key)) if key == "content" else key)


class _TextLog(Log):
    """A log whose texts are compressed only when a store or an export asks for them."""

    def __init__(self, session: str, texts: Mapping[str, bytes], packed: Mapping[str, bytes]) -> None:
        super().__init__(session, [], lambda digest: pack(texts[digest]) if digest in texts else packed.get(digest))
        self._texts = texts

    def read_blob(self, digest: str) -> bytes:
        return self._texts[digest] if digest in self._texts else super().read_blob(digest)

    def verify(self) -> None:
        """A text's digest was worked out from it, so only the other blobs can fail to match."""
        self.verify_chain()
        for digest, optional in self.blobs():
            if digest not in self._texts and (not optional or self.packed(digest) is not None):
                check(digest, self.packed(digest))


class Reader:
    """Takes the lines one at a time. What is not of the format raises a built-in error, as early as it can be told."""

    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        self._texts: dict[str, bytearray] = {}
        self._packed: dict[str, bytes] = {}
        self._open = ""
        self._text_size = self._blobs_due = 0

    def add(self, line: str) -> None:
        if "text" in (item := json.loads(line)):
            self._add_text(str.encode(item["text"]))
        elif "blob" in item:
            if (due := self._blobs_due) == 0:
                raise ValueError("no event refers to this blob")
            self._blobs_due = due - 1
            if "zlib" in item:
                self._packed[item["blob"]] = base64.b64decode(item["zlib"], validate=True)
            else:
                self._open, self._texts[item["blob"]] = item["blob"], bytearray()
        else:
            self._blobs_due += line.count('"blob"')
            self.events.append(item | {"seq": int(item["seq"]), "time": str(item["time"]), "type": str(item["type"])})

    def _add_text(self, piece: bytes) -> None:
        if not piece:
            raise ValueError("no export has an empty piece")
        text, self._text_size = self._texts[self._open], self._text_size + len(piece)
        text += piece
        if len(text) > MAX_TEXT_BLOB:
            raise OverLimit(f"a text of over {MAX_TEXT_BLOB // 2**20} MiB")
        if self._text_size > MAX_TEXT:
            raise OverLimit(f"over {MAX_TEXT // 2**20} MiB of text")

    def log(self, session: str) -> Log:
        """An event of format 1 is whole, and brings its own hash."""
        digests = {name: digest_of(bytes(text)) for name, text in self._texts.items()}
        log = _TextLog(session, {digests[name]: bytes(text) for name, text in self._texts.items()}, self._packed)
        rows, requests = list[Row](), _Requests()
        for event in self.events:
            data = event["data"]
            if "hash" not in event:
                for _, reference in _references(data):
                    reference["blob"] = digests.get(reference["blob"], reference["blob"])
                if event["type"] == "model_requested":
                    data = requests.whole(data, log.read_blob(data["added"]["blob"]))
            fields = event["seq"], event["time"], event["type"], canonical(data)
            previous = rows[-1].hash if rows else ""
            rows.append(Row(*fields, str(event.get("hash") or chain_hash(previous, session, *fields))))
        log.rows = rows
        return log
