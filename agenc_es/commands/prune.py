"""`agenc prune`."""

import json
import shlex
import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click
from attrs import evolve

from agenc_es.commands._options import json_option
from agenc_es.commands._pruning import Plan, Pruner, Reason, plan
from agenc_es.config.home import has_store, open_store
from agenc_es.store import disk_use
from agenc_es.store.database import explained
from agenc_es.store.log import format_time
from agenc_es.store.store import Store
from agenc_es.ui import plain
from agenc_es.util.dates import parse_time
from agenc_es.util.errors import BadInput
from agenc_es.util.words import count

_MOST_SHOWN = 10
_REASONS: dict[Reason, str] = {
    "in_use": "another agenc has it open",
    "service": "it has a service running; `agenc stop {id}` stops it",
    "fork": "{needed_by}, which stays, was forked or rewound from it",
    "undo": "{needed_by}, which stays, can return to it with `/rewind undo`",
    "mount": "a file system is mounted in its folder",
    "workspace": "its folder holds a session's workspace",
    "used_since": "it was used while this command ran",
}
_OBSTACLES: dict[disk_use.Obstacle, str] = {
    "small_gain": "The file shrinks once that space is a twentieth of what it keeps.",
    "no_room": "Shrinking the file needs {room} free on its disk. Make that room, then run this command again.",
    "in_use": "To shrink the file, run this command again when no session is open.",
    "busy": "To shrink the file, close other programs that are using it, then run this command again.",
}
_PARTS = {"database": "in the database", "folders": "of logs, sandbox folders and kept copies"}
_PARTS |= {"caches": "of caches", "leftovers": "left by crashes"}


@click.command()
@click.option(
    "--older-than",
    required=True,
    metavar="AGE",
    help="Select sessions last used before this: an age (12h, 30d, 1y) or a date (2026-12-01).",
)
@click.option("-y", "--yes", is_flag=True, help="Remove the sessions. Without this, nothing is changed.")
@json_option
def prune(older_than: str, yes: bool, as_json: bool) -> int:
    """List old sessions and the space they take, or remove them.

    An old session is kept if it is open, if a service that it started is running, or if a newer session was forked or
    rewound from it. Workspaces are never changed.

    \b
    Examples:
      agenc prune --older-than 30d          # only list them
      agenc prune --older-than 30d --yes    # remove them
    """
    if (cutoff := parse_time(older_than, "--older-than", now := time.time())) > now:
        raise BadInput(f"--older-than {older_than} is in the future. Give a past date, or 0s for every session.")
    report = _report(Plan(made=now, sessions=[], spared={}, recent=0, caches={}, leftovers={}, unused_bytes=0))
    if has_store():
        with open_store() as store, explained(store.path):
            report = (_carry_out if yes else _forecast)(store, plan(store, cutoff))
    report = {"removed": yes} | report
    plain.say(json.dumps(report) if as_json else "\n".join(_lines(report)))
    if not (yes or as_json) and (report["sessions"] or report["bytes"]["total"]):
        plain.note(f"Nothing was removed. To go ahead: agenc prune --older-than {shlex.quote(older_than)} --yes")
    for folder in report["left"]:
        plain.note(f"{folder} could not be removed. Remove it yourself, or run this command again.")
    return int(bool(report["left"]))


def _forecast(store: Store, planned: Plan) -> dict[str, Any]:
    rows = sum(each.database_bytes for each in planned.sessions)
    if not (freed := rows + planned.unused_bytes):
        return _report(planned)
    if obstacle := disk_use.obstacle(store, rows, _report(planned)["bytes"]["total"]):
        return _report(planned) | _not_shrunk(obstacle, freed, disk_use.in_use(store) - rows)
    return _report(planned, freed)


