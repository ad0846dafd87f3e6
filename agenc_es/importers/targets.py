"""Loading a target: a file, a trial's or job's folder, a session's id, a prefix of one, or `last`."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import evolve

from agenc_es.config.home import agenc_home, store_containing
from agenc_es.events.types import Record
from agenc_es.importers import harbor_folders, log_files, record_files
from agenc_es.importers.harbor_trial import with_trial
from agenc_es.projections import own_run
from agenc_es.projections.exchanges import agent_of
from agenc_es.projections.run import Run, Unreadable
from agenc_es.store import imported_runs
from agenc_es.store.transcript import Transcript
from agenc_es.util.errors import BadInput
from agenc_es.util.json_size import within_memory
from agenc_es.util.secret_names import secret_values

LOG_DEPTH = 4


def load_runs(target: str) -> Iterator[Run | Unreadable]:
    """Yield one run, or each trial of a job. Raises `BadInput` if the target as a whole cannot be read."""
    for each in expand((target,), atif=True):
        yield load_run(each, target)


def load_run(each: str, target: str) -> Run | Unreadable:
    """One of the names that `target` expands to."""
    try:
        with within_memory(each):
            run = to_run(load(each, salvage=True))
    except BadInput as error:
        if each == target:
            raise
        return Unreadable(os.path.basename(each), str(error))
    run = evolve(run, target=each if is_path(each) else run.id)
    return evolve(run, name=each) if is_path(each) and not run.trial else run


def to_run(source: Transcript) -> Run:
    from agenc_es.importers.atif import imported_run  # it imports the config, for prices. A replay needs neither

    log = source.log
    if events := imported_runs.events_of(log.records):
        run = imported_run(log.session, events)
        return run if run.trial else evolve(run, name=source.label or run.name)
    return with_trial(run_of(log.session, log.records), source.trial)


def run_of(session: str, records: Sequence[Record]) -> Run:
    """A run that agenc recorded: its own, or another agent's."""
    from agenc_es.importers.recordings import recorded_run  # as in `to_run`

    return recorded_run(session, records) if agent_of(records) else own_run.run_of(session, records)


def is_path(target: str) -> bool:
    return target != "last" and (os.path.exists(target) or not set(target) <= set("0123456789abcdef"))


def load(target: str, *, salvage: bool = False) -> Transcript:
    """A session's blobs are read from the store as they are needed, so it stays open."""
    if is_path(target):
        if not os.path.exists(target):
            raise BadInput(f"There is no session or file {target!r}. `agenc ls` lists the sessions.")
        with within_memory(target):
            return read(target, salvage=salvage)
    store = store_containing(target)
    log = store.load(store.find(target).id)
    log.verify_chain()
    return Transcript.with_notes(log, json.loads(store.notes(log.session)))


def secrets_of(target: str) -> set[str]:
    """The values of secret variables: this shell's, and those that the session's own had."""
    if is_path(target):
        return secret_values(os.environ)
    with store_containing(target) as store:
        return secret_values(os.environ).union(store.secrets(store.find(target).id))


def read(name: str, *, salvage: bool = False) -> Transcript:
    """Read a file or a trial. With `salvage`, a trial whose agent left a damaged record is kept."""
    if not os.path.isdir(path := Path(name)):
        return record_files.read_file(path)
    if harbor_folders.is_trial(path):
        return harbor_folders.read_trial(path, salvage=salvage)
    if trajectory := harbor_folders.trajectory_in(path):
        return record_files.read_file(trajectory)
    raise BadInput(f"{path} is a folder. Name one transcript or trial in it.")


def expand(targets: tuple[str, ...], *, atif: bool = False) -> list[str]:
    """A job stands for its trials, and any other folder for its transcripts, and perhaps other agents' records."""
    return [each for target in targets for each in (_contents(target, atif) if is_folder(target) else [target])]


def files_of(targets: tuple[str, ...], *, atif: bool = False) -> Iterator[Path]:
    """The store, and every file that is read for these targets."""
    yield from (agenc_home() / name for name in ("events.db", "events.db-wal"))
    for each in filter(is_path, expand(targets, atif=atif)):
        yield from harbor_folders.files_of(Path(each))


def is_folder(target: str) -> bool:
    return target != "last" and os.path.isdir(target)


def _contents(target: str, atif: bool) -> list[str]:
    folder = Path(target)
    if harbor_folders.is_trial(folder):
        return [target]
    inside = harbor_folders.trials_in(folder) or _files(folder, atif)
    if (trajectory := harbor_folders.trajectory_in(folder)) and inside in ([], [trajectory]):
        return [target]
    if inside:
        return list(map(str, inside))
    kinds = "transcripts (*.jsonl)" + ", ATIF files (*.json), other agents' logs" * atif
    raise BadInput(f"{target} has no {kinds} or trials directly in it. Name a file, or another folder.")


def _files(folder: Path, atif: bool) -> list[Path]:
    """Agents file their logs by project or by date, so a folder with no record directly in it is searched for them."""
    lines = sorted(path for path in folder.glob("*.jsonl*") if path.suffix in (".jsonl", ".gz"))
    if not atif:
        return lines
    logs, parts = log_files.logs_in(folder, record_files.MAX_BYTES, depth=0)
    converted = harbor_folders.trajectory_in(folder)  # from the logs beside it
    found = dict.fromkeys([*lines, *harbor_folders.trajectories_in(folder), *(() if converted else logs)])
    if found or any(harbor_folders.trials_in(each) for each in folder.iterdir() if os.access(f"{each}/", os.R_OK)):
        return [path for path in found if path not in parts]  # a folder of jobs is not one job
    return list(log_files.logs_in(folder, record_files.MAX_BYTES, depth=LOG_DEPTH)[0])
