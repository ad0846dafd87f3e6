"""The text being typed: what each key does to it, its history, and the completion of /commands and @files."""

import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, has_focus
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from agenc_es.store.history import HistoryFile
from agenc_es.util.redaction import Redactor

KEYS = (
    ("Enter", "Send. During a turn, steer it"),
    ("Ctrl-J", "New line; also Alt-Enter, or \\ then Enter"),
    ("Esc", "Interrupt the turn; also Ctrl-C"),
    ("Shift-Tab", "The next mode: default, accept edits, plan"),
    ("!CMD", "Run a command yourself, outside the sandbox. The model sees its output"),
    ("Tab", "Complete a /command or an @file"),
    ("↑ Ctrl-R", "Earlier messages"),
    ("Ctrl-D", "Leave"),
)
_SECOND_PRESS_SECONDS = 2.0
_HISTORY_LENGTH = 1_000
_MOST_PATHS = 20_000
_MOST_OFFERED = 50
_CACHE_SECONDS = 5.0
_SKIPPED_FOLDERS = ("node_modules", "__pycache__", "venv", "target")


class Actions(NamedTuple):
    answer: Callable[[str], bool]  # says whether the line answered a question
    submit: Callable[[str], None]
    interrupt: Callable[[str], bool]  # says whether there was anything to interrupt
    leave: Callable[[], None]
    next_mode: Callable[[], None]


class Editor:
    def __init__(self, history: History, completer: Completer, actions: Actions) -> None:
        self._answer, self._submit, self._interrupt, self._leave, self._next_mode = actions
        self._typed = self._cancelled = float("-inf")
        self.buffer = Buffer(history=history, completer=ThreadedCompleter(completer), complete_while_typing=True)
        self.buffer.on_text_changed += self._note_typing

    @property
    def seconds_idle(self) -> float:
        return time.monotonic() - self._typed if self.buffer.text else float("inf")

    @property
    def about_to_leave(self) -> bool:
        return time.monotonic() - self._cancelled < _SECOND_PRESS_SECONDS

    def put(self, text: str) -> None:
        self.buffer.reset(Document(text))

    def bindings(self) -> KeyBindings:
        keys, editing, empty = KeyBindings(), has_focus(self.buffer), Condition(lambda: not self.buffer.text)
        keys.add("enter", filter=editing)(self._enter)
        keys.add("c-j", filter=editing)(lambda _: self.buffer.insert_text("\n"))
        keys.add("escape", "enter", filter=editing)(lambda _: self.buffer.insert_text("\n"))
        keys.add("escape", filter=editing & has_completions)(lambda _: self.buffer.cancel_completion())
        keys.add("escape", filter=editing & ~has_completions)(self._escape)
        keys.add("c-c", filter=editing)(self._cancel)
        keys.add("c-d", filter=editing & empty)(lambda _: self._leave())
        keys.add("s-tab", filter=editing & ~has_completions)(lambda _: self._next_mode())
        keys.add("c-z")(lambda event: event.app.suspend_to_background())
        return keys

    def _note_typing(self, _: Buffer) -> None:
        self._typed = time.monotonic()

    def _enter(self, event: KeyPressEvent) -> None:
        buffer = self.buffer
        if event.key_processor.input_queue:  # more came with it: a paste, from a terminal that does not mark them
            buffer.insert_text("\n")
        elif buffer.complete_state and buffer.complete_state.current_completion and not buffer.text.startswith("/"):
            buffer.insert_text("" if buffer.document.char_before_cursor == "/" else " ")
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif self._answer(buffer.text):
            buffer.reset()
        else:
            text = buffer.text.rstrip()
            buffer.reset(append_to_history=bool(text))
            self._submit(text)

    def _escape(self, _: KeyPressEvent) -> None:
        self._interrupt("Esc")

    def _cancel(self, _: KeyPressEvent) -> None:
        """What is cleared goes into the history, so that a wrong key loses nothing."""
        if self._interrupt("Ctrl-C"):
            return
        if self.buffer.text:
            self.buffer.reset(append_to_history=True)
        elif self.about_to_leave:
            self._leave()
        else:
            self._cancelled = time.monotonic()


class TypedHistory(History):
    """`session` returns the open session's id. Errors in reading or writing the history file are ignored."""

    def __init__(self, file: HistoryFile, session: Callable[[], str], redactor: Redactor) -> None:
        super().__init__()
        self._file, self._session, self._redactor = file, session, redactor

    def load_history_strings(self) -> Iterator[str]:
        with suppress(OSError):
            yield from self._file.latest(_HISTORY_LENGTH)

    def store_string(self, string: str) -> None:
        with suppress(OSError):
            self._file.add(self._session(), self._redactor.clean_text(string))


class Completions(Completer):
    """`commands` gives them, and what each does; `folder` gives the one that paths are relative to."""

    def __init__(self, commands: Callable[[], Mapping[str, str]], folder: Callable[[], str]) -> None:
        self._commands, self._folder = commands, folder
        self._paths: list[str] = []
        self._listed = float("-inf")

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if re.fullmatch(r"/[\w.:-]*", typed):
            for name, purpose in self._commands().items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=purpose)
        elif mention := re.search(r"(?<!\S)@(\S*)\Z", document.current_line_before_cursor):
            for path in self._matching(mention[1].lower()):
                yield Completion(path, -len(mention[1]))

    def _matching(self, part: str) -> list[str]:
        """Those whose path or name begins with `part` come first, and the shallow before the deep."""
        if time.monotonic() - self._listed > _CACHE_SECONDS:
            self._paths, self._listed = list(islice(_walk(self._folder()), _MOST_PATHS)), time.monotonic()
        found = [path for path in self._paths if part in path.lower()]
        return sorted(found, key=lambda path: f"/{part}" not in f"/{path.lower()}")[:_MOST_OFFERED]


def _walk(root: str) -> Iterator[str]:
    folders = deque([""])
    while folders:
        folder = folders.popleft()
        with suppress(OSError):
            for entry in sorted(os.scandir(os.path.join(root, folder)), key=lambda entry: entry.name):
                if not entry.name.isprintable():
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    yield folder + entry.name
                elif entry.name == ".github" or not (entry.name.startswith(".") or entry.name in _SKIPPED_FOLDERS):
                    folders.append(f"{folder}{entry.name}/")
                    yield folders[-1]
