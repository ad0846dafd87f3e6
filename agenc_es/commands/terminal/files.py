"""The /commands that work from the captured files: /diff and /rewind."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial

from rich.console import Group

from agenc_es.commands.terminal.chat import Chat
from agenc_es.commands.terminal.seat import Seat
from agenc_es.events.errors import AgencError, BadInput
from agenc_es.events.facts import FileEntry
from agenc_es.projections import snapshots
from agenc_es.projections.fold import fold_all
from agenc_es.projections.run import FileChange
from agenc_es.replay.rewind import Files, Rewind, back_to, left_behind, moments, return_to
from agenc_es.ui.terminal import calls, paint
from agenc_es.ui.terminal.paint import Block

_MOST_FILES = 100
_DIFF_LINES = 400


async def diff(chat: Chat, part: str) -> None:
    """Of the paths that have `part` in them."""
    if not chat.seat.state.seq:
        return chat.note("Nothing has changed.")
    blocks = await asyncio.to_thread(lambda: list(_differences(chat.seat, part)))
    chat.screen.show(Group(*blocks) if blocks else paint.text("Nothing has changed.", "dim"))


def _differences(seat: Seat, part: str) -> Iterator[Block]:
    present, first = _present(seat), snapshots.first(seat.log.records).files
    then, now = ({path: x for path, x in files.items() if x.kind != "folder"} for files in (first, present))
    changed = [path for path in sorted(then.keys() | now.keys()) if part in path and then.get(path) != now.get(path)]
    for path in changed[:_MOST_FILES]:
        change = FileChange.between(path, then.get(path), now.get(path))
        yield Group("", paint.text(f"{path} ({change.change})", "bold"), paint.diff(calls.unified(change), _DIFF_LINES))
    if rest := changed[_MOST_FILES:]:
        yield paint.text(f"… and {len(rest):,} more files. /diff PATH shows only some.", "dim")


async def rewind(chat: Chat, word: str) -> None:
    if word not in ("", "undo"):
        raise BadInput("Give /rewind alone to choose a turn, or /rewind undo.")
    if word:
        return await _undo(chat)
    seat = chat.seat
    if not (earlier := moments(seat.log)[::-1] if seat.state.seq else []):
        return chat.note("There is no earlier turn to go back to.")
    if (chosen := await chat.screen.choose("Go back to before which message?", [x.text for x in earlier])) is None:
        return None
    if await _carry_out(chat, lambda present: back_to(seat.log, earlier[chosen], present), "Rewind?"):
        chat.note("Rewound. Your message is below, to edit or clear. /rewind undo takes this back.")
        chat.screen.editor.put(earlier[chosen].text + chat.screen.editor.buffer.text)


async def _undo(chat: Chat) -> None:
    seat = chat.seat
    if not (seat.state.seq and (parent := left_behind(seat.log))):
        raise AgencError("There is no rewind to undo. /resume goes to another session.")
    if not seat.store.entry(parent):
        raise AgencError(
            f"The session that was rewound, {parent}, has been removed. /rewind can still go further back."
        )
    rewound = seat.session.id
    if await _carry_out(chat, partial(return_to, seat.store.load(parent)), "Undo the rewind?"):
        chat.note(f"The rewind is undone. What came after it is kept as session {rewound}.")


async def _carry_out(chat: Chat, plan: Callable[[Files], Rewind], question: str) -> bool:
    """The plan is made again after the answer, so that a file saved meanwhile is not overwritten unseen."""
    seat, agreed = chat.seat, None
    while True:
        planned = await asyncio.to_thread(lambda: plan(_present(seat)))
        if planned.changes == agreed:
            break
        chat.screen.show(_consequences(planned))
        if not await chat.screen.confirm(question):
            chat.note("Nothing was changed.")
            return False
        agreed = planned.changes
    planned.record(seat.store)
    await asyncio.to_thread(seat.move, planned.log.session, partial(planned.apply, seat.store))
    return True


def _present(seat: Seat) -> Files:
    """A session rewound to before its first turn has not seen the machine yet, but the one it came from has."""
    if not seat.state.host and (parent := left_behind(seat.log)) and seat.store.entry(parent):
        return seat.session.capture_files(fold_all(seat.store.load(parent).records).host).files
    return seat.session.capture_files().files


def _consequences(planned: Rewind) -> Block:
    def verb(entry: FileEntry) -> str:
        return "delete" if entry.kind == "deleted" else "overwrite" if entry.path in planned.present else "bring back"

    if not (changes := planned.changes):
        return paint.text("No file will change.")
    return Group(
        paint.pairs([(verb(entry), entry.path) for entry in changes[:_MOST_FILES]]),
        *paint.more(len(changes) - _MOST_FILES),
        paint.text("Ignored files, .git and anything outside the project stay as they are.", "dim"),
    )
