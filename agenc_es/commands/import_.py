"""`agenc import`."""

import json
from collections.abc import Sequence
from typing import Any

import click

from agenc_es.commands._options import json_option
from agenc_es.config.home import open_store
from agenc_es.events.types import Imported, TrajectoryImported
from agenc_es.importers import atif_links, sql_updates, targets
from agenc_es.projections.fold import fold_all
from agenc_es.store import imported_runs, search, sql_tables
from agenc_es.store.log import Log
from agenc_es.store.store import Store
from agenc_es.ui import plain
from agenc_es.util.errors import BadInput, message_naming


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@json_option
def import_(paths: tuple[str, ...], as_json: bool) -> int:
    """Copy transcripts, ATIF files, other agents' logs and jobs into the store.

    Each PATH is such a file, a folder of them, or the folder of a Harbor trial or job. Importing the same file again
    adds nothing, and a bad file does not stop the rest.

    Import runs to see them in `agenc ls` or to query them with SQL. The other commands read files directly.

    \b
    Example:
      agenc import jobs/nightly
    """
    imported, failed = [], False
    with open_store() as store:
        for path in targets.expand(paths, atif=True):
            try:
                imported.append(row := _add(store, path))
            except BadInput as error:  # name the file, and go on with the rest
                plain.note(message_naming(path, error))
                failed = True
                continue
            for warning in row.get("warnings", ()):
                plain.note(f"warning: {path}: {warning}")
            if not as_json:
                done = "updated" if row.get("updated") else "imported" if row["new"] else "already in the store"
                plain.say(f"{row['id']}  {done}  {path}")
        sql_updates.catch_up(store, plain.note)
    if as_json:
        print(json.dumps(imported))
    return 2 if failed else 0


def _add(store: Store, path: str) -> dict[str, Any]:
    source = targets.read(path, salvage=True)
    log, state = source.log, fold_all(source.log.records)
    warnings = targets.to_run(source).warnings if state.imported or source.trial else ()
    log, outdated = _reconciled(store, log)
    if outdated:
        store.remove(log.session)
    added = store.add(log, state.workspace.root, imported=True, notes=json.dumps(source.notes))
    if source.trial:  # its notes may have changed though its log has not
        with store.atomic() as db:
            search.forget(store, log.session)
            sql_tables.forget(db, log.session)
    row = {"id": log.session, "source": path, "events": len(log.rows), "new": bool(added) and not outdated}
    row |= {"updated": True} if outdated else {}
    return row | {"warnings": warnings} if warnings else row


def _reconciled(store: Store, log: Log) -> tuple[Log, bool]:
    """The log to store, and whether it replaces a copy of an agent's log or a trial that has grown since.

    A copy is replaced only by one that has all of it. If each has something that the other lacks, both are kept.
    """
    if not (entry := store.entry(log.session)) or entry.hash == log.rows[-1].hash:
        return log, False
    stored = store.load(log.session)
    new, old = imported_runs.events_of(log.records), imported_runs.events_of(stored.records)
    if not new or not old:
        return log, False
    if _has_all(old, new):
        return stored, False
    return (log, True) if _has_all(new, old) else (imported_runs.log_of(new), False)


def _has_all(later: Sequence[Imported], earlier: Sequence[Imported]) -> bool:
    return all(any(_covers(each, part) for each in later) for part in earlier)


def _covers(later: Imported, earlier: Imported) -> bool:
    if isinstance(later, TrajectoryImported) and isinstance(earlier, TrajectoryImported):
        return later == earlier or atif_links.continues(later.documents, earlier.documents)
    return type(later) is type(earlier) and all(each in later.documents for each in earlier.documents)
