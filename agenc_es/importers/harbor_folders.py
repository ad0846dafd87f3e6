"""Harbor's job and trial folders, ATIF files and other agents' logs, read into logs."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import evolve

from agenc_es.events.blob import Blob
from agenc_es.events.types import Document, TrajectoryImported, TrialImported
from agenc_es.importers import agent_logs, atif_links, log_files
from agenc_es.importers.atif import trial_files
from agenc_es.importers.atif_schema import MAX_PARTS, count_parts, require_readable
from agenc_es.projections import json_values
from agenc_es.store import imported_runs, transcript
from agenc_es.store.transcript import Transcript
from agenc_es.util import decoding, json_size
from agenc_es.util.errors import BadInput

MAX_BYTES = 128 * 2**20  # of one file, and of a trajectory with the files that it refers to
MAX_LINKS = 1000
_SEARCHED = 8  # how many folders deep a trial's logs are sought

_TRIAL_FILES = ("config.json", "exception.txt")
_VERIFIER = ("reward.json", "reward.txt", "test-stdout.txt", "test-stderr.txt")
_AGENT_OUTPUT = ("*.txt", "command-*/return-code.txt", "command-*/stdout.txt", "command-*/stderr.txt")
_OUTPUT_KEPT = 8000  # characters, from the end of each
_TRAJECTORY = ("trajectory.json", "trajectory.json.gz")
_TRANSCRIPT = ("transcript.jsonl", "transcript.jsonl.gz")


def is_trial(folder: Path) -> bool:
    if os.path.exists(folder / "trial.log") or _first(folder / "agent", _TRAJECTORY + _TRANSCRIPT):
        return True
    for path in filter(os.path.isfile, (folder / "config.json", folder / "result.json")):
        try:
            if "trial_name" in _object_in(path):
                return True
        except BadInput:
            if "__" in folder.name:  # named as a trial is, so its damage is worth reporting
                return True
    return False


def trials_in(job: Path) -> list[Path]:
    try:
        return [folder for folder in sorted(job.iterdir()) if os.path.isdir(folder) and is_trial(folder)]
    except OSError as error:
        raise BadInput(f"Cannot look in {job}: {error.strerror}. Check that folder.") from None


def read_job_file(path: Path) -> json_values.Json:
    """One of a job's own JSON files. Empty if it cannot be read."""
    with suppress(BadInput):
        if os.path.isfile(path) and not os.path.islink(path):
            return _object_in(path)
    return {}


def trajectory_in(folder: Path) -> Path | None:
    return _first(folder, _TRAJECTORY)


def read_file(path: Path) -> Transcript:
    """A transcript, an ATIF file or another agent's log, whichever it is."""
    if os.path.isfile(path) and transcript.is_transcript(decoding.start(path)):
        return transcript.read(path)
    content = _text(path) if os.path.isfile(path) else decoding.read(path, transcript.MAX_BYTES)  # a pipe is read once
    if transcript.is_transcript(content):
        return transcript.parse(content, str(path))
    if len(content) <= MAX_BYTES and agent_logs.format_of(content):
        log = imported_runs.log_of([_trajectory(path, content)], agent_logs.identity(content))
        return Transcript(log, label=path.name)
    if not content.lstrip().startswith(("{", "[")) or ".jsonl" in path.suffixes:
        cause = f"it begins with {content.lstrip()[:20]!r}" if content.strip() else "it is empty"
        advice = "Make one with `agenc export SESSION --format transcript`, or name a log of " + agent_logs.AGENTS + "."
        raise BadInput(f"{path} is not an agenc transcript, nor ATIF: {cause}. {advice}")
    if len(content) > MAX_BYTES:
        raise decoding.too_large(path, MAX_BYTES)
    return Transcript(imported_runs.log_of([_trajectory(path, content)]), label=path.name)


