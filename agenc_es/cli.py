"""The program's entry point. It imports nothing at the top that Python has not loaded, so Ctrl-C is caught at once."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_INTERRUPTED = 130


def main() -> "NoReturn":
    try:
        sys.unraisablehook = _on_unraisable
        from agenc_es.util import startup

        startup.defer_gc()
        from agenc_es.commands._dispatch import dispatch

        # All is then committed and flushed. Tearing an SDK down takes a fifth of a second that a deadline may not have.
        os._exit(dispatch(sys.argv[1:]))
    except BaseException as error:
        if _is_interrupt(error):
            os._exit(_INTERRUPTED)
        raise


def _is_interrupt(error: BaseException | None) -> bool:
    """Ctrl-C may arrive as another error, if it came while a class was made or an extension module was loaded."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__context__))


def _on_unraisable(raised: "sys.UnraisableHookArgs") -> None:
    """Python prints and drops a Ctrl-C that comes during a weak reference's callback, and each import runs one."""
    if _is_interrupt(raised.exc_value):
        os._exit(_INTERRUPTED)
    sys.__unraisablehook__(raised)
