"""The conversation: what is typed becomes a turn, steers the one under way, or is a /command or a !command."""

import asyncio
import signal
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, NamedTuple

from rich.console import Group

from agenc_es import __version__
from agenc_es.config import trust
from agenc_es.events.settings import PermissionMode
from agenc_es.harness import skill_use
from agenc_es.harness.user_command import UserCommand
from agenc_es.projections.state import State
from agenc_es.store.history import HistoryFile
from agenc_es.ui import task_input
from agenc_es.ui.terminal import calls, forward_command, modes, paint, status
from agenc_es.ui.terminal.command_names import command_word, full_name
from agenc_es.ui.terminal.editor import Completions, TypedHistory
from agenc_es.ui.terminal.feed import Feed
from agenc_es.ui.terminal.open_session import OpenSession
from agenc_es.ui.terminal.paint import Block
from agenc_es.ui.terminal.screen import Screen
from agenc_es.ui.terminal.trust_question import trust_request
from agenc_es.ui.terminal.turn import TurnRunner
from agenc_es.util.errors import AgencError, BadInput, describe_error
from agenc_es.util.words import quote


class SlashCommand(NamedTuple):
    """`perform` is given the rest of the line. Only a command that needs no idle session may run `during_a_turn`."""

    perform: Callable[["Chat", str], Awaitable[None]]
    purpose: str
    during_a_turn: bool = False


