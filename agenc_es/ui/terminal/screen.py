"""The window. What is finished is printed into the scrollback; only the last few lines are ever drawn again."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol

from prompt_toolkit import ANSI, Application
from prompt_toolkit.application import get_app
from prompt_toolkit.completion import Completer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import ConditionalKeyBindings, merge_key_bindings
from prompt_toolkit.layout import ConditionalContainer, Container, Dimension, HSplit, Layout, VerticalAlign, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.screen import Char
from prompt_toolkit.layout.screen import Screen as Cells
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

from agenc_es.ui.terminal import menu, paint
from agenc_es.ui.terminal.editor import Actions, Editor
from agenc_es.ui.terminal.menu import Menu
from agenc_es.ui.terminal.output import terminal_output
from agenc_es.ui.terminal.paint import Block

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME_SECONDS = 0.1
_STYLE = {
    "prompt": "bold ansicyan",
    "completion-menu": "bg:default default",
    "completion-menu.completion.current": "bg:default ansicyan bold reverse",
    "completion-menu.meta.completion": "bg:default default dim",
    "completion-menu.meta.completion.current": "bg:default default nodim",
    "scrollbar.background": "bg:default",
    "scrollbar.button": "bg:default",
}


class Controller(Protocol):
    """What the screen shows and sends input to. `activity` is empty between turns."""

    @property
    def activity(self) -> str: ...
    def under_way(self) -> Block | None: ...
    def status(self, width: int) -> str: ...
    def submit(self, text: str) -> None: ...
    def interrupt(self, cause: str) -> bool: ...
    def leave(self) -> None: ...
    def next_mode(self) -> None: ...


class _LiveRows(HSplit):
    """The rows that are drawn again: `above`, then the prompt.

    A terminal that is resized scrolls and wraps the rows above its cursor, and those can then no longer be erased. So
    while there are any, the real cursor waits, hidden, in the first row, and the prompt gets a painted one.
    """

    def __init__(self, above: Window, entry: Container) -> None:
        super().__init__([above, entry], align=VerticalAlign.TOP)
        self._above = above

    def write_to_screen(self, screen: Cells, *arguments: Any, **options: Any) -> None:
        super().write_to_screen(screen, *arguments, **options)
        if (drawn := self._above.render_info) and drawn.content_height > 1:
            focused = get_app().layout.current_window
            if cursor := screen.cursor_positions.get(focused):
                cell = screen.data_buffer[cursor.y][cursor.x]
                screen.data_buffer[cursor.y][cursor.x] = Char(cell.char, f"{cell.style} reverse")
            screen.set_cursor_position(focused, Point(0, 0))
            screen.show_cursor = False


class Screen:
    def __init__(self, controller: Controller, history: History, completer: Completer) -> None:
        self._controller = controller
        self._unprinted: deque[Block] = deque()
        self._menu: Menu | None = None
        self._dismissed = False
        self.reason = ""  # the text typed after the last answer, if that was no
        self._asking: tuple[str, asyncio.Future[str]] | None = None
        actions = Actions(self._answer, self._submit, self._interrupt, controller.leave, controller.next_mode)
        self.editor = Editor(history, completer, actions)
        self._output = terminal_output()
        typing = Condition(lambda: not (self._menu and self._menu.is_picker))
        keys = [
            ConditionalKeyBindings(self.editor.bindings(), typing),
            menu.bindings(lambda: self._menu, lambda: not self.editor.buffer.text),
        ]
        self._app = Application[None](
            self._layout(typing),
            Style.from_dict(_STYLE),
            key_bindings=merge_key_bindings(keys),
            output=self._output,
            erase_when_done=True,
            min_redraw_interval=0.02,
            terminal_size_polling_interval=None,  # SIGWINCH has redrawn; a late second redraw may meet the next resize
            before_render=lambda _: self._print(),
        )
        self._app.ttimeoutlen, self._app.timeoutlen = 0.05, 0.1  # how long Esc may be the start of another key

    async def run(self, started: Callable[[], None]) -> None:
        """Run until it is closed, or the terminal is gone. Either way the terminal's modes are put back."""

        def begin() -> None:
            self._app.create_background_task(self._animate())
            started()

        with suppress(EOFError, OSError):
            try:
                await self._app.run_async(begin, set_exception_handler=False, handle_sigint=False)
            finally:
                self._print()

    def close(self) -> None:
        if self._app.is_running and not self._app.is_done:
            self._app.exit()

    def dismiss(self) -> None:
        """Cancel the open menu, and any that would open later."""
        self._dismissed = True
        if self._menu:
            self._menu.press("escape")

    def show(self, block: Block) -> None:
        """Print a block into the scrollback. Safe to call from any thread."""
        self._unprinted.append(block)
        self.refresh()

    def refresh(self) -> None:
        self._app.invalidate()

    async def choose(self, question: str, answers: Sequence[str], keys: str = "", selected: int = 0) -> int | None:
        """It waits for a pause in the typing, so that a word meant as a message cannot answer it."""
        while self.editor.seconds_idle < menu.PAUSE_SECONDS:
            await asyncio.sleep(_FRAME_SECONDS)
        if self._dismissed:
            return None
        self._menu, self.reason = Menu(question, answers, keys, selected), ""
        self.refresh()
        try:
            return await self._menu.choice
        finally:
            self._menu = None
            self.refresh()

    async def confirm(self, question: str) -> bool:
        return await self.choose(question, ["Yes", "No"], "yn", selected=1) == 0

    async def ask(self, question: str) -> str:
        """A message that was being typed is set aside meanwhile."""
        draft, self._asking = self.editor.buffer.text, (question, asyncio.get_running_loop().create_future())
        self.editor.put("")
        self.refresh()
        try:
            return await self._asking[1]
        finally:
            self._asking = None
            self.editor.put(draft)

    def _answer(self, line: str) -> bool:
        if answered := self._menu is not None and self._menu.answer(line):
            self.reason = menu.reason_in(line)
        return answered

    def _interrupt(self, cause: str) -> bool:
        if self._menu:
            self._menu.press("escape")
            return True
        return self._controller.interrupt(cause)

    def _submit(self, text: str) -> None:
        if self._asking and not self._asking[1].done():
            self._asking[1].set_result(text)
        elif text:
            self._controller.submit(text)

    async def _animate(self) -> None:
        was_moving = False
        while True:
            await asyncio.sleep(_FRAME_SECONDS)
            if (moving := bool(self._controller.activity) or self.editor.about_to_leave) or was_moving:
                self.refresh()
            was_moving = moving

    def _layout(self, typing: Condition) -> Layout:
        search = SearchToolbar()
        prompt = Window(
            BufferControl(self.editor.buffer, search_buffer_control=search.control, preview_search=True),
            height=Dimension(min=1, max=10),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: [("class:prompt", "  " if line or wraps else f"{paint.POINTER} ")],
        )
        above, below = (Window(FormattedTextControl(x), dont_extend_height=True) for x in (self._above, self._below))
        entry = HSplit([prompt, search, CompletionsMenu(max_height=8), below], align=VerticalAlign.TOP)
        return Layout(_LiveRows(above, ConditionalContainer(entry, typing)), prompt)

    def _above(self) -> ANSI:
        return ANSI("\n".join(self._lines_above()) or " ")

    def _lines_above(self) -> list[str]:
        """A line that scrolled off could not be erased. So a draft leaves half the window for its lines to wrap."""
        rows, width = self._output.get_size()
        if self._menu:
            question = paint.lines(self._menu.block(self.editor.buffer.text), width)
            return question[-max(1, rows - 2) :]
        block = self._controller.under_way()
        room = max(1, rows // 2 - 3 - min(10, self.editor.buffer.document.line_count))
        lines = [*(paint.lines(block, width)[-room:] if block else ()), ""]
        if self._asking:
            lines += paint.lines(paint.text(self._asking[0], "bold"), width)
        elif activity := self._controller.activity:
            frame = _SPINNER[int(time.monotonic() / _FRAME_SECONDS) % len(_SPINNER)]
            lines += paint.lines(paint.row(f"{frame} {activity} · Esc interrupts", "cyan"), width)
        return lines

    def _below(self) -> ANSI:
        width = self._output.get_size().columns
        words = "Ctrl-C again to leave" if self.editor.about_to_leave else self._controller.status(width - 3)
        return ANSI("".join(paint.lines(paint.row(f"  {words}", "dim"), width)))

    def _print(self) -> None:
        """Just before a frame, so that the terminal never leaves raw mode and no key is echoed or lost."""
        if not self._unprinted:
            return
        self._app.renderer.erase()
        width = self._output.get_size().columns
        while self._unprinted:
            self._output.write_raw("".join(f"{line}\r\n" for line in paint.lines(self._unprinted.popleft(), width)))
        self._output.flush()
