"""Whether today's event is the recorded one, and if not, how to show the difference."""

import json
from collections.abc import Iterator, Sequence
from difflib import unified_diff
from itertools import islice, zip_longest

from attrs import fields, frozen

from agenc_es.events import codec
from agenc_es.events import types as e
from agenc_es.events.parts import text_of
from agenc_es.projections import requests

MAX_DIFF_LINES = 30
MAX_LINE = 200

# External input is replayed from the recording, not compared. A request is compared by its digest.
_GIVEN: dict[type, set[str]] = {
    e.ModelRequested: {"shared", "added", "prefix"},
    e.ModelResponded: {"exchange", "price"},
    e.ModelFailed: {"exchange", "price"},
    e.PermissionDecided: {"paths"},
    e.ToolFinished: {"outcome"},
    e.CheckFinished: {"outcome"},
    e.HookFinished: {"outcome"},
}
# Each event's text, and the numbers that depend on the length of texts.
WORDS: dict[type, str] = {
    e.TurnStarted: "prompt",
    e.ModelFailed: "message",
    e.PermissionDecided: "reason",
    e.ToolFinished: "content",
    e.CheckFinished: "text",
    e.HookFinished: "text",
    e.CompactionFinished: "text",
    e.ReminderAdded: "text",
    e.WarningIssued: "text",
    e.TurnEnded: "message",
}
_SIZES: dict[type, set[str]] = {
    e.ModelRequested: {"size", "sha256"},
    e.ModelFailed: {"window", "estimate"},
    e.CompactionPlanned: {"estimate", "window", "replaces", "pieces", "piece_bytes"},
    e.CompactionFinished: {"replaces"},
}
# Added in format 2, so an older recording does not say what they would have been.
_NEWER = {"estimate", "test"}


@frozen
class Difference:
    """The first place where a replay differs from its recording."""

    at: int
    recorded: str
    today: str
    diff: str = ""


def instead_of(recorded: e.Record, today: str) -> Difference:
    return Difference(recorded.seq, headline(recorded.event), today)


def differing_fields(recorded: e.Event, today: e.Event, *, wording: bool, same_release: bool = True) -> list[str]:
    kind = type(recorded)
    if kind is not type(today):
        return ["type"]
    if recorded == today or isinstance(recorded, e.Input):
        return []
    skipped = _GIVEN.get(kind, set()) | (set() if wording else {WORDS.get(kind, ""), *_SIZES.get(kind, ())})
    if not same_release:
        skipped = skipped | {name for name in _NEWER if not getattr(recorded, name, None)}
    names = (field.name for field in fields(kind) if field.name not in skipped)
    return [name for name in names if getattr(recorded, name) != getattr(today, name)]


def explain(records: Sequence[e.Record], index: int, today: e.Event, names: list[str]) -> Difference:
    """`names` are the fields in which `today` differs from the record at `index`."""
    recorded, lines = records[index].event, list[str]()
    if isinstance(recorded, e.ModelRequested) and isinstance(today, e.ModelRequested) and "sha256" in names:
        previous = requests.last_body(records[:index])
        lines += _request_diff(*(previous[: each.shared] + each.added.read() for each in (recorded, today)))
    elif names != ["type"]:
        for name in names:
            lines += diff_lines(name, _shown(getattr(recorded, name)), _shown(getattr(today, name)))
    return Difference(records[index].seq, headline(recorded), headline(today), diff_text(lines))


def diff_text(lines: list[str]) -> str:
    """The lines of a diff as one text, cut to `MAX_DIFF_LINES`."""
    more = len(lines) - MAX_DIFF_LINES
    return "\n".join([*lines[:MAX_DIFF_LINES], f"... and {more} more lines"] if more > 0 else lines)


def headline(event: e.Event) -> str:
    match event:
        case e.ModelRequested():
            detail = f"for the {event.purpose}, {event.size} bytes"
        case e.ModelFailed():
            detail = f"{event.kind}: {event.message}"
        case e.RetryScheduled():
            detail = f"attempt {event.attempt} after {event.cause}"
        case e.ToolCalled():
            detail = f"{event.name} {event.arguments}"
        case e.PermissionDecided():
            detail = f"{event.verdict}: {event.reason}"
        case e.ToolFinished():
            detail = event.status
        case e.HookStarted():
            detail = f"{event.event}: {event.command}"
        case e.HookFinished():
            detail = f"{event.event}: {event.verdict}"
        case e.CompactionPlanned():
            detail = f"{event.cause}, about {event.estimate} of {event.window} tokens"
        case e.ReminderAdded() | e.WarningIssued():
            detail = event.kind
        case e.TurnEnded():
            detail = f"{event.reason}, exit {event.exit_code}"
        case _:
            return codec.name_of(event)
    return f"{codec.name_of(event)} ({' '.join(detail[:MAX_LINE].split())})"


def _shown(value: object) -> list[str]:
    if isinstance(value, tuple) and (text := text_of(value)) and len(value) == 1:
        return text.split("\n")
    return list(map(repr, value)) if isinstance(value, tuple) else str(value).split("\n")


def _request_diff(recorded: bytes, today: bytes) -> Iterator[str]:
    """Each setting that differs, and of each list only the first item that does."""
    try:
        old, new = dict(json.loads(recorded)), dict(json.loads(today))
    except (ValueError, TypeError, RecursionError):
        return
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if isinstance(before, list) and isinstance(after, list):
            pairs = ((at, *pair) for at, pair in enumerate(zip_longest(before, after)) if pair[0] != pair[1])
            for at, was, now in islice(pairs, 1):
                yield from diff_lines(f"{key}[{at}]", list(flattened(was)), list(flattened(now)))
        elif before != after:
            yield from diff_lines(key, list(flattened(before)), list(flattened(after)))


def flattened(value: object, name: str = "") -> Iterator[str]:
    """JSON as lines, with a text's own lines kept apart."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flattened(item, f"{name}.{key}" if name else str(key))
    elif value is not None:
        yield from (f"{name}: {value}" if name else str(value)).split("\n")


def diff_lines(title: str, recorded: list[str], today: list[str]) -> Iterator[str]:
    yield f"@@ {title} @@"
    lines = [line for line in islice(unified_diff(recorded, today, n=1, lineterm=""), 2, None) if line[:2] != "@@"]
    # In a long line, show the place where the first pair differs.
    was, now = (next((line[1:] for line in lines if line[0] == sign), "") for sign in "-+")
    first_difference = next((at for at, pair in enumerate(zip(was, now, strict=False)) if pair[0] != pair[1]), 0)
    start = max(0, (first_difference or min(len(was), len(now)) * (was[:1] == now[:1])) - MAX_LINE // 2)
    for line in lines:
        text = "..." + line[1 + start :] if start and line[0] != " " and len(line) > start else line[1:]
        yield f"{line[0]} {text[:MAX_LINE]}{'...' * (len(text) > MAX_LINE)}"
