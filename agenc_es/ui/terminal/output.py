"""The escape sequences that draw the live rows, chosen so that a resize leaves none of those rows in the scrollback."""

import sys

from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output

_SAVE_CURSOR, _RESTORE_CURSOR = "\x1b7", "\x1b8"


class _Output(Vt100_Output):
    """A window may be shorter than its reported size: tmux puts off reporting a resize for up to a quarter second.

    prompt_toolkit moves down with line feeds, which would then scroll the live rows out of reach. So a frame that adds
    no row moves down with a sequence that stops at the window's edge, and returns to the first row by a saved position.
    """

    _row = _last_row = 0  # the cursor's among the live rows, and the lowest that has been drawn
    _saved = False  # the terminal has the first row's position, from this frame

    def write(self, data: str) -> None:
        if not (rows := data.count("\r\n")) or data != "\r\n" * rows:
            return super().write(data)
        if self._row == 0:
            self.write_raw("\r" + _SAVE_CURSOR)
            self._saved = True
        self._row += rows
        if self._saved and self._row <= self._last_row:
            self.write_raw("\r")
            self.cursor_down(rows)
        else:  # a move that stopped at the edge is made again in full, or the way back up would overshoot
            self.write_raw(_RESTORE_CURSOR + "\r\n" * self._row if self._saved else data)
            self._saved, self._last_row = False, max(self._last_row, self._row)

    def cursor_up(self, amount: int) -> None:
        self._row -= amount
        if self._saved and self._row == 0:
            self.write_raw(_RESTORE_CURSOR)
        else:
            super().cursor_up(amount)

    def erase_down(self) -> None:
        """From the second column, since tmux copies the window to its scrollback if it is erased from its corner."""
        self.write_raw("\x1b[K\x1b[C\x1b[J\r")
        self._last_row = self._row

    def flush(self) -> None:
        self._saved = False
        super().flush()


def terminal_output() -> Vt100_Output:
    output = _Output.from_pty(sys.stdout, default_color_depth=ColorDepth.from_env(), enable_bell=False)
    output.enable_cpr = False  # nothing here needs the cursor's row, and a late report would be typed text
    return output
