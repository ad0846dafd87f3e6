"""`agenc ls`."""

import json
import math
import os
import sys
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any, get_args

import click

from agenc_es.commands._options import json_option
from agenc_es.config.home import has_store, open_store
from agenc_es.config.project import workspace_at
from agenc_es.events.types import EndReason
from agenc_es.importers import listing, sql_updates
from agenc_es.importers.costs import prices_digest
from agenc_es.importers.listing import Row
from agenc_es.store import search
from agenc_es.store.store import SessionRow, Store, storable
from agenc_es.system.mounts import within
from agenc_es.ui import plain, session_labels
from agenc_es.util.dates import parse_time
from agenc_es.util.errors import BadInput
from agenc_es.util.progress import with_progress
from agenc_es.util.words import count

STATUSES = (*get_args(EndReason), "running", "crashed", "new", "unfinished", "imported", "failed", "damaged")
_NO_SESSIONS = 'There are no sessions yet. Try agenc -p "your task".'
_CATCH_UP_SECONDS = 1  # that a listing spends on missing rows of the SQL tables


@click.command()
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help="List at most N; 0 lists all. Default: 20, or all with --json.",
)
@click.option("--search", "words", metavar="TEXT", help="Only sessions that contain all these words.")
@click.option("--folder", metavar="DIR", help="Only sessions that ran in DIR's project, or in a folder inside DIR.")
@click.option(
    "--status", metavar="STATUS,...", multiple=True, help="Only sessions with one of these statuses, such as crashed."
)
@click.option("--since", metavar="WHEN", help="Only sessions updated since WHEN: an age (7d) or a date (2026-12-01).")
@click.option("--until", metavar="WHEN", help="Only sessions last updated by WHEN. A date includes its whole day.")
@click.option("--total", is_flag=True, help="Add up the cost of every match. With --json, print only the total.")
@json_option
def ls(limit: int | None, words: str | None, total: bool, as_json: bool, **filters: Any) -> None:
    """List sessions, newest first.

    A session is listed only if it passes every filter. Give its ID to `agenc show`, `agenc why` or `agenc -r`.

    \b
    Examples:
      agenc ls --folder . --since 7d --total
      agenc ls --search 'flaky test'
    """
    if words is not None and not words.strip():
        raise BadInput("--search is empty. Give the words to look for.")
    limit, wanted = (0 if as_json else 20) if limit is None else limit, _Filter(**filters)
    if not has_store():
        return _print([], 0, listing.total_of([]) if total else None, as_json, _NO_SESSIONS)
    with open_store() as store:
        ids = store.ids()
        none = _NO_SESSIONS if not ids else "No session matches." if wanted else "No session has those words."
        if words:
            matches = search.find(store, words, partial(listing.searched_text, store), plain.note)
            ids = [id for id in ids if id in matches]
        if wanted or total:
            chosen = set(ids)
            rows = _rows(store, [x for x in store.entries() if x.id in chosen and wanted.has_root(x.root)], wanted)
        else:  # only the page is read
            rows = _rows(store, list(filter(None, map(store.entry, ids[: limit or None]))), wanted)
        shown = [] if total and as_json else rows[: limit or None]
        for row in shown:
            row |= {"match": search.excerpt(store, row["id"], words)} if words else {}
            row |= {} if as_json else {"fork": session_labels.is_fork(store, row["id"])}
        _print(shown, len(rows if wanted else ids), listing.total_of(rows) if total else None, as_json, none)
        sys.stdout.flush()
        sql_updates.catch_up(store, plain.note, seconds=_CATCH_UP_SECONDS)


class _Filter:
    """False if it lets every session through."""

    def __init__(self, folder: str | None, status: tuple[str, ...], since: str | None, until: str | None) -> None:
        self._is_given = bool(status) or {folder, since, until} != {None}
        self.has_root = (lambda _: True) if folder is None else _folder_test(folder)
        self._statuses = {name.strip() for each in status for name in each.split(",")}
        if unknown := self._statuses.difference(STATUSES):
            raise BadInput(f"There is no status {min(unknown)!r}. Use {', '.join(sorted(set(STATUSES)))}.")
        now = time.time()
        self._since = -math.inf if since is None else parse_time(since, "--since", now)
        self._until = math.inf if until is None else parse_time(until, "--until", now, end_of_day=True)
        if self._since >= self._until:
            raise BadInput(f"--since {since} is not earlier than --until {until}. Swap them.")

    def __bool__(self) -> bool:
        return self._is_given

    def passes(self, entry: SessionRow, row: Row) -> bool:
        """A session with no time of its own is dated by when it was stored."""
        updated = datetime.fromisoformat(row["updated"]).timestamp() if row.get("updated") else entry.touched
        return self._since <= updated < self._until and (not self._statuses or row["status"] in self._statuses)


def _folder_test(typed: str) -> Callable[[str], bool]:
    """The folder need not exist any more. A bare name that is no folder here is one from the FOLDER column."""
    if not typed:
        raise BadInput("--folder is empty. Give a folder, such as `--folder .`.")
    if os.path.basename(typed) == typed and not os.path.isdir(typed):
        return lambda root: os.path.basename(root) == storable(typed)
    workspace = workspace_at(typed)
    folder, project = storable(workspace.cwd), storable(workspace.root) if os.path.isdir(typed) else None
    return lambda root: bool(root) and (root == project or within(root, folder))


def _rows(store: Store, entries: list[SessionRow], wanted: _Filter) -> list[Row]:
    prices = prices_digest()
    rows = ((x, listing.row_of(store, x, prices)) for x in with_progress(entries, "Reading", plain.note))
    return [row for entry, row in rows if wanted.passes(entry, row)]


def _print(rows: list[Row], matching: int, total: Row | None, as_json: bool, none: str) -> None:
    if as_json:
        print(json.dumps(total or rows))
    elif rows:
        header = ["ID", "UPDATED", "STATUS", "CALLS", "CACHED", "COST", "FOLDER"]
        plain.say(plain.table([*header, "MATCH" if "match" in rows[0] else "TASK"], list(map(_cells, rows))))
        if total:
            plain.say(_total_line(total))
        if older := matching - len(rows):
            sys.stdout.flush()
            plain.note(f"{older} older session{' is' if older == 1 else 's are'} not shown; -n 0 shows all.")
    else:
        plain.note(none)


def _total_line(total: Row) -> str:
    estimated, unknown = total["estimated_costs"], total["unknown_costs"]
    line = f"Total cost of {count(total['sessions'], 'session')}: "
    if total["cost_usd"] is None:
        return line + "unknown"
    notes = [f"{estimated:,} estimated"] * bool(estimated) + [f"{unknown:,} unknown and not counted"] * bool(unknown)
    line += "at least " * bool(unknown) + plain.dollars(total["cost_usd"], bool(estimated))
    return line + f" ({', '.join(notes)})" * bool(notes)


def _cells(row: Row) -> list[str]:
    updated = f"{datetime.fromisoformat(row['updated']).astimezone():%Y-%m-%d %H:%M}" if row.get("updated") else "-"
    cached = plain.percent(row.get("cache_hit_rate"))
    cost = plain.dollars(row.get("cost_usd"), bool(row.get("cost_estimated")))
    folder = session_labels.folder(row.get("workspace") or "")
    last = "(fork) " * row["fork"] + row.get("match", row["task"])
    return [row["id"], updated, row["status"], str(row.get("model_calls", "-")), cached, cost, folder, last]
