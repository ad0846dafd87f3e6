"""The /commands that work from the captured files: /diff and /rewind."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from rich.console import Group

from agenc_es.config.home import user_home
from agenc_es.config.rules import path_rule
from agenc_es.events.facts import FileEntry
from agenc_es.events.types import ProcessStarted
from agenc_es.harness.session_setup import rewound_from
from agenc_es.projections import snapshots
from agenc_es.projections.fold import fold_all
from agenc_es.replay.rewind import CurrentSession, Rewind, Scope, back_to, return_to, rewind_points, undo_targets
from agenc_es.replay.rewind_files import changes_between
from agenc_es.system import services
from agenc_es.ui.terminal import calls, paint
from agenc_es.ui.terminal.chat import Chat
from agenc_es.ui.terminal.open_session import OpenSession
from agenc_es.ui.terminal.paint import Block
from agenc_es.util.errors import AgencError, BadInput

_MAX_FILES = 100
_DIFF_LINES = 400
_SCOPES: dict[Scope, str] = {
    "both": "The conversation and the files",
    "conversation": "Only the conversation",
    "files": "Only the files",
}


async def diff(chat: Chat, part: str) -> None:
    """Show the changes to the files whose paths contain `part`."""
    if not chat.current.state.seq:
        return chat.note("Nothing has changed.")
    if not (chat.current.state.host or rewound_from(chat.current.log)):
        return chat.note("There is nothing to compare yet: changes count from your first message. Try !git diff.")
    blocks = await asyncio.to_thread(lambda: list(_differences(chat.current, part)))
    chat.screen.show(Group(*blocks) if blocks else paint.text("Nothing has changed.", "dim"))


def _differences(current: OpenSession, part: str) -> Iterator[Block]:
    present = _present(current)
    changed = changes_between(snapshots.first(present.log.records), snapshots.latest(present.log.records))
    changed = [change for change in changed if part in change.path]
    for change in changed[:_MAX_FILES]:
        heading = paint.text(f"{change.path} ({change.change})", "bold")
        yield Group("", heading, paint.diff(calls.unified(change), _DIFF_LINES))
    if rest := changed[_MAX_FILES:]:
        yield paint.text(f"… and {len(rest):,} more files. /diff PATH shows only some.", "dim")


async def rewind(chat: Chat, word: str) -> None:
    if word not in ("", "undo", *_SCOPES):
        raise BadInput("Give /rewind alone to choose a turn; or /rewind conversation, files, both or undo.")
    if word == "undo":
        return await _undo(chat)
    current = chat.current
    if not (earlier := rewind_points(current.log)[::-1] if current.state.seq else []):
        return chat.note("There is no earlier turn to go back to.")
    if (chosen := await chat.screen.choose("Go back to before which message?", [x.text for x in earlier])) is None:
        return None
    scopes = [scope for scope in _SCOPES if word in ("", scope)]
    if (which := 0 if word else await chat.screen.choose("Take back what?", list(_SCOPES.values()))) is None:
        return None
    moment, scope, started = earlier[chosen], scopes[which], current.state.processes.values()
    if not await _confirm_and_apply(chat, lambda x: back_to(x, moment, scope), "Rewind?", scope != "conversation"):
        return None
    if scope == "files":
        return chat.note("The files are rewound, and the model will be told. /rewind undo takes this back.")
    _name_services(chat, [x for x in started if x not in current.state.processes.values()])
    chat.note("Rewound. Your message is below, to edit or clear. /rewind undo takes this back.")
    chat.screen.editor.put(moment.text + chat.screen.editor.buffer.text)


def _name_services(chat: Chat, forgotten: Sequence[ProcessStarted]) -> None:
    if rows := [(str(pids[0]), x.command) for x in forgotten if x.detached and (pids := services.pids(x))]:
        chat.note("These services still run, and the model no longer knows of them. `agenc stop PID` stops one.")
        chat.screen.show(paint.pairs(rows))


async def _undo(chat: Chat) -> None:
    current = chat.current
    if not (current.state.seq and (ways := undo_targets(current.store, current.log))):
        raise AgencError("There is no rewind to undo. /resume goes to another session.")
    if not (stored := [each for each in ways if current.store.entry(each)]):
        advice = "/rewind can still go further back."
        raise AgencError(f"The session that was rewound, {ways[-1]}, has been removed. {advice}")
    chosen = await chat.screen.choose("Undo which?", ["The last undo", "The rewind before it"]) if stored[1:] else 0
    if chosen is None:
        return
    left, session = current.session.id, stored[chosen]
    what = "rewind" if session == rewound_from(current.log) else "last undo"
    if await _confirm_and_apply(chat, lambda present: return_to(present, session), f"Undo the {what}?"):
        chat.note(f"The {what} is undone. What came after it is kept as session {left}; /rewind undo returns to that.")


async def _confirm_and_apply(
    chat: Chat, plan: Callable[[CurrentSession], Rewind], question: str, needs_files: bool = True
) -> bool:
    """The plan is made again after the answer, so that a file saved meanwhile is not overwritten unseen."""
    current, agreed = chat.current, None
    while True:
        planned = await asyncio.to_thread(lambda: plan(_present(current, needs_files)))
        if planned.files.changes == agreed:
            break
        chat.screen.show(_preview(planned, current.config.settings.deny))
        if not await chat.screen.confirm(question):
            chat.note("Nothing was changed.")
            return False
        agreed = planned.files.changes
    failed: dict[str, str] = {}
    await asyncio.to_thread(planned.record)
    await asyncio.to_thread(current.switch_session, planned.log.session, lambda: failed.update(planned.apply()))
    if failed:
        named = "; ".join(f"{path} ({why})" for path, why in list(failed.items())[:_MAX_FILES])
        raise AgencError(
            f"The rewind is incomplete. These files could not be changed: {named}. "
            "Use /rewind undo to restore the others, fix the cause, then try again."
        )
    return True


def _present(current: OpenSession, needs_files: bool = True) -> CurrentSession:
    """A session rewound to before its first turn has no recorded host yet, so this uses its parent's."""
    host = None
    if not current.state.host and (parent := rewound_from(current.log)) and current.store.entry(parent):
        host = fold_all(current.store.load(parent).records).host
    files: dict[str, FileEntry] = {}
    with suppress(*() if needs_files else (AgencError,)):
        files = current.session.capture_files(current.config.settings.deny, host).files
    return CurrentSession(current.store, current.log, files, current.session.redactor)


def _preview(planned: Rewind, deny: Sequence[str]) -> Block:
    files, home = planned.files, user_home()

    def verb(entry: FileEntry) -> str:
        if entry.kind == "deleted":
            return "delete"
        return "bring back" if files.present[entry.path].kind == "deleted" else "overwrite"

    rows = [(verb(entry), entry.path) for entry in files.changes]
    left = [("leave", f"{path}: {why}") for path, why in files.left.items()]
    guarded = [
        paint.warning(f"This will {action} {path}, which the rule {rule.text} keeps the model from changing.")
        for action, path in rows
        if (rule := path_rule(deny, "write", os.path.join(files.root, path), root=files.root, home=home))
    ]
    if not (listed := rows + left):
        return paint.text("No file will change.")
    return Group(
        paint.pairs(listed[:_MAX_FILES]),
        *paint.more(len(listed) - _MAX_FILES),
        *guarded,
        paint.text("Other ignored files, .git and anything outside the project stay as they are.", "dim"),
    )
