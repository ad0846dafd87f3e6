"""Finding the records in Harbor's job and trial folders, and reading a trial into a log."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import evolve

from agenc_es.events.blob import Blob
from agenc_es.events.types import Document, TrajectoryImported, TrialImported
from agenc_es.importers import atif_links, log_files, record_files
from agenc_es.importers.harbor_trial import trial_files
from agenc_es.projections import json_values
from agenc_es.store import imported_runs, transcript
from agenc_es.store.transcript import Transcript
from agenc_es.util import decoding, json_size
from agenc_es.util.errors import BadInput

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
            if "trial_name" in record_files.read_object(path):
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
            return record_files.read_object(path)
    return {}


def trajectory_in(folder: Path) -> Path | None:
    return _first(folder, _TRAJECTORY)


def read_trial(folder: Path, *, salvage: bool = False) -> Transcript:
    """For agenc's own trial, its transcript with the trial's files as a note. For any other, an imported log.

    With `salvage`, a transcript or a trajectory that cannot be read is noted, and the rest of the trial is kept.
    """
    documents, result = [], {}
    if os.path.lexists(path := folder / "result.json"):
        content = decoding.read(record_files.require_within(folder, path), record_files.MAX_BYTES)
        result = json_values.as_object(json_values.parse(content, str(path)))
        documents.append(Document(path=path.name, content=Blob.of(content.encode())))
    parts = [folder, *_steps(folder, result)]
    for path in _trial_paths(parts):  # tests print what they like, so bytes that are not text are replaced
        documents.append(
            record_files.read_document(folder, path.relative_to(folder).as_posix(), record_files.MAX_BYTES, "replace")
        )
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
            return evolve(transcript.read(record_files.require_within(folder, recorded)), trial=files)
    converted = list[TrajectoryImported]()
    for part in parts:
        for paths in _records_of(part):
            found = []
            for path in paths:
                with reading(path):
                    found.append(
                        record_files.imported_trajectory(
                            path, record_files.read_text(record_files.require_within(folder, path)), folder
                        )
                    )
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
        return [path, *record_files.linked_files(path)]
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
            logs = log_files.logs_in(place, record_files.MAX_BYTES, depth=_SEARCHED, hidden=True)[0]
            for is_stream in (False, True):
                yield sorted((x for x in logs if logs[x].is_stream == is_stream), key=log_files.started)


def trajectories_in(folder: Path) -> list[Path]:
    """The ATIF files directly in a folder, except parts of another file and a transcript's own export."""
    exported = _TRAJECTORY if _first(folder, _TRANSCRIPT) else ()
    named = (x for x in folder.glob("*.json*") if x.name.endswith((".json", ".json.gz")) and x.name not in exported)
    parts = {
        path: set(record_files.linked_files(path))
        for path in sorted(named)
        if os.path.isfile(path) and _may_be_atif(path)
    }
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
        return "steps" in record_files.read_object(path)
    return True


def _trial_paths(parts: list[Path]) -> list[Path]:
    verifier = [part / "verifier" / name for part in parts for name in _VERIFIER]
    return list(filter(os.path.lexists, [*(parts[0] / name for name in _TRIAL_FILES), *verifier]))


def _output_paths(parts: list[Path]) -> list[Path]:
    return [path for part in parts for pattern in _AGENT_OUTPUT for path in sorted(part.glob(f"agent/{pattern}"))]


def _agent_output(trial: Path, parts: list[Path]) -> Iterator[Document]:
    """The end of what the agent's process printed, and its return codes."""
    for path in _output_paths(parts):
        with suppress(BadInput):
            if (
                len(text := decoding.read(record_files.require_within(trial, path), record_files.MAX_BYTES, "replace"))
                > _OUTPUT_KEPT
            ):
                # Part of a secret cannot be recognised and masked, so the text starts after a cut word or key.
                text = re.sub(r"(?s)\A(?:(?:(?!-----BEGIN).)*?-----END|\S*)", "", text[-_OUTPUT_KEPT:])
            yield Document(path=path.relative_to(trial).as_posix(), content=Blob.of(text.encode()))


def transcripts_in(trial: Path) -> list[Path]:
    """What agenc recorded in a trial: one transcript, or one for each step of its task."""
    found = (_first(part / "agent", _TRANSCRIPT) for part in (trial, *_steps(trial, {})))
    return [path for path in found if path and os.path.isfile(path) and record_files.is_within(trial, path)]


def _steps(trial: Path, result: json_values.Json) -> Iterator[Path]:
    """The folders of a multi-step task, in the order in which they ran."""
    ran = [json_values.at(step, "step_name") for step in json_values.as_list(result.get("step_results"))]
    yield from sorted(trial.glob("steps/*"), key=lambda x: (ran.index(x.name) if x.name in ran else len(ran), x.name))


def _first(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((folder / name for name in names if os.path.lexists(folder / name)), None)
