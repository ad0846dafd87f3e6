"""Exporting a run as ATIF or as a transcript, with its secrets masked.

`known` are values to mask wherever they are: those of secret variables.
"""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from attrs import evolve

from agenc_es.events.blob import Blob
from agenc_es.events.types import Document, Imported
from agenc_es.importers import atif, atif_links, targets
from agenc_es.projections import atif_export, json_values
from agenc_es.projections.secret_masks import apply, apply_to_field, count_secrets, field, masks_for
from agenc_es.replay import masking
from agenc_es.replay.minimize import minimized
from agenc_es.replay.verdicts import replay
from agenc_es.store import imported_runs, transcript
from agenc_es.store.transcript import Transcript
from agenc_es.util import output
from agenc_es.util.errors import BadInput
from agenc_es.util.words import count

_NOT_RECOVERED = (
    " Only a fix to how agenc handles a provider's error or a full context can make it pass: "
    "a replay keeps the run's own limits, such as --max-retries. "
    "If the model was at fault, retry with `agenc fork`, and export the run that succeeds with --check."
)


def export_run(
    target: str,
    format_: str,
    destination: str | None,
    note: Callable[[str], None],
    *,
    with_files: bool = False,
    expect: str | None = None,
    label: str | None = None,
    check: str | None = None,
    minimize: bool = False,
) -> None:
    """Write `target` to `destination`, or to standard output. The keyword arguments apply to transcripts only."""
    source = targets.load(target)
    output.require_not_an_input(destination, targets.files_of((target,), atif=True))
    source.log.verify()
    known = targets.secrets_of(target if targets.is_path(target) else source.log.session)
    is_imported, consequence = bool(imported_runs.events_of(source.log.records)), ""
    if format_ == "atif":
        text, secrets = as_atif(source, known)
        output.write([text], destination)
        for warning in targets.to_run(source).warnings if is_imported else ():
            note(f"warning: {warning}")
    else:
        if check and masks_for([check], known):
            raise BadInput(
                "The check holds a secret, which the transcript would give away. Leave it out of the command."
            )
        with_files = with_files or bool(check)
        exported, secrets = as_transcript(source, with_files=with_files, known=known)
        exported = evolve(exported, check=source.check if check is None else check)
        if minimize:  # after masking, since a shortened output may hold half of a secret
            exported = minimized(exported, source.log, note)
        exported = evolve(exported, expect=expect or source.expect, label=label or source.label)
        output.write(transcript.lines(exported, with_files=with_files), destination)
        if expect and not is_imported and (today := replay(exported.log).verdict) != expect:
            advice = _NOT_RECOVERED * (expect == "recovered" and today == "identical")
            note(f"warning: the transcript expects {expect} but replays as {today}, so it fails today.{advice}")
        if exported.log.session != source.log.session:
            consequence = f", so the export is a new session, {exported.log.session}"
    if secrets:
        note(f"Masked {count(secrets, 'secret')}{consequence}.")


def as_atif(source: Transcript, known: Collection[str] = ()) -> tuple[str, int]:
    """The text of an ATIF v1.8 file, and the number of secrets that were masked in it."""
    if events := imported_runs.events_of(source.log.records):
        document, secrets = atif.document_of(events)[0], 0
    else:
        log, secrets = masking.masked(source.log, with_files=False, known=known)
        document = atif_export.trajectory_of(targets.run_of(source.log.session, log.records))
        if source.trial:
            document["extra"][atif.TRIAL] = dict(source.trial)
    masks = masks_for(_texts(document), known)
    return atif_export.dumps(_masked(masks, document)), secrets + count_secrets(masks)


def as_transcript(source: Transcript, *, with_files: bool, known: Collection[str] = ()) -> tuple[Transcript, int]:
    """The transcript, which is a new session if its log had to be masked, and the number of masked secrets."""
    if events := imported_runs.events_of(source.log.records):
        events, secrets = _masked_events(events, known)
        log = imported_runs.log_of(events) if secrets else source.log
    else:
        log, secrets = masking.masked(source.log, with_files=with_files, known=known)
    # A recorded run names its original in its first event. An import's events have no place for that.
    reason = f"masked from {source.log.session}" if events else "masked"
    redriven = tuple(dict.fromkeys(source.redriven + (reason,) * bool(secrets)))
    masks = masks_for((text for content in source.trial.values() for text in _searchable_texts(content)), known)
    trial = {path: _masked_file(masks, content) for path, content in source.trial.items()}
    return evolve(source, log=log, redriven=redriven, trial=trial), secrets + count_secrets(masks)


def _masked_events(events: Sequence[Imported], known: Collection[str]) -> tuple[list[Imported], int]:
    contents = (atif_links.text_in(each) for event in events for each in event.documents if each.content)
    masks = masks_for((text for content in contents for text in _searchable_texts(content)), known)

    def clean(document: Document) -> Document:
        content = document.content and Blob.of(_masked_file(masks, atif_links.text_in(document)).encode())
        return evolve(document, path=apply(masks, document.path), content=content)

    return [evolve(event, documents=tuple(map(clean, event.documents))) for event in events], count_secrets(masks)


def _searchable_texts(content: str) -> Iterator[str]:
    """JSON's escapes can hide a secret from a search of the file's own text."""
    try:
        yield from _texts(json_values.parse(content, ""))
    except BadInput:
        plain = []
        for line in content.split("\n"):  # an agent's log is JSON line by line
            if (value := _line_value(line)) is None:
                plain.append(line)
            yield from _texts(value)
        yield "\n".join(plain)


def _line_value(line: str) -> Any:
    with suppress(BadInput):
        return json_values.parse(line, "") if line.startswith("{") else None
    return None


def _masked_file(masks: dict[str, str], content: str) -> str:
    with suppress(BadInput):
        parsed = json_values.parse(content, "")
        if (clean := _masked(masks, parsed)) != parsed:
            return json.dumps(clean, indent=2 if "\n" in content.strip() else None)
    return apply(masks, "\n".join(_masked_line(masks, line) for line in content.split("\n")))


def _masked_line(masks: dict[str, str], line: str) -> str:
    value = _line_value(line) if masks else None
    return json.dumps(clean) if (clean := _masked(masks, value)) != value else line


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (key, field(key, item)) if isinstance(item, str) else (key, *_texts(item))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def _masked(masks: dict[str, str], value: Any) -> Any:
    if masks and isinstance(value, dict):
        return {
            apply(masks, key): apply_to_field(masks, key, item) if isinstance(item, str) else _masked(masks, item)
            for key, item in value.items()
        }
    if masks and isinstance(value, list | tuple):
        return [_masked(masks, item) for item in value]
    return apply(masks, value) if isinstance(value, str) else value
