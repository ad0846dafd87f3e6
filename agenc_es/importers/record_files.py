"""Reading one transcript, ATIF file or other agent's log, with the files that it refers to, within limits."""

import os
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from agenc_es.events.blob import Blob
from agenc_es.events.types import Document, TrajectoryImported
from agenc_es.importers import agent_logs, atif_links, log_files
from agenc_es.importers.atif_schema import MAX_PARTS, count_parts, require_readable
from agenc_es.projections import json_values
from agenc_es.store import imported_runs, transcript
from agenc_es.store.transcript import Transcript
from agenc_es.util import decoding, json_size
from agenc_es.util.errors import BadInput

MAX_BYTES = 128 * 2**20  # of one file, and of a trajectory with the files that it refers to
MAX_LINKS = 1000


def read_file(path: Path) -> Transcript:
    """A transcript, an ATIF file or another agent's log, whichever it is."""
    if os.path.isfile(path) and transcript.is_transcript(decoding.start(path)):
        return transcript.read(path)
    content = (
        read_text(path) if os.path.isfile(path) else decoding.read(path, transcript.MAX_BYTES)
    )  # a pipe is read once
    if transcript.is_transcript(content):
        return transcript.parse(content, str(path))
    if len(content) <= MAX_BYTES and agent_logs.format_of(content):
        log = imported_runs.log_of([imported_trajectory(path, content)], agent_logs.identity(content))
        return Transcript(log, label=path.name)
    if not content.lstrip().startswith(("{", "[")) or ".jsonl" in path.suffixes:
        cause = f"it begins with {content.lstrip()[:20]!r}" if content.strip() else "it is empty"
        advice = "Make one with `agenc export SESSION --format transcript`, or name a log of " + agent_logs.AGENTS + "."
        raise BadInput(f"{path} is not an agenc transcript, nor ATIF: {cause}. {advice}")
    if len(content) > MAX_BYTES:
        raise decoding.too_large(path, MAX_BYTES)
    return Transcript(imported_runs.log_of([imported_trajectory(path, content)]), label=path.name)


def linked_files(path: Path) -> list[Path]:
    """The files that are read along with this one, such as its subagents' logs."""
    if os.path.isfile(path) and not transcript.is_transcript(decoding.start(path)):
        with suppress(BadInput), json_size.within_memory(path):
            documents = imported_trajectory(path, read_text(path)).documents
            return [path.parent / each.path for each in documents[1:] if each.content]
    return []


def read_object(path: Path) -> json_values.Json:
    with json_size.within_memory(path):
        return json_values.as_object(json_values.parse(decoding.read(path, MAX_BYTES), str(path)))


def require_within(folder: Path, path: Path) -> Path:
    """A folder that someone else filled must not make agenc read anything beyond it, or wait on a pipe."""
    try:
        within = is_within(folder, path)
    except ValueError:  # a NUL or a lone surrogate
        raise BadInput("Its name is not one that a file can have.") from None
    if not within:
        raise BadInput(f"{path} leads outside its folder. Copy the file in.")
    if not os.path.isfile(path):
        raise BadInput(f"{path} is missing, or is not a plain file.")
    return path


def is_within(folder: Path, path: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def read_document(folder: Path, name: str, limit: int, errors: str = "strict") -> Document:
    try:
        content = decoding.read(require_within(folder, folder / name), limit, errors)
    except BadInput as error:  # the id comes from the log, so the log must not say where the folder is
        return Document(path=name, problem=str(error).replace(str(folder / name), "It", 1))
    return Document(path=name, content=Blob.of(content.encode()))


def read_text(path: Path) -> str:
    """An agent's log may be cut in the middle of a character. Any other file must be text."""
    text = decoding.read(path, MAX_BYTES, "replace")
    return decoding.read(path, MAX_BYTES) if "\ufffd" in text and not agent_logs.format_of(text) else text


def imported_trajectory(path: Path, content: str, trial: Path | None = None) -> TrajectoryImported:
    """A file that could not be turned into a run is refused here, before it can be stored."""
    json_size.require_within_limits(content, str(path))
    linked, bytes_left, total = list[Document](), MAX_BYTES - len(content), json_size.Total()

    def keep(document: Document) -> Document:
        nonlocal bytes_left
        if not linked:
            total.add(content, str(path))
        if document.content:
            try:
                total.add(atif_links.text_in(document), atif_links.TOGETHER)
                bytes_left -= len(document.content.read())
            except BadInput as error:
                document = Document(path=document.path, problem=str(error))
        linked.append(document)
        return document

    def follow(name: str) -> Document:
        if len(linked) >= MAX_LINKS:
            raise BadInput(f"At most {MAX_LINKS} are followed.")
        start = Document(path=name, problem="It is where the trajectory began.")
        return keep(start if name == path.name else read_document(path.parent, name, max(bytes_left, 0)))

    if format_ := agent_logs.format_of(content):
        root, files = log_files.subagent_files(path, content, format_)
        for file in files[:MAX_LINKS]:
            within = root if trial is None or is_within(trial, root) else trial
            found = read_document(within, os.path.relpath(file, within), max(bytes_left, 0), "replace")
            keep(evolve(found, path=os.path.relpath(file, path.parent)))
        rest = (os.path.relpath(each, path.parent) for each in files[MAX_LINKS:][:1])
        linked += [Document(path=name, problem=f"At most {MAX_LINKS} are followed.") for name in rest]
    elif "_trajectory_ref" in content:
        atif_links.resolve_links(content, str(path), follow)
    else:
        count_parts(require_readable(json_values.parse(content, str(path)), str(path)), str(path))
    documents = Document(path="", content=Blob.of(content.encode())), *linked
    marks = sum(x.content.read().count(mark) for x in documents if format_ and x.content for mark in b"{,\n")
    if marks > MAX_PARTS:  # a log with fewer cannot have too many parts, so it need not be converted twice
        try:
            atif_links.from_documents(documents)
        except BadInput as error:
            raise BadInput(str(error).replace("The log", str(path), 1)) from None
    return TrajectoryImported(documents=documents)
