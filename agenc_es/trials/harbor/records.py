"""Exports a trial's store as a transcript and a trajectory.

This happens on the host, afterwards: it takes none of the task's time, and needs nothing of an agent that was killed.
"""

import gzip
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from agenc_es.config.home import agenc_home
from agenc_es.projections import secret_masks
from agenc_es.projections.fold import fold_all
from agenc_es.projections.totals import Totals
from agenc_es.replay import export
from agenc_es.store import transcript
from agenc_es.store.store import Store
from agenc_es.store.transcript import Transcript
from agenc_es.util.errors import AgencError
from agenc_es.util.redaction import MIN_KEY_LENGTH
from agenc_es.util.secret_names import is_distinctive

STORE = "events.db"
PRINTED = ("stream.jsonl", "stderr.txt")  # what agenc printed in the task


def export_store(folder: Path, *, with_files: bool, secrets: Sequence[str]) -> Totals | None:
    """None if no session began. The store, which is not masked, leaves `folder` even if the export fails.

    `secrets` are the values that Harbor will redact from the folder's text files, which would break a hash.
    """
    parts = [path for path in folder.glob(f"{STORE}*") if path.is_file() and not path.is_symlink()]
    known, totals = {each for each in secrets if len(each) >= MIN_KEY_LENGTH or is_distinctive(each)}, None
    try:
        with tempfile.TemporaryDirectory() as scratch:
            for path in parts:
                shutil.copyfile(path, Path(scratch, path.name))
            with Store(Path(scratch)) as store:
                for entry in store.entries()[-1:]:
                    known.update(store.secrets(entry.id))
                    totals = _write(folder, Transcript(store.load(entry.id)), with_files, secrets, known)
    except Exception as error:  # whatever it is, the store is the only record of the run
        kept = _move_to_private_folder(parts)
        advice = f"The store is not masked, so it was moved to {kept}. Set AGENC_HOME to that folder to read it."
        raise AgencError(f"{str(error).rstrip('.') or type(error).__name__}. {advice}") from error
    else:
        for path in parts:
            path.unlink()
    finally:
        for name in PRINTED:
            _mask_file(folder / name, known)
    return totals


def _move_to_private_folder(parts: Sequence[Path]) -> str:
    (home := agenc_home()).mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / "unexported").mkdir(exist_ok=True)
    kept = tempfile.mkdtemp(prefix="store-", dir=home / "unexported")
    for path in parts:
        shutil.move(path, kept)
    return kept


def _write(folder: Path, source: Transcript, with_files: bool, secrets: Sequence[str], known: set[str]) -> Totals:
    source.log.verify()
    clean, _ = export.as_transcript(source, with_files=with_files, known=known)
    text = "".join(transcript.lines(clean, with_files=with_files))
    if any(each in text for each in secrets):  # a short one, such as "none", is ordinary text too
        replace(folder / "transcript.jsonl.gz", gzip.compress(text.encode()))
    else:
        replace(folder / "transcript.jsonl", text.encode())
    replace(folder / "trajectory.json", export.as_atif(clean)[0].encode())
    return fold_all(clean.log.records).totals


def _mask_file(path: Path, known: set[str]) -> None:
    if path.is_file() and not path.is_symlink():
        text = path.read_bytes().decode(errors="surrogateescape")
        if found := secret_masks.masks_for([text], known):
            replace(path, secret_masks.apply(found, text).encode(errors="surrogateescape"))


def replace(path: Path, content: bytes) -> None:
    """The task could write to this folder, so a link that it left must not be followed."""
    path.unlink(missing_ok=True)
    with path.open("xb") as file:
        file.write(content)
