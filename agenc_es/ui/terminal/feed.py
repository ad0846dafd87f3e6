"""From events to what is on the screen: blocks that stay in the scrollback, and below them what is under way."""

import time
from collections.abc import Callable, Sequence

from attrs import evolve
from rich.console import Group

from agenc_es.events import types as e
from agenc_es.events.parts import text_of
from agenc_es.projections import hook_text
from agenc_es.projections.fold import fold
from agenc_es.projections.state import State
from agenc_es.ui import call_lines, plain
from agenc_es.ui.terminal import calls, paint
from agenc_es.ui.terminal.paint import Block
from agenc_es.util.redaction import Redactor
from agenc_es.util.words import clip, count

_DIFF_LINES = 40
_DIFF_LINES_TO_APPROVE = 2_000
_DRAFT_CHARS = 4_000
_RECALLED_TURNS = 3


class Feed:
    """A reply reaches the scrollback only once it is recorded. Until then it is a draft, which a failure discards."""

    def __init__(self, show: Callable[[Block], None], redactor: Redactor) -> None:
        self._show, self._redactor = show, redactor
        self._draft: list[str] | None = None
        self._call: e.ToolCalled | None = None
        self._asked = False  # about that call, whose title and diff are then on the screen already
        self._diff = self._log = self._failure = ""
        self._retry_at = 0.0
        self.activity = ""

    def said(self, text: str) -> None:
        words = paint.text(self._redactor.clean_text(text), "bold")
        self._show(Group("", paint.marked(paint.POINTER, words, "bold cyan")))

    def hear(self, piece: str) -> None:
        if (draft := self._draft) is not None:
            draft.append(piece)
            self.activity = "Writing"

    def recall(self, records: Sequence[e.Record]) -> None:
        """The last turns of a session that is taken up again."""
        starts = [each.seq for each in records if isinstance(each.event, e.TurnStarted) and each.event.content]
        if earlier := len(starts[:-_RECALLED_TURNS]):
            self._show(paint.text(f"… {count(earlier, 'earlier turn')}; `agenc show` has them all.", "dim"))
        state, first = State(), min(starts[-_RECALLED_TURNS:], default=0)
        for record in records:
            state = fold(state, record)
            match record.event:
                case _ if record.seq < first:
                    pass
                case e.TurnStarted(content=content) if content:
                    self.said(text_of(content))
                case e.UserSteered(text=text):
                    self.said(text)
                case e.UserCommandStarted(command=command):
                    self.said(f"!{command}")
                case e.PermissionDecided() | e.WarningIssued():
                    pass
                case _:
                    self.observe(record, state)
        self._draft = self._call = None

    def observe(self, record: e.Record, state: State) -> None:
        """On the turn's own thread, so that a file is read for its diff before the tool changes it."""
        match event := record.event:
            case e.ModelRequested(purpose=purpose):
                self._draft, self.activity = ([], "Thinking") if purpose == "turn" else (None, "Compacting")
                self._retry_at = 0.0
            case e.ModelResponded():
                self._draft = None
                if not state.turn.compaction and (words := text_of(event.parts).strip()):
                    self._show(Group("", paint.markdown(words)))
            case e.ModelFailed():
                self._draft, self._failure = None, plain.one_line(event.message, 200)
            case e.RetryScheduled():
                self._retry_at, self.activity = record.time + event.delay, "Waiting"
                self._show(paint.warning(f"Retry {event.attempt} in {event.delay:g} s: {self._failure}"))
            case e.ToolCalled():
                self._call, self._asked, self._log, self.activity = event, False, "", "Running"
                self._diff = calls.proposed(event, "", self._redactor)
            case e.PermissionDecided() if self._call and event.verdict != "deny" and not self._asked:
                self._decided(self._call, event)
            case e.ApprovalAnswered() if self._asked and event.answer != "no":
                self._show(paint.marked("●", paint.text(f"Allowed {event.answer}", "bold"), "green"))
            case e.ProcessStarted():
                self._log = event.log
            case e.ToolFinished() if call := self._call:
                self._call = None
                self._finished(call, event)
            case e.HookStarted():
                self.activity = "Running a hook"
            case e.HookFinished():
                self._hook_finished(event)
            case e.UserCommandFinished():
                self._show(paint.marked(" ", calls.user_result(event)))
            case e.CompactionFinished():
                self._show(Group("", paint.text(f"Compacted {event.replaces} messages into a summary.", "dim")))
            case e.WarningIssued():
                self._show(paint.warning(event.text))
            case e.WorkspaceCaptured() if event.off:
                self._show(paint.warning(f"Files are no longer captured, since {event.off}. /rewind needs them."))
            case e.TurnEnded():
                self._ended(event, state)

    def under_way(self) -> Block | None:
        if draft := self._draft:
            return Group("", paint.markdown(self._redactor.clean_text(_end_of("".join(draft)))))
        if call := self._call:
            heading = [] if self._asked else ["", paint.marked("○", calls.title(call), "cyan")]
            return Group(*heading, *(paint.marked(" ", line) for line in calls.output_so_far(self._log)))
        if (left := self._retry_at - time.time()) > 0:
            return paint.text(f"  Trying again in {left:.0f} s", "dim")
        return None

    def _decided(self, call: e.ToolCalled, decision: e.PermissionDecided) -> None:
        if decision.paths:
            self._diff = calls.proposed(call, decision.paths[0].real, self._redactor)
        if decision.verdict == "ask":
            self._asked = True
            self._show(Group("", paint.marked("?", calls.title(call, whole=True), "bold yellow")))
            if self._diff:
                self._show(paint.marked(" ", paint.diff(self._diff, _DIFF_LINES_TO_APPROVE)))

    def _hook_finished(self, event: e.HookFinished) -> None:
        self.activity = "Running"
        if self._call and event.arguments:  # the user must be asked about the call that will run
            self._call = evolve(self._call, arguments=event.arguments)
            self._diff = calls.proposed(self._call, "", self._redactor)
        if hook_text.needs_attention(event) and not (self._call and event.verdict == "block"):  # its result says so
            self._show(paint.warning(clip(hook_text.describe(event), 1_000)))

    def _finished(self, call: e.ToolCalled, finished: e.ToolFinished) -> None:
        body = calls.result(finished)
        if not self._asked:
            mark, style = ("✗", "red") if calls.failed(finished) else ("●", "green")
            self._show(Group("", paint.marked(mark, calls.title(call), style)))
            if self._diff and finished.status == "ok":
                body = paint.diff(self._diff, _DIFF_LINES)
        self._show(paint.marked(" ", body))
        for line in call_lines.file_location_notes(finished.outcome):
            self._show(paint.marked(" ", paint.text(line, "dim")))

    def _ended(self, ended: e.TurnEnded, state: State) -> None:
        self._draft, self._call, self._retry_at = None, None, 0.0
        if ended.reason == "interrupted":
            self._show(Group("", paint.warning("Interrupted.")))
        elif ended.reason != "completed":
            self._show(Group("", paint.error(ended.message)))
        elif state.turn.only_compact and not state.turn.compactions_planned:
            self._show(paint.text(ended.message, "dim"))


def _end_of(draft: str) -> str:
    """As much as a window can show, since all of it is drawn again for each piece. An open code fence stays open."""
    if len(draft) <= _DRAFT_CHARS:
        return draft
    cut = draft.find("\n", -_DRAFT_CHARS, -_DRAFT_CHARS // 2) + 1 or len(draft) - _DRAFT_CHARS
    fences = [line for line in draft[:cut].splitlines() if line.lstrip().startswith("```")]
    return f"{fences[-1]}\n{draft[cut:]}" if len(fences) % 2 else draft[cut:]
