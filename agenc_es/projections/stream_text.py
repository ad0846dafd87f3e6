"""The texts that a streamed response spells out in fragments, so that a secret can be found and replaced in them."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from io import BytesIO
from typing import Any

_OPAQUE = ("native", "signature", "thought_signature", "encrypted_content", "data", "id", "sha256", "blob")
DATA_LINE = re.compile(rb"^(data: ?)(\{.*\})(?=\r?$)", re.MULTILINE)

StringRef = tuple[Any, Any]  # a container, and the key of a string in it
Edit = tuple[int, int, str]  # the start and end of some characters, and what replaces them


def strings(value: Any, path: str = "", opaque: Collection[str] = _OPAQUE) -> Iterator[tuple[str, StringRef]]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        inner = f"{path}.{key}" if isinstance(key, str) else path
        if isinstance(item, dict | list):
            yield from strings(item, inner, opaque)
        elif isinstance(item, str) and key not in opaque:
            yield inner, (value, key)


def _events(body: bytes) -> Iterator[tuple[re.Match[bytes], Any]]:
    """The events come one at a time, since a long reply has tens of thousands."""
    for found in DATA_LINE.finditer(body):
        try:
            event = json.loads(found[2])
        except (ValueError, RecursionError):
            continue
        yield found, event


def field_texts(body: bytes) -> dict[str, str]:
    """The text that each field's fragments spell, by the field's path."""
    texts: dict[str, bytearray] = defaultdict(bytearray)
    for _, event in _events(body):
        for path, (container, key) in strings(event):
            texts[path] += container[key].encode(errors="surrogatepass")
    return {path: text.decode(errors="surrogatepass") for path, text in texts.items()}


def edited(body: bytes, edits: Mapping[str, Iterable[Edit]]) -> bytes:
    """The stream with edits to its `field_texts`, given in order. An event that no edit changes keeps its bytes.

    A replacement of the same length is spread over the fragments as the old text was. Any other goes in the first.
    """
    pending, offsets = {path: deque(each) for path, each in edits.items()}, Counter[str]()
    if not any(pending.values()):
        return body
    result, copied = BytesIO(), 0
    for found, event in _events(body):
        changed = False
        for path, (container, key) in strings(event):
            if pending.get(path):
                fragment = container[key]
                container[key] = _edited_fragment(fragment, offsets[path], pending[path])
                offsets[path] += len(fragment)
                changed |= container[key] != fragment
        if changed:
            result.writelines([body[copied : found.start(2)], json.dumps(event).encode()])
            copied = found.end()
    result.write(memoryview(body)[copied:])
    return result.getvalue()


def _edited_fragment(fragment: str, offset: int, edits: deque[Edit]) -> str:
    """The edits that end in this fragment are removed from `edits`."""
    result, kept = "", 0
    while edits and edits[0][0] < offset + len(fragment):
        start, end, text = edits[0]
        first, last = max(0, start - offset), min(len(fragment), end - offset)
        share = (
            text[offset + first - start : offset + last - start]
            if len(text) == end - start
            else text * (start >= offset)
        )
        result, kept = result + fragment[kept:first] + share, max(kept, last)
        if end > offset + len(fragment):
            break
        edits.popleft()
    return result + fragment[kept:]
