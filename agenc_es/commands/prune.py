"""`agenc prune`."""

import json
import shlex
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from agenc_es.commands._options import json_option
from agenc_es.commands._pruning import Plan, Pruner, Reason, plan
from agenc_es.config.home import agenc_home, has_store, open_store
from agenc_es.store import disk_use
from agenc_es.store.database import explained
from agenc_es.store.log import format_time
from agenc_es.ui import plain
from agenc_es.util.dates import parse_time
from agenc_es.util.errors import BadInput
from agenc_es.util.words import count

_MOST_SHOWN = 10
_REASONS: dict[Reason, str] = {
    "in_use": "another agenc has it open",
    "service": "it has a service running; `agenc stop {id}` stops it",
    "fork": "{needed_by}, which stays, is a fork or a rewind of it",
    "undo": "{needed_by}, which stays, can return to it with an undo",
    "mount": "a file system is mounted in its folder",
    "workspace": "its folder holds a session's workspace",
    "used_since": "it was used while this command ran",
}
_PARTS = {"database": "in the database", "folders": "of logs, sandbox folders and kept copies"}
_PARTS |= {"caches": "of caches", "leftovers": "left by crashes"}


@click.command()
@click.option("--older-than", required=True, metavar="AGE", help="Last used before this: 30d, 12h, 1y, or a date.")
@click.option("-y", "--yes", is_flag=True, help="Remove them. Without this, nothing is changed.")
@json_option
def prune(older_than: str, yes: bool, as_json: bool) -> int:
    """List old sessions and the space they take, or remove them.

    It spares a session that is open, that has a service running, or that a newer fork or rewind came from.
    It never touches a workspace.
    """
    if (cutoff := parse_time(older_than, "--older-than", now := time.time())) > now:
        raise BadInput(f"--older-than {older_than} is in the future. Give a past date, or 0s for every session.")
    planned = Plan(made=now, sessions=[], spared={}, recent=0, caches={}, leftovers={}, unused_bytes=0)
    if exists := has_store():
        with open_store() as store:
            planned = plan(store, cutoff)
    report: dict[str, Any] = _carry_out(planned) if yes and exists else _report(planned) | {"removed": yes}
    plain.say(json.dumps(report) if as_json else "\n".join(_lines(report)))
    if not (yes or as_json) and (report["sessions"] or report["bytes"]["total"]):
        plain.note(f"Nothing was removed. To remove it: agenc prune --older-than {shlex.quote(older_than)} --yes")
    for folder in report["left"]:
        plain.note(f"{folder} could not be removed. Remove it yourself, or run this again.")
    return int(bool(report["left"]))


def _carry_out(planned: Plan) -> dict[str, Any]:
    with open_store() as store, explained(store.path):
        pruner, before = Pruner(store, planned), disk_use.on_disk(store.path)
        pruner.run(plain.note)
        has_free_space = pruner.removed or planned.unused_bytes
    with explained(store.path):
        if has_free_space and not disk_use.shrink(agenc_home()):
            plain.note(
                f"{store.path} could not be made smaller now, so later runs will reuse its free space. "
                "Close other programs that read it and run this again, or run VACUUM on it with sqlite3."
            )
    gone = pruner.removed_folders
    done_plan = Plan(
        made=planned.made,
        sessions=[
            x._replace(folder_bytes=x.folder_bytes * (store.folder(x.row.id) in gone))
            for x in planned.sessions
            if x.row.id in pruner.removed
        ],
        spared=pruner.spared,
        recent=planned.recent,
        caches={path: size for path, size in planned.caches.items() if path in gone},
        leftovers={path: size for path, size in planned.leftovers.items() if path in gone},
        unused_bytes=0,
    )
    report = _report(done_plan, max(0, before - disk_use.on_disk(store.path)))
    return report | {"removed": True, "left": list(map(str, pruner.left))}


def _report(planned: Plan, measured: int | None = None) -> dict[str, Any]:
    """`measured` is what the database has given back, in place of the estimate."""
    estimate = planned.unused_bytes + sum(each.database_bytes for each in planned.sessions)
    sizes = {
        "database": estimate if measured is None else measured,
        "folders": sum(each.folder_bytes for each in planned.sessions),
        "caches": sum(planned.caches.values()),
        "leftovers": sum(planned.leftovers.values()),
    }
    return {
        "removed": False,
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
    }


def _lines(report: dict[str, Any]) -> Iterator[str]:
    sessions, spared, sizes = report["sessions"], report["spared"], report["bytes"]
    if largest := sorted(sessions, key=lambda each: -each["bytes"])[:_MOST_SHOWN]:
        rows = [(x["id"], x["last_used"][:10], _size(x["bytes"]), x["workspace"] or "-") for x in largest]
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
    if sessions or parts:
        total = _size(sizes["total"]) + f": {parts}" * bool(parts)
        yield f"{did} {count(len(sessions), 'session')} and {freed} {total}."
    else:
        yield "There is nothing to remove."
    yield f"The store keeps {count(report['recent'] + len(spared), 'session')}."


def _size(size: int) -> str:
    unit, name = next(((n, name) for n, name in ((10**9, "GB"), (10**6, "MB")) if size >= n), (1000, "kB"))
    return f"{size / unit:,.1f} {name}"
