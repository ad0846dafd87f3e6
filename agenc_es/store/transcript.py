"""A session as one JSON Lines file: a header, then the events with the blobs they need."""

import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TextIO

from attrs import frozen

from agenc_es.events.codec import canonical
from agenc_es.events.types import FORMAT_VERSION
from agenc_es.store import transcript_text
from agenc_es.store.log import SESSION_ID, Log
from agenc_es.store.transcript_text import OverLimit
from agenc_es.util import decoding
from agenc_es.util.errors import BadInput, Damaged

FORMAT = "agenc-transcript"
MAX_BYTES = 1024 * 2**20
MAX_EVENTS = 1_000_000
_MAX_BLANK = 2**20  # characters in blank lines, which an editor may add and no export has
VERDICTS = ("identical", "recovered", "diverged")
_MALFORMED = (ValueError, LookupError, TypeError, OverflowError, RecursionError)
_RESTORE = "Restore it from version control, or export the run again."


@frozen
class Transcript:
    """A log with its header's notes: the verdict its replay must give, a label, and why it was made by a replay.

    `trial` holds what Harbor recorded around the run: the text of its files, by path.
    `check` is a command that `replay --execute` runs afterwards.
    """

    log: Log
    expect: str = ""
    label: str = ""
    redriven: tuple[str, ...] = ()
    trial: Mapping[str, str] = {}
    check: str = ""

    @classmethod
    def with_notes(cls, log: Log, notes: Mapping[str, Any]) -> Self:
        redriven = tuple(map(str, notes.get("redriven", ())))
        trial = {path: str(content) for path, content in notes.get("trial", {}).items()}
        label, check = str(notes.get("label", "")), str(notes.get("check", ""))
        return cls(log, notes.get("expect", ""), label, redriven, trial, check)

    @property
    def notes(self) -> dict[str, Any]:
        notes = {"expect": self.expect, "label": self.label, "redriven": self.redriven, "trial": self.trial}
        return {key: value for key, value in (notes | {"check": self.check}).items() if value}


def lines(transcript: Transcript, *, with_files: bool) -> Iterator[str]:
    log = transcript.log
    header = {"format": FORMAT, "version": FORMAT_VERSION, "session": log.session, "events": len(log.rows)}
    yield canonical(header | {"hash": log.rows[-1].hash} | transcript.notes) + "\n"
    yield from transcript_text.lines(log, with_files=with_files)


def read(path: Path) -> Transcript:
    with decoding.open_text(path, MAX_BYTES) as text:
        return _parse(text, str(path))


def is_transcript(content: str) -> bool:
    return f'"{FORMAT}"' in content[:4096].lstrip().partition("\n")[0]


def parse(content: str, name: str) -> Transcript:
    return _parse(io.TextIOWrapper(io.BytesIO(content.encode(errors="replace")), "utf-8"), name)


def _parse(text: TextIO, name: str) -> Transcript:
    """Read a transcript and check it against its hash."""
    if not is_transcript(text.read(4096)):
        raise BadInput(f"{name} is not an agenc transcript. Make one with `agenc export SESSION --format transcript`.")
    text.seek(0)
    header: dict[str, Any] = {}
    reader = transcript_text.Reader()
    for number, line in _numbered_lines(text, name):
        try:
            if not header:
                header = _checked(json.loads(line), name)
            else:
                reader.add(line)
        except OverLimit as error:
            raise _over_limit(name, error) from None
        except _MALFORMED:
            cause = "is the start of a merge conflict" if line.startswith("<<<<<<<") else "is cut short or changed"
            raise Damaged(f"Line {number} of {name} {cause}. {_RESTORE}") from None
        if len(reader.events) > header["events"]:
            raise Damaged(f"{name} has more than its {header['events']} events. {_RESTORE}")
    if len(reader.events) != header["events"] or not reader.events:
        raise Damaged(f"{name} has {len(reader.events)} of its {header['events']} events. {_RESTORE}")
    changed = f"It does not match the hash in its header: it was edited or cut short after the export. {_RESTORE}"
    try:
        log = reader.log(header["session"])
        if log.rows[-1].hash != header.get("hash", reader.events[-1].get("hash")):
            raise Damaged(changed)
        log.verify()
    except Damaged as error:
        raise Damaged(f"{name}: {error}") from None
    except OverLimit as error:
        raise _over_limit(name, error) from None
    except _MALFORMED:
        raise Damaged(f"{name}: {changed}") from None
    return Transcript.with_notes(log, header)


def _numbered_lines(text: TextIO, name: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. A long one is read whole only if its start is an unfinished JSON object."""
    blank = 0
    for number, line in enumerate(iter(lambda: text.readline(_MAX_BLANK), ""), 1):
        if not line.isspace():
            yield number, line + text.readline() if line[-1] != "\n" and _is_unfinished(line) else line
        elif (blank := blank + len(line)) >= _MAX_BLANK:
            raise _over_limit(name, f"{_MAX_BLANK // 2**20} MiB or more of blank lines")


def _is_unfinished(start: str) -> bool:
    try:
        json.JSONDecoder().raw_decode(start := start.lstrip())
    except _MALFORMED:
        return start.startswith("{")
    return False


def _over_limit(name: str, what: object) -> Damaged:
    return Damaged(f"{name} has {what}, which is more than a transcript may hold. {_RESTORE}")


def _checked(header: dict[str, Any], name: str) -> dict[str, Any]:
    if header["version"] > FORMAT_VERSION:
        raise BadInput(
            f"{name} uses transcript format {header['version']}, but this agenc reads up to {FORMAT_VERSION}. "
            "Upgrade agenc, then run the command again."
        )
    if (expect := header.get("expect", "")) not in ("", *VERDICTS):
        raise BadInput(f"{name} expects the verdict {expect!r}. Change it to one of {', '.join(VERDICTS)}.")
    if header["format"] != FORMAT or not SESSION_ID.fullmatch(header["session"]):
        raise ValueError
    if int(header["events"]) > MAX_EVENTS:
        raise OverLimit(f"over {MAX_EVENTS:,} events")
    if not isinstance(header.get("trial", {}), dict):
        raise TypeError
    return header | {"events": int(header["events"]), "redriven": list(header.get("redriven", ()))}
