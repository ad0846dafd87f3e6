"""`agenc_es.load` and `agenc_es.load_all`."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from attrs import evolve, frozen

from agenc_es.api.keywords import StrPath, absolute, as_agenc_error, errors_naming
from agenc_es.api.runs import Run, public_run
from agenc_es.config.home import agenc_home as default_home
from agenc_es.config.home import has_store
from agenc_es.importers import targets
from agenc_es.importers.rewards import RewardChoice
from agenc_es.replay.export import as_atif
from agenc_es.store.store import Store
from agenc_es.store.transcript import Transcript
from agenc_es.ui import plain
from agenc_es.util.errors import AgencError, BadInput
from agenc_es.util.secret_names import secret_values

logger = logging.getLogger("agenc_es")


def load(target: StrPath, *, agenc_home: StrPath | None = None, reward: str | None = None) -> Run:
    """Read one run: a session's id, the start of one, `last`, a transcript, ATIF, another agent's log, or a trial.

    `agenc_home` is the folder of the store that has the session. `reward` chooses among a verifier's several rewards.
    Raises `AgencError` if the target cannot be read, or holds several runs.
    """
    records, choice = _records("" if target is None else target, agenc_home), RewardChoice(reward)
    if len(records) != 1:
        raise BadInput(f"{os.fspath(target)} holds {len(records)} runs. Name one of them, or use load_all.")
    run = _read(records[0], choice)
    _check(choice)
    return run


def load_all(
    target: StrPath | None = None, *, agenc_home: StrPath | None = None, reward: str | None = None
) -> Iterator[Run]:
    """Yield each run of a Harbor job, of a folder of records, or of a store, oldest first. The default is your store.

    Each is read when it is reached. One that cannot be read is logged, and yielded with only `name` and `read_error`.
    Raises `AgencError` at once if the target as a whole cannot be read.
    """
    return _read_each(_records(target, agenc_home), RewardChoice(reward))


@frozen
class _Record:
    """Where a run is kept: in the store at `home`, or else at the path `location`."""

    name: str
    location: str
    home: Path | None = None

    @contextmanager
    def opened(self) -> Iterator[tuple[Transcript, Sequence[str]]]:
        """The transcript, whose blobs can be read until the block ends, and the secrets that its session noted."""
        with _own_errors():
            if self.home is None:
                yield targets.load(self.location, salvage=True), ()
                return
            with _existing_store(self.home) as store:
                (log := store.load(store.find(self.location).id)).verify_chain()
                yield Transcript.with_notes(log, json.loads(store.notes(log.session))), store.secrets(log.session)

    def atif(self) -> str:
        with self.opened() as (source, secrets):
            source.log.verify()
            return as_atif(source, secret_values(os.environ).union(secrets))[0]


def _records(target: StrPath | None, agenc_home: StrPath | None) -> list[_Record]:
    for name, value in ("target", target), ("agenc_home", agenc_home):
        if not isinstance(value, str | os.PathLike | None):
            raise BadInput(f"{name} must be a string or a path, not {value!r:.80}.")
    with _own_errors():
        home = default_home() if agenc_home is None else Path(absolute("agenc_home", agenc_home))
        if isinstance(target, str) and target and not targets.is_path(target):
            with _existing_store(home) as store:
                return [_Record(id := store.find(target).id, id, home)]
        path = home if target is None else Path(absolute("target", target))
        home = path.parent if path.name == "events.db" else path
        if target is None or (home / "events.db").is_file():
            with _existing_store(home) as store:
                return [_Record(entry.id, entry.id, home) for entry in reversed(store.entries())]
        if not path.exists():
            raise BadInput(f"There is no session or file {os.fspath(target)!r}. `agenc ls` lists the sessions.")
        found = targets.expand((str(path),), atif=True)
        return [_Record(os.path.relpath(each, path if each != str(path) else path.parent), each) for each in found]


def _read_each(records: Sequence[_Record], choice: RewardChoice) -> Iterator[Run]:
    for record in records:
        try:
            run = _read(record, choice)
        except AgencError as error:
            run = Run(name=record.name, read_error=str(error))
        if run.read_error:
            logger.warning("%s", plain.safe(f"{run.name} could not be read whole: {run.read_error}"))
        yield run
    _check(choice)


def _read(record: _Record, choice: RewardChoice) -> Run:
    with record.opened() as (source, _):
        run = choice.apply(targets.to_run(source))
        return public_run(run if run.trial or record.home else evolve(run, name=record.name), record.atif)


def _check(choice: RewardChoice) -> None:
    with errors_naming(["reward"]):
        choice.check()


def _existing_store(home: Path) -> Store:
    if not has_store(home):
        raise BadInput(f"Nothing has been recorded in {home}. Name the store's folder with agenc_home.")
    return Store(home)


@contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise as_agenc_error(error) from error
