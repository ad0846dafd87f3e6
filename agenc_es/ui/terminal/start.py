"""Starting the terminal: everything that comes before the first prompt, and after the last."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import closing

import click
from attrs import evolve

from agenc_es.config import trust
from agenc_es.config.load import SessionOptions
from agenc_es.config.models import NoModel
from agenc_es.harness.services import running_services
from agenc_es.harness.session_setup import latest_session, session_named
from agenc_es.store.store import Store
from agenc_es.system import processes
from agenc_es.ui import plain, task_input
from agenc_es.ui.terminal import session_list
from agenc_es.ui.terminal.chat import Chat
from agenc_es.ui.terminal.open_session import OpenSession
from agenc_es.ui.terminal.slash_commands import COMMANDS
from agenc_es.ui.terminal.trust_question import ask_about_hooks, ask_about_servers, trust_request
from agenc_es.util import startup
from agenc_es.util.errors import AgencError


def run_terminal(options: SessionOptions, words: Sequence[str], *, resume: str | None, latest: bool, pick: bool) -> int:
    """`resume` and `latest` are -r ID and -c, and `pick` is a bare -r. Returns the exit code."""
    startup.resume_gc()
    prompt = task_input.from_arguments(words).strip()
    processes.retitle("agenc")  # or a command's `pkill -f` could match the prompt's own words
    with Store(options.home) as store, closing(OpenSession(store, options)) as current:
        session = latest_session(store, options.workspace()) if latest else None
        if pick:
            if not (labels := session_list.choices(store, options.workspace().root)):
                raise AgencError("There is no session to go on with. Start one without -r.")
            if (chosen := asyncio.run(session_list.pick(list(labels.values())))) is None:
                return 0
            session = list(labels)[chosen]
        elif resume is not None:
            session = session_named(store, resume)
        try:
            _open(current, session)
        except NoModel:
            if not click.confirm("No model is set. Choose one now?", default=True):
                raise
            from agenc_es.ui.onboarding import run_onboarding  # slow to import

            if code := run_onboarding():
                return code
            _open(current, session)
        code = asyncio.run(Chat(current, COMMANDS).run(prompt))
        if sys.stdout.isatty():  # it is not a terminal after a hang-up
            _name_services(current)
            if current.state.seq:
                plain.say(f"\nGo on with: agenc -r {current.session.id}")
        return code


def _name_services(current: OpenSession) -> None:
    """Name the services that still run in the projects that this terminal worked in."""
    sessions = {entry.id for entry in current.store.entries() if entry.root in current.roots}
    if left := [service for service in running_services(current.store) if service.session in sessions]:
        plain.say("\nThese services are still running. `agenc stop PID` stops one.")
        for service in left:
            plain.say(f"  {service.pids[0]}  {plain.one_line(service.record.command, 100)}")


def _open(current: OpenSession, session: str | None) -> None:
    """The user trusts the text that was shown, so a config that changes meanwhile is shown again."""
    while True:
        try:
            current.open(session)
            if not any(ask(current.options, current.workspace.root) for ask in (ask_about_servers, ask_about_hooks)):
                return
            current.close()  # and open it again, with what was trusted
        except trust.Untrusted as error:
            shown, question = trust_request(error)
            plain.say(shown)
            if click.confirm(question, default=False):
                trust.grant(error.project, current.store.home)
            elif click.confirm("Go on without this config's model, rules and limits?", default=False):
                current.options = evolve(current.options, ignored_root=error.project.root)
            else:
                raise
