"""A live session: its log, its lock and its driver, ready to take turns."""

import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

from attrs import evolve

from agenc_es.config.keys import Keys
from agenc_es.config.load import Config
from agenc_es.events.host import Host, Workspace
from agenc_es.events.parts import Text
from agenc_es.events.types import (
    Answer,
    ApprovalAnswered,
    GrantsRevoked,
    Input,
    ModeChanged,
    Record,
    SignalReceived,
    TurnStarted,
    UserCommandFinished,
    UserCommandStarted,
    UserSteered,
    WorkspaceCaptured,
    WorkspaceMoved,
)
from agenc_es.harness import session_start, skill_use
from agenc_es.harness.driver import Driver
from agenc_es.harness.folder_instructions import FolderInstructions
from agenc_es.harness.hook_runner import HookRunner, hooks_for_turn
from agenc_es.harness.journal import Observer, StoreJournal
from agenc_es.harness.live import LiveWorld, stop_time
from agenc_es.harness.mailbox import Mailbox
from agenc_es.harness.sandbox_setup import inspect_host
from agenc_es.harness.session_capture import SessionCaptures
from agenc_es.harness.session_servers import SessionServers, with_server_secrets
from agenc_es.harness.user_command import UserCommand
from agenc_es.harness.workers import Workers
from agenc_es.projections import requests, snapshots
from agenc_es.projections.fold import fold_all
from agenc_es.projections.state import State
from agenc_es.projections.summary import summarise
from agenc_es.providers.models import model_facts
from agenc_es.providers.transport import Transport
from agenc_es.store.database import explained
from agenc_es.store.log import now
from agenc_es.store.store import Store
from agenc_es.store.writer import Writer
from agenc_es.system.workspace_capture import Capture, TooLarge
from agenc_es.tools.runner import ToolRunner
from agenc_es.util.errors import AgencError, StoreError