class Chat:
    def __init__(self, current: OpenSession, commands: Mapping[str, SlashCommand]) -> None:
        self.current, self._commands = current, commands
        history = TypedHistory(HistoryFile(current.store.home), lambda: current.session.id, current.keys.redactor)
        self.screen = Screen(self, history, Completions(self.purposes, lambda: current.workspace.cwd))
        self.feed = Feed(self.screen.show, current.keys.redactor)
        self._queue: deque[str] = deque()  # typed, and not yet acted on
        self._wake_up = asyncio.Event()
        self._background_tasks: set[asyncio.Task[None]] = set()
        self._turn: TurnRunner | None = None
        self._user_command: UserCommand | None = None
        self._plan_question: asyncio.Task[None] | None = None
        self._turn_seconds: dict[str, float] = {}  # how long the last turn took, by session
        self._turn_failed = False
        self._exit_code: int | None = None

    def purposes(self) -> dict[str, str]:
        """What each /command does, then each skill that no command shadows."""
        built_in = {name: command.purpose for name, command in self._commands.items()}
        skills = {f"/{x.name}": quote(x.description, 70) for x in self.current.config.settings.skills if x.for_user}
        return built_in | {name: text for name, text in skills.items() if name not in built_in}

    def _command_word(self, text: str) -> str:
        """The /command or /skill that the text starts with, if any."""
        skill = skill_use.invoked_by(text, self.current.config.settings)
        return f"/{skill.name}" if skill else command_word(text)

    async def run(self, prompt: str) -> int:
        """However it ends, the turn is closed in the log and the terminal is as it was found."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)
        self.screen.show(paint.text(f"agenc {__version__} in {self.current.workspace.cwd}", "bold"))
        self.screen.show(paint.text("/help lists the commands and keys.", "dim"))
        self.show_history()
        started = asyncio.Event()
        drawing = asyncio.create_task(self.screen.run(started.set))
        drawing.add_done_callback(lambda _: started.set())
        drawing.add_done_callback(lambda _: self._on_signal(signal.SIGHUP))  # it ends by itself if the terminal is gone
        try:
            await started.wait()
            await self._input_loop(prompt)
            self.current.session.record_permission_changes()
        finally:
            self.screen.close()
            await drawing
        return self._exit_code or 0

    def show_history(self) -> None:
        if self.current.state.seq:
            self.feed.recall(self.current.log.records)

    async def take_turn(self, text: str, *, only_compact: bool = False, summary_instructions: str = "") -> None:
        """Run a turn. Text typed too late for it gets another, unless this one was stopped or failed."""
        while self._exit_code is None:
            self._turn = turn = TurnRunner(self.current, self.screen, self.feed, only_compact=only_compact)
            before = self.current.state
            try:
                await turn.run(text, summary_instructions)
            except BaseException:
                self._turn_failed = self.current.state.seq != before.seq
                raise
            finally:
                self._turn, self._turn_seconds[self.current.session.id] = None, time.monotonic() - turn.started_at
                self.screen.refresh()
            await self._show_changed_files(before)
            for line in forward_command.offers(self.current):
                self.note(line)
            ended = self.current.state.turn.ended
            if not self.current.session.has_pending_text:
                if modes.has_plan(self.current) and not self._queue:
                    self._plan_question = asyncio.create_task(self._offer_to_do_plan())
                return
            if turn.interrupted or (ended and ended.reason != "completed"):
                self.note("What you typed meanwhile will go with your next message.")
                return
            text, only_compact, summary_instructions = "", False, ""

    async def _show_changed_files(self, before: State) -> None:
        ran_tools = self.current.state.tool_calls > before.tool_calls and self._exit_code is None
        if ran_tools and (changes := await asyncio.to_thread(self.current.files_changed_since, before.requests + 1)):
            self.screen.show(calls.changed_files(changes))

    async def _offer_to_do_plan(self) -> None:
        mode = await modes.ask_about_plan(self.screen)
        self._plan_question = None
        if mode:
            self.set_mode(mode)
        if text := modes.DO_THE_PLAN if mode else self.screen.reason:
            self.submit(text)

    def _withdraw_plan_question(self) -> None:
        if self._plan_question:
            self._plan_question.cancel()

    async def _run_user_command(self, text: str) -> None:
        if not text:
            raise BadInput("Give a command after the !, as in !git status. To send a message, start it with a space.")
        session = self.current.session
        self._user_command = command = session.user_command(text, self.current.config)
        try:
            finished = await asyncio.to_thread(session.finish_user_command, command)
        finally:
            self._user_command = None
        self.screen.show(paint.marked(" ", calls.user_result(finished)))

    def set_mode(self, mode: PermissionMode) -> None:
        self.current.set_mode(mode)
        self._withdraw_plan_question()
        if self._turn:
            self.note(modes.effect_during_turn(self._turn.began_in_plan, mode))
        self._wake_up.set()
        self.screen.refresh()

    def next_mode(self) -> None:
        self.set_mode(modes.after(self.current.config.settings.permission_mode))

    def note(self, text: str) -> None:
        self.screen.show(paint.text(text, "dim"))

    @property
    def activity(self) -> str:
        if self._user_command:
            return "Running"
        return "" if not self._turn else "Stopping" if self._turn.interrupted else self.feed.activity

    def under_way(self) -> Block | None:
        if command := self._user_command:
            return Group(*(paint.marked(" ", line) for line in calls.output_so_far(str(command.log))))
        return self.feed.under_way() if self._turn else None

    def status(self, width: int) -> str:
        last = self._turn_seconds.get(self.current.session.id)
        seconds = time.monotonic() - self._turn.started_at if self._turn else last
        return status.line(self.current.config.settings, self.current.state, self.current.spent, seconds, width)

    def submit(self, text: str) -> None:
        try:
            task_input.from_arguments([text])
        except BadInput:
            return self.screen.show(paint.error("That is not UTF-8 text, and was not sent. Set the terminal to UTF-8."))
        self._withdraw_plan_question()
        name = "Your command" if text.startswith("!") else self._command_word(text)
        if self._turn and not name and not (self._turn.only_compact or self._turn.interrupted):
            self.feed.said(text)
            self.current.session.steer(text)
        elif self._turn and name in self._commands and self._commands[name].during_a_turn:
            self._background_tasks.add(task := asyncio.create_task(self._showing_errors(self._handle(text))))
            task.add_done_callback(self._background_tasks.discard)
        else:
            if self._turn:
                self.note(f"{name or 'Your message'} waits for this turn to end.")
            self._queue.append(text)
            self._wake_up.set()

    def interrupt(self, cause: str) -> bool:
        if self._turn:
            self._turn.interrupt(cause)
        if self._user_command:
            self._user_command.interrupt()
        return bool(self._turn or self._user_command)

    def leave(self) -> None:
        self._stop("the user", 0)

    def _on_signal(self, number: signal.Signals) -> None:
        if not (number == signal.SIGINT and self.interrupt(number.name)):
            self._stop(number.name, 128 + number)

    def _stop(self, cause: str, exit_code: int) -> None:
        if self._exit_code is None:
            self._exit_code = exit_code
        self.interrupt(cause)
        self.screen.dismiss()
        self._withdraw_plan_question()
        self._wake_up.set()

    async def _input_loop(self, prompt: str) -> None:
        if prompt:
            self._queue.append(prompt)
        while self._exit_code is None:
            self.current.session.record_permission_changes()
            for warning in dict.fromkeys(self.current.warnings):
                self.screen.show(paint.warning(warning))
            self.current.warnings.clear()
            if self._queue:
                await self._showing_errors(self._handle(self._queue.popleft()))
            else:
                self._wake_up.clear()
                await self._wake_up.wait()

    async def _handle(self, text: str) -> None:
        self.feed.said(text)
        if text.startswith("!"):
            return await self._run_user_command(text[1:].strip())
        if not (word := self._command_word("/help" if text == "/" else text)):
            return await self.take_turn(text.strip("\n"))
        if (name := full_name(word, self._commands, self.purposes())) not in self._commands:
            return await self.take_turn(name + text.removeprefix(word).rstrip("\n"))
        command = self._commands[name]
        while True:
            try:
                return await command.perform(self, text.removeprefix(word).strip())
            except trust.Untrusted as error:
                shown, question = trust_request(error)
                self.screen.show(paint.text(shown))
                if not await self.screen.confirm(question):
                    return self.note("Nothing was changed. This session keeps the settings that it had.")
                trust.grant(error.project, self.current.store.home)

    async def _showing_errors(self, work: Coroutine[Any, Any, None]) -> None:
        """Show an error and go on, unless it ended a turn midway: the log is then incomplete."""
        try:
            await work
        except (AgencError, OSError) as error:
            if self._turn_failed:
                raise
            _, message = describe_error(error)
            self.screen.show(paint.error(self.current.keys.redactor.clean_text(message)))