def read_trial(folder: Path, *, salvage: bool = False) -> Transcript:
    """For agenc's own trial, its transcript with the trial's files as a note. For any other, an imported log.

    With `salvage`, a transcript or a trajectory that cannot be read is noted, and the rest of the trial is kept.
    """
    documents, result = [], {}
    if os.path.lexists(path := folder / "result.json"):
        content = decoding.read(_inside(folder, path), MAX_BYTES)
        result = json_values.as_object(json_values.parse(content, str(path)))
        documents.append(Document(path=path.name, content=Blob.of(content.encode())))
    parts = [folder, *_steps(folder, result)]
    for path in _trial_paths(parts):  # tests print what they like, so bytes that are not text are replaced
        documents.append(_document(folder, path.relative_to(folder).as_posix(), MAX_BYTES, "replace"))
    name, trajectories = Path(os.path.abspath(folder)).name, list[TrajectoryImported]()

    @contextmanager
    def reading(path: Path) -> Iterator[None]:
        try:
            with json_size.within_memory(path):
                yield
        except BadInput as error:
            if not salvage:
                raise
            problem = str(error).replace(f"of {path}", "of it").replace(str(path), "It")
            documents.append(Document(path=path.relative_to(folder).as_posix(), problem=problem))

    if recorded := _first(folder / "agent", _TRANSCRIPT):
        with reading(recorded):
            files = trial_files(TrialImported(name=name, documents=tuple(documents)))
            return evolve(transcript.read(_inside(folder, recorded)), trial=files)
    converted = list[TrajectoryImported]()
    for part in parts:
        for paths in _records_of(part):
            found = []
            for path in paths:
                with reading(path):
                    found.append(_trajectory(path, _text(_inside(folder, path)), folder))
            for each in found:  # a step that resumed the session has the steps before it in its log
                trajectories = [x for x in trajectories if not atif_links.continues(each.documents, x.documents)]
                trajectories.append(each)
            if found:
                converted += found if paths == [trajectory_in(part / "agent")] else []
                break
    # Harbor's own files identify the trial, so that reading more of the agent's does not make it another session.
    session = imported_runs.id_of([TrialImported(name=name, documents=tuple(documents)), *converted])
    trial = TrialImported(name=name, documents=(*documents, *_agent_output(folder, parts)))
    return Transcript(imported_runs.log_of([trial, *trajectories], session))


def files_of(path: Path) -> list[Path]:
    """Every file that is read for a file, a trial, or a folder with a trajectory."""
    if not os.path.isdir(path):
        return [path, *_linked(path)]
    if not is_trial(path):
        return files_of(found) if (found := trajectory_in(path)) else []
    parts = [path, *_steps(path, {})]
    ours = {part: _first(part / "agent", _TRANSCRIPT) for part in parts}
    theirs = (each for part in parts if not ours[part] for paths in _records_of(part) for each in paths)
    recorded = (file for each in (*ours.values(), *theirs) if each for file in files_of(each))
    return [path / "result.json", *_trial_paths(parts), *_output_paths(parts), *recorded]


def _records_of(part: Path) -> Iterator[list[Path]]:
    """The files that may tell what another agent did in a trial or a step, the best first."""
    if trajectory := trajectory_in(part / "agent"):
        yield [trajectory]
    for place in (part / "agent", part / "artifacts"):
        if os.path.islink(place):
            continue
        with suppress(BadInput):  # there are too many files to search
            if place.name == "artifacts":
                named = (x for x in log_files.files_in(place, depth=_SEARCHED, hidden=True) if x.name in _TRAJECTORY)
                yield [x for x in named if '"schema_version"' in decoding.start(x)][:1]
            logs = log_files.logs_in(place, MAX_BYTES, depth=_SEARCHED, hidden=True)[0]
            for is_stream in (False, True):
                yield sorted((x for x in logs if logs[x].is_stream == is_stream), key=log_files.started)


def trajectories_in(folder: Path) -> list[Path]:
    """The ATIF files directly in a folder, except parts of another file and a transcript's own export."""
    exported = _TRAJECTORY if _first(folder, _TRANSCRIPT) else ()
    named = (x for x in folder.glob("*.json*") if x.name.endswith((".json", ".json.gz")) and x.name not in exported)
    parts = {path: set(_linked(path)) for path in sorted(named) if os.path.isfile(path) and _may_be_atif(path)}
    referred, found, taken = set[Path]().union(*parts.values()), [], set[Path]()
    # Files may refer to each other in a cycle.
    for path in sorted(parts, key=lambda each: (each in referred, -len(parts[each]))):
        if path not in taken:
            found.append(path)
            taken |= parts[path]
    return sorted(found)


