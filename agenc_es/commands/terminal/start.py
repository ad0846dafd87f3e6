"""`agenc` with no -p: everything that comes before the first prompt, and after the last."""

import asyncio
import os
import sys
import time
from pathlib import Path

import click

from agenc_es.commands import flags, process, resuming
from agenc_es.commands.flags import Given
from agenc_es.commands.terminal.chat import Chat
from agenc_es.commands.terminal.commands import COMMANDS
from agenc_es.commands.terminal.seat import Seat
from agenc_es.config import disk, trust
from agenc_es.config.home import agenc_home
from agenc_es.config.models import NoModel
from agenc_es.config.project import workspace_at
from agenc_es.events import text
from agenc_es.events.store import Store
from agenc_es.tools import system
from agenc_es.ui import plain


def interactive(given: Given) -> int:
    process.has_started()
    layer = flags.layer_of(given, time.time()) | {"headless": False}
    extra_file = Path(given["config"]) if given["config"] else None
    prompt = text.decode(os.fsencode(" ".join(given["prompt"])), "replace").strip()
    system.retitle("agenc")  # or a command's `pkill -f` could match the prompt's own words
    with Store(agenc_home()) as store, Seat(store, layer, extra_file) as seat:
        session = resuming.session_named(store, given["resume"]) if resuming.is_asked_for(given) else None
        _ask_for_trust(store.find(session).root if session else workspace_at().root)
        try:
            seat.open(session)
        except NoModel:
            if not click.confirm("No model is set. Choose one now?", default=True):
                raise
            from agenc_es.commands.onboard import onboard

            if code := onboard():
                return code
            seat.open(session)
        code = asyncio.run(Chat(seat, COMMANDS).run(prompt))
        if seat.state.seq and sys.stdout.isatty():  # it is none after a hang-up
            plain.say(f"\nGo on with: agenc -r {seat.session.id}")
        return code


def _ask_for_trust(root: str) -> None:
    home = agenc_home()
    while (shown := _project_config(root)) and not trust.is_trusted(root, home):
        for path, content in shown.items():
            plain.say(f"{path}:\n" + "".join(f"  │ {line}\n" for line in content.splitlines()))
        plain.say("A project's config can choose the model, allow commands and start programs.")
        if not click.confirm("Trust it?", default=False):
            return
        if shown == _project_config(root):  # or it changed while it was being read, and is shown again
            trust.set_trust(root, home, trusted=True)


def _project_config(root: str) -> dict[Path, str]:
    return {path: disk.read(path) for path in trust.config_files(root, agenc_home())}