class Session:
    """Starts the session `id` in `workspace` or, with None, opens it from the store."""

    def __init__(self, store: Store, id: str, workspace: Workspace | None, keys: Keys) -> None:
        self.id, self._store, self.keys = id, store, keys
        self.redactor = keys.redactor  # and, from the first turn, the secrets of its MCP servers
        self._servers = SessionServers(store.home)
        self._outputs = store.folder(id) / "output"
        self._writer = Writer(store, id, workspace.root if workspace else "")
        try:
            records = self._records()
            if not (workspace or records):
                raise AgencError(f"Session {id} has just been removed from the store. `agenc ls` lists the others.")
            last_request = requests.last_body(records)
            self._journal = StoreJournal(self._writer)
            self._driver = Driver(self._journal, fold_all(records), last_request)
        except BaseException:
            self._writer.__exit__()
            raise
        self.workspace = workspace or self.state.workspace
        self._journal.snapshot = snapshots.latest(records)
        self._resuming, self._has_had_turn = bool(records), False
        self._mailbox = Mailbox()
        self._captures = SessionCaptures(store, id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._servers.close(hurry=bool(self.state.last_turn and self.state.turn.stop))
        finally:
            self._writer.__exit__()

    @property
    def state(self) -> State:
        return self._driver.state

    def interrupt(self, name: str) -> None:
        """Stop the turn. Safe in a signal handler, and from any thread."""
        self._mailbox.post(SignalReceived(name=name))

    def steer(self, text: str) -> None:
        """Add to the task of the turn under way. From any thread."""
        self._mailbox.post(UserSteered(text=self.redactor.clean_text(text)))

    def answer(self, call_id: str, answer: Answer, reason: str = "") -> None:
        """Answer a `permission_decided` whose verdict is `ask`. From any thread."""
        reason = self.redactor.clean_text(reason)
        self._mailbox.post(ApprovalAnswered(call_id=call_id, answer=answer, reason=reason))

    def change_permissions(self, change: ModeChanged | GrantsRevoked) -> None:
        """From any thread. The turn under way records it; between turns, `record_permission_changes` does."""
        self._mailbox.post(change)

    def record_permission_changes(self) -> None:
        """Between turns. A session with no event yet needs none: its first turn records its mode."""
        for change in self._mailbox.take_all(ModeChanged, GrantsRevoked):
            if self.state.seq:
                self._note(change)

    def user_command(self, command: str, config: Config) -> UserCommand:
        """Between turns: record that the user's command starts. `finish_user_command` runs it."""
        self.redactor = with_server_secrets(self.redactor, config, self.keys)
        if not self.state.seq:
            self._note(self._session_started(config))
        self._note(UserCommandStarted(command=self.redactor.clean_text(command)))
        self._outputs.mkdir(mode=0o700, parents=True, exist_ok=True)
        return UserCommand(command, self.state, self._environment(), self._outputs / "user", self.redactor)

    def finish_user_command(self, command: UserCommand) -> UserCommandFinished:
        self._note(finished := command.run())
        return finished

    @property
    def has_pending_text(self) -> bool:
        """Whether text was typed too late for the last turn. The next turn gets it, even with no text of its own."""
        return bool(self.state.steering) or self._mailbox.holds(UserSteered)

    def move_to(self, workspace: Workspace) -> None:
        """Between turns: record where the workspace is now."""
        self.workspace = workspace
        self._note(WorkspaceMoved(workspace=workspace))

    def capture_files(self, deny: Sequence[str] = (), host: Host | None = None) -> snapshots.Snapshot:
        """Between turns: record the workspace as it is now, and return its files.

        `deny` is the rules in force. `host` serves a session that was rewound to before its first turn.
        """
        if not ((host := self.state.host or host) and (capture := self._capture(host, deny))) or capture.is_first:
            raise AgencError("This session's files have not been captured: capture is off, or no turn has run yet.")
        try:
            if changed := capture.changes():
                self._note(WorkspaceCaptured(request=self.state.requests + 1, files=changed))
        except TooLarge as error:
            raise AgencError(
                f"The files cannot be captured: {error}. Add large or generated folders to .gitignore."
            ) from None
        return snapshots.Snapshot(capture.known, taken=True)

    def take_turn(
        self,
        text: str,
        config: Config,
        observer: Observer,
        on_text: Callable[[str], None] = lambda _: None,
        *,
        only_compact: bool = False,
        summary_instructions: str = "",
    ) -> None:
        """`observer` is called on this thread, and `on_text`, with each piece of a reply as it streams, on another."""
        text = skill_use.expanded(text, config.settings)
        until = stop_time(config.settings.deadline)

        def must_stop() -> bool:
            return self._mailbox.holds(SignalReceived) or time.time() > until

        self.redactor = with_server_secrets(self.redactor, config, self.keys)
        tools, problems = self._servers.start(config, self.workspace.root, self.keys, must_stop)
        settings, store, redactor = config.settings, self._store, self.redactor
        transport = Transport(
            settings, self.keys.of(settings.provider), redactor, self.keys.headers, self.keys.environment
        )
        environment = self._environment()
        hooks, hook_files = hooks_for_turn(config, self.workspace.root, environment, redactor)
        with explained(store.path):
            host, launcher = inspect_host(
                self.workspace, settings, store.home, store.folder(self.id), environment, hook_files=hook_files
            )
        host = evolve(host, server_tools=tools, server_problems=tuple(problems))
        tool_runner = ToolRunner(launcher, self._outputs, settings, redactor, self._mailbox.post, self._servers.running)
        workers = Workers(self._mailbox.wake)
        try:
            with suppress(OSError):  # if the shell still cannot start, the first command reports it
                tool_runner.shell.prepare()
            model = model_facts(transport, must_stop)
            content = (Text(redactor.clean_text(text)),) if text else ()
            world = LiveWorld(
                self._start_events(config, tool_runner),
                TurnStarted(
                    content=content,
                    settings=settings,
                    host=host,
                    only_compact=only_compact,
                    summary_instructions=redactor.clean_text(summary_instructions),
                    model=model,
                    hooks=hooks,
                    source="" if self._has_had_turn or not hooks else "resume" if self.state.host else "startup",
                ),
                mailbox=self._mailbox,
                workers=workers,
                transport=transport,
                tool_runner=tool_runner,
                hook_runner=HookRunner(self.id, self._outputs, tool_runner),
                capture=self._capture(host, settings.deny) if settings.capture else None,
                instructions=FolderInstructions(config.instruction_bytes, redactor),
                own_prices=config.prices,
                on_text=on_text,
            )
            self._journal.observer, self._has_had_turn = observer, True
            self._driver.run(world)
            tool_runner.shell.remove_spent_logs()
        finally:
            if self.state.in_turn:  # the store failed; nothing may run on unrecorded
                tool_runner.shell.stop("interrupt", with_services=settings.stop_services)
            tool_runner.shell.close()
            workers.close()
            transport.close()
            self._mailbox.drop_signals()
        with suppress(StoreError):
            store.cache_summary(self.id, self.state.seq, json.dumps(summarise(self.state)))

    def _note(self, event: Input) -> None:
        self._journal.observer = lambda record, state: None  # the last turn's observer is done
        self._driver.note(event, now())

    def _environment(self) -> dict[str, str]:
        environment = self.keys.withheld()
        if self.state.former_roots:  # if a fork has no .git, git must not find its parent's by looking upwards
            environment["GIT_CEILING_DIRECTORIES"] = os.path.dirname(self.workspace.root)
        return environment

    def _records(self) -> Sequence[Record]:
        if not self._store.entry(self.id):
            return []
        log = self._store.load(self.id)
        log.verify_chain()
        return log.records

    def _session_started(self, config: Config) -> Input:
        home, environment = self._store.home, self.keys.withheld()
        return session_start.start(self.workspace, home, config.instruction_bytes, self.redactor, environment)

    def _start_events(self, config: Config, tool_runner: ToolRunner) -> list[Input]:
        if not self.state.seq:
            return [self._session_started(config)]
        resumed = [session_start.resume(self.state, self._outputs)] if self._resuming else []
        self._resuming = False
        tool_runner.shell.inherited.running, ended = session_start.check_processes(self.state)
        return [*resumed, *ended]

    def _capture(self, host: Host, deny: Sequence[str]) -> Capture | None:
        snapshot, root = self._journal.snapshot, self.workspace.root
        if snapshot.off:
            return None
        # Until a turn brings the config, it is not known which secrets caused these files to be skipped.
        skipped = [path for path, entry in snapshot.files.items() if entry.kind == "skipped"] if self._resuming else []
        secret_files = {*self._servers.secret_files, *(os.path.join(root, path) for path in skipped)}
        return self._captures.create(root, snapshot, host, self.redactor, deny, secret_files)