def _may_be_atif(path: Path) -> bool:
    """A damaged file counts, so that it is reported."""
    with suppress(BadInput):
        return "steps" in _object_in(path)
    return True


def _linked(path: Path) -> list[Path]:
    if os.path.isfile(path) and not transcript.is_transcript(decoding.start(path)):
        with suppress(BadInput), json_size.within_memory(path):
            documents = _trajectory(path, _text(path)).documents
            return [path.parent / each.path for each in documents[1:] if each.content]
    return []


def _trial_paths(parts: list[Path]) -> list[Path]:
    verifier = [part / "verifier" / name for part in parts for name in _VERIFIER]
    return list(filter(os.path.lexists, [*(parts[0] / name for name in _TRIAL_FILES), *verifier]))


def _output_paths(parts: list[Path]) -> list[Path]:
    return [path for part in parts for pattern in _AGENT_OUTPUT for path in sorted(part.glob(f"agent/{pattern}"))]


def _agent_output(trial: Path, parts: list[Path]) -> Iterator[Document]:
    """The end of what the agent's process printed, and its return codes."""
    for path in _output_paths(parts):
        with suppress(BadInput):
            if len(text := decoding.read(_inside(trial, path), MAX_BYTES, "replace")) > _OUTPUT_KEPT:
                # Part of a secret cannot be recognised and masked, so the text starts after a cut word or key.
                text = re.sub(r"(?s)\A(?:(?:(?!-----BEGIN).)*?-----END|\S*)", "", text[-_OUTPUT_KEPT:])
            yield Document(path=path.relative_to(trial).as_posix(), content=Blob.of(text.encode()))


def transcripts_in(trial: Path) -> list[Path]:
    """What agenc recorded in a trial: one transcript, or one for each step of its task."""
    found = (_first(part / "agent", _TRANSCRIPT) for part in (trial, *_steps(trial, {})))
    return [path for path in found if path and os.path.isfile(path) and _is_within(trial, path)]


def _steps(trial: Path, result: json_values.Json) -> Iterator[Path]:
    """The folders of a multi-step task, in the order in which they ran."""
    ran = [json_values.at(step, "step_name") for step in json_values.as_list(result.get("step_results"))]
    yield from sorted(trial.glob("steps/*"), key=lambda x: (ran.index(x.name) if x.name in ran else len(ran), x.name))


def _object_in(path: Path) -> json_values.Json:
    with json_size.within_memory(path):
        return json_values.as_object(json_values.parse(decoding.read(path, MAX_BYTES), str(path)))


def _first(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((folder / name for name in names if os.path.lexists(folder / name)), None)


def _inside(folder: Path, path: Path) -> Path:
    """A folder that someone else filled must not make agenc read anything beyond it, or wait on a pipe."""
    try:
        within = _is_within(folder, path)
    except ValueError:  # a NUL or a lone surrogate
        raise BadInput("Its name is not one that a file can have.") from None
    if not within:
        raise BadInput(f"{path} leads outside its folder. Copy the file in.")
    if not os.path.isfile(path):
        raise BadInput(f"{path} is missing, or is not a plain file.")
    return path


def _is_within(folder: Path, path: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _document(folder: Path, name: str, limit: int, errors: str = "strict") -> Document:
    try:
        content = decoding.read(_inside(folder, folder / name), limit, errors)
    except BadInput as error:  # the id comes from the log, so the log must not say where the folder is
        return Document(path=name, problem=str(error).replace(str(folder / name), "It", 1))
    return Document(path=name, content=Blob.of(content.encode()))


def _text(path: Path) -> str:
    """An agent's log may be cut in the middle of a character. Any other file must be text."""
    text = decoding.read(path, MAX_BYTES, "replace")
    return decoding.read(path, MAX_BYTES) if "\ufffd" in text and not agent_logs.format_of(text) else text


def _trajectory(path: Path, content: str, trial: Path | None = None) -> TrajectoryImported:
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
        return keep(start if name == path.name else _document(path.parent, name, max(bytes_left, 0)))

    if format_ := agent_logs.format_of(content):
        root, files = log_files.subagent_files(path, content, format_)
        for file in files[:MAX_LINKS]:
            within = root if trial is None or _is_within(trial, root) else trial
            found = _document(within, os.path.relpath(file, within), max(bytes_left, 0), "replace")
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