def _carry_out(store: Store, planned: Plan) -> dict[str, Any]:
    pruner, before = Pruner(store, planned), disk_use.on_disk(store.path)
    pruner.run(plain.note)
    obstacle = disk_use.shrink(store, plain.note) if pruner.removed or planned.unused_bytes else None
    gone = pruner.removed_folders
    done = evolve(
        planned,
        sessions=[
            x._replace(folder_bytes=x.folder_bytes * (store.folder(x.row.id) in gone))
            for x in planned.sessions
            if x.row.id in pruner.removed
        ],
        spared=pruner.spared,
        caches={path: size for path, size in planned.caches.items() if path in gone},
        leftovers={path: size for path, size in planned.leftovers.items() if path in gone},
    )
    report = _report(done, max(0, before - disk_use.on_disk(store.path))) | {"left": list(map(str, pruner.left))}
    reusable = max(disk_use.free_pages(store), disk_use.unused(store))  # the second counts a WAL that a reader holds
    return report | (_not_shrunk(obstacle, reusable, disk_use.in_use(store)) if obstacle else {})


def _not_shrunk(obstacle: disk_use.Obstacle, reusable: int, kept: int) -> dict[str, Any]:
    return {"not_shrunk": {"reason": obstacle, "reusable_bytes": reusable, "room_needed": disk_use.ROOM_FACTOR * kept}}


def _report(planned: Plan, database_bytes: int = 0) -> dict[str, Any]:
    """`bytes` counts only what the file system gets back."""
    sizes = {
        "database": database_bytes,
        "folders": sum(each.folder_bytes for each in planned.sessions),
        "caches": sum(planned.caches.values()),
        "leftovers": sum(planned.leftovers.values()),
    }
    return {
        "sessions": [
            {"id": row.id, "last_used": format_time(row.touched), "workspace": row.root or None, "bytes": sum(parts)}
            for row, *parts in planned.sessions
        ],
        "spared": [{"id": session, **why._asdict()} for session, why in planned.spared.items()],
        "recent": planned.recent,
        "caches": list(map(str, planned.caches)),
        "leftovers": list(map(str, planned.leftovers)),
        "left": [],
        "bytes": sizes | {"total": sum(sizes.values())},
        "not_shrunk": None,
    }


def _lines(report: dict[str, Any]) -> Iterator[str]:
    sessions, spared, sizes = report["sessions"], report["spared"], report["bytes"]
    if largest := sorted(sessions, key=lambda each: -each["bytes"])[:_MOST_SHOWN]:
        rows = [(x["id"], _day(x["last_used"]), _size(x["bytes"]), x["workspace"] or "-") for x in largest]
        yield plain.table(("SESSION", "LAST USED", "SIZE", "FOLDER"), rows)
        if more := len(sessions) - len(largest):
            yield f"… and {count(more, 'smaller session')}; --json lists them all"
        yield ""
    for each in spared[:_MOST_SHOWN]:
        yield f"Spared {each['id']}: {_REASONS[each['reason']].format(**each)}."
    if others := Counter(each["reason"] for each in spared[_MOST_SHOWN:]):
        yield f"… and {others.total():,} more spared ({', '.join(f'{why} {n:,}' for why, n in others.items())})"
    did, freed = ("Removed", "freed") if report["removed"] else ("Would remove", "free about")
    parts = ", ".join(f"{_size(sizes[part])} {words}" for part, words in _PARTS.items() if sizes[part])
    if parts:
        yield f"{did} {count(len(sessions), 'session')} and {freed} {_size(sizes['total'])}: {parts}."
    elif sessions:
        yield f"{did} {count(len(sessions), 'session')}."
    else:
        yield "There is nothing to remove."
    if stuck := report["not_shrunk"]:
        advice = _OBSTACLES[stuck["reason"]].format(room=_size(stuck["room_needed"]))
        yield f"Later runs will reuse {_size(stuck['reusable_bytes'])} inside events.db, which keeps its size. {advice}"
    yield f"The store keeps {count(report['recent'] + len(spared), 'session')}."


def _day(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d}"


def _size(size: int) -> str:
    unit, name = next(((n, name) for n, name in ((10**9, "GB"), (10**6, "MB")) if size >= n), (1000, "kB"))
    return f"{size / unit:,.1f} {name}"
