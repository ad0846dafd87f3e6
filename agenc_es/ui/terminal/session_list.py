"""Choosing a stored session, for /resume and for a bare `agenc -r`."""

import time

from prompt_toolkit import ANSI, Application
from prompt_toolkit.layout import Layout, Window
from prompt_toolkit.layout.controls import FormattedTextControl

from agenc_es.replay.rewind import rewind_points
from agenc_es.store.store import SessionRow, Store
from agenc_es.ui import plain, session_labels
from agenc_es.ui.terminal import menu, paint
from agenc_es.ui.terminal.output import terminal_output
from agenc_es.util.errors import BadInput

QUESTION = "Go on with which session?"
_MAX_SESSIONS = 30


def choices(store: Store, root: str, without: str = "") -> dict[str, str]:
    """Labels by session id: the latest sessions of the project at `root`, then those of other projects."""
    entries = [entry for entry in store.resumable() if entry.id != without]
    entries.sort(key=lambda entry: entry.root != root)
    return {entry.id: _label(store, entry) for entry in entries[:_MAX_SESSIONS]}


async def pick(labels: list[str]) -> int | None:
    """Show a picker by itself, before any session is open."""
    picker = menu.Menu(QUESTION, labels, "", 0)

    def text() -> ANSI:
        return ANSI("\n".join(paint.lines(picker.block(""), app.output.get_size().columns)))

    layout = Layout(Window(FormattedTextControl(text, show_cursor=False), dont_extend_height=True))
    keys = menu.bindings(lambda: picker, lambda: True)
    app: Application[int | None] = Application(
        layout, key_bindings=keys, erase_when_done=True, output=terminal_output()
    )
    app.ttimeoutlen = 0.05
    picker.choice.add_done_callback(lambda choice: app.exit(result=choice.result()))
    return await app.run_async()


def _label(store: Store, entry: SessionRow) -> str:
    """The last message follows the first, since it tells a rewound session from its parent."""
    try:
        prompts = [moment.text for moment in rewind_points(store.load(entry.id))] or ["(empty)"]
    except BadInput:
        prompts = ["(damaged)"]
    task = f"{plain.one_line(prompts[0], 40)} … {prompts[-1]}" if prompts[1:] else prompts[0]
    fork = ["fork"] * session_labels.is_fork(store, entry.id)
    return " · ".join([_age(entry.touched), entry.id[:6], session_labels.folder(entry.root), *fork, task])


def _age(when: float) -> str:
    hours, minutes = divmod(max(0, int(time.time() - when)) // 60, 60)
    return f"{minutes}m ago" if not hours else f"{hours}h ago" if hours < 48 else f"{hours // 24}d ago"
