"""A log with its secrets masked, for export.

Each secret is replaced by a mask of the same length: in events, in output, in requests, and across the deltas of a
stream. So the run makes the same decisions, and still replays.
"""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from attrs import evolve

from agenc_es.events import codec
from agenc_es.events import types as e
from agenc_es.events.blob import Blob, digest_of
from agenc_es.projections import requests
from agenc_es.projections.body_deltas import RequestEncoder
from agenc_es.projections.exchanges import exchanges
from agenc_es.projections.secret_masks import apply, count_secrets, field, masks_for
from agenc_es.projections.stream_text import DATA_LINE, edited, field_texts, strings
from agenc_es.providers.encoder import common_prefix
from agenc_es.replay import verdicts
from agenc_es.replay.strict import StrictWorld
from agenc_es.store.log import Log, from_row
from agenc_es.util.errors import Damaged

_RESPONSES = ("model_responded", "model_failed", "http_responded")
_STRUCTURAL = ("blob", "type", "kind", "status", "state", "effect", "verdict")


def masked(log: Log, *, with_files: bool, known: Collection[str] = ()) -> tuple[Log, int]:
    """The masked log, or the same log if it has no secret, and the number of secrets masked."""
    masks = masks_for(_texts(log, with_files), known)
    if not masks:
        return log, 0
    first, *rest = _rewritten(log, masks)
    if isinstance(agent := first.event, e.AgentStarted):
        return Log.of([evolve(first, event=evolve(agent, original=log.session)), *rest]), count_secrets(masks)
    result = verdicts.as_new_session(log, [first, *rest])
    # An excerpt may cut a secret in two, so the text shown to the model is rendered again from the masked outcomes.
    if verdicts.replay(log, ablate=None).verdict == "identical":
        again = verdicts.drive(StrictWorld(result.records, None, wording=False, reword=True))
        result = verdicts.as_new_session(log, again.records) if again.verdict == "identical" else result
    return result, count_secrets(masks)


def _texts(log: Log, with_files: bool) -> Iterator[str]:
    yield from _request_texts(log)
    for row in log.rows:
        if row.type != "model_requested":  # a request holds nothing that is not in another event
            yield from (container[key] for _, (container, key) in strings(json.loads(row.data)))
        if not row.type.endswith("_requested") and (with_files or row.type != "workspace_captured"):
            for digest in filter(log.packed, codec.blob_digests(row.data)):
                content = log.read_blob(digest)
                if row.type in _RESPONSES and (texts := field_texts(content)):
                    yield from texts.values()
                    content = DATA_LINE.sub(b"", content)
                yield content.decode(errors="surrogateescape")


def _request_texts(log: Log) -> Iterator[str]:
    """Each text in another agent's requests, once. No other event holds its prompts or its tools' results."""
    seen: set[str] = set()
    for exchange in exchanges(log.records):
        try:
            found = strings([json.loads(exchange.body)], opaque=())
            texts = [field(str(key), container[key]) for _, (container, key) in found if len(container[key]) > 3]
        except (ValueError, RecursionError):
            texts = [exchange.body.decode(errors="surrogateescape")]
        yield from (text for text in texts if text not in seen)
        seen.update(texts)


def _mask_stream(masks: dict[str, str], body: bytes) -> bytes:
    texts = field_texts(body)
    for secret, mask in masks.items():
        if any(secret in text for text in texts.values()):
            pattern = re.compile(re.escape(secret))
            body = edited(
                body, {path: [(*x.span(), mask) for x in pattern.finditer(text)] for path, text in texts.items()}
            )
            texts = field_texts(body)
    return body


def _mask_bytes(masks: dict[str, str], content: bytes) -> bytes:
    return apply(masks, content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _mask_event(masks: dict[str, str], value: Any) -> Any:
    """Mask only an event's text values: a secret may look like a field's name, a number or a digest."""
    if isinstance(value, dict):
        return {key: item if key in _STRUCTURAL else _mask_event(masks, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_mask_event(masks, item) for item in value]
    return apply(masks, value) if isinstance(value, str) else value


def _rewritten(log: Log, masks: dict[str, str]) -> Iterator[e.Record]:
    contents: dict[str, bytes] = {}
    bodies, previous = requests.bodies(log.records), b""
    sent, encoder = exchanges(log.records), RequestEncoder()

    def load(digest: str) -> bytes:
        return contents[digest] if digest in contents else log.read_blob(digest)

    for row, record in zip(log.rows, log.records, strict=True):
        if isinstance(request := record.event, e.ModelRequested):
            body = _mask_bytes(masks, bytes(next(bodies)[1]))
            shared, previous = common_prefix(previous[:-2], body[:-2]), body
            added = Blob.of(body[shared:])
            request = evolve(request, shared=shared, added=added, size=len(body), sha256=digest_of(body))
            yield evolve(record, event=request)
            continue
        if isinstance(request, e.HttpRequested):
            exchange = next(sent)
            headers = tuple((name, apply(masks, value)) for name, value in exchange.headers)
            path, body = apply(masks, request.path), _mask_bytes(masks, exchange.body)
            yield evolve(record, event=encoder.encode(request.provider, request.method, path, headers, body))
            continue
        data = codec.canonical(_mask_event(masks, json.loads(row.data)))
        for digest in codec.blob_digests(data):
            try:
                content = log.read_blob(digest)
            except Damaged:  # a workspace file that an earlier export left out
                continue
            clean = _mask_bytes(masks, _mask_stream(masks, content) if row.type in _RESPONSES else content)
            if clean != content:
                contents[digest_of(clean)] = clean
                data = data.replace(digest, digest_of(clean))
        yield from_row(row._replace(data=data), load)
