"""`agenc view`."""

import os
import sys
import tempfile
import webbrowser
from pathlib import Path

import click
from attrs import evolve

from agenc_es.commands._options import reward_option
from agenc_es.commands._runs import with_counter
from agenc_es.importers import targets
from agenc_es.importers.rewards import with_reward
from agenc_es.projections.run import Run, Unreadable
from agenc_es.trials.report.job import planned_trials
from agenc_es.ui import plain
from agenc_es.ui.viewer.page import page
from agenc_es.util import output
from agenc_es.util.errors import AgencError
from agenc_es.util.words import count


@click.command()
@click.argument("target")
@click.option("-o", "--output", "destination", metavar="FILE", help="Write the page here, and open no browser.")
@reward_option
def view(target: str, destination: str | None, reward: str | None = None) -> None:
    """Make one offline HTML page of a run or a job.

    TARGET is a session's id or the start of it, `last` (the latest session), a transcript, an ATIF file, another
    agent's log, a folder of such files, or the folder of a Harbor trial or job.

    Without -o, the page goes to a temporary file, which is opened in your browser if there is a display.

    \b
    Examples:
      agenc view last
      agenc view jobs/nightly -o nightly.html
    """
    output.require_not_an_input(destination, targets.files_of((target,), atif=True))
    # A page is made to be shared, so it names the target without the folders above it.
    title = os.path.basename(os.path.abspath(target))
    names = targets.expand((target,), atif=True)
    runs = with_reward(with_counter((targets.load_run(each, target) for each in names), len(names)), reward)
    loaded = (_without_folders(each, target, title) for each in runs)
    planned = planned_trials(Path(target)) if targets.is_folder(target) else 0
    rendered = page(title, loaded, known=targets.secrets_of(target), planned=planned)
    if rendered.secrets:
        plain.note(f"Masked {count(rendered.secrets, 'secret')} in the page.")
    if destination is not None:
        output.write([rendered.html], destination)
        return
    path = _write_privately(rendered.html)
    plain.say(str(path))
    if sys.stdout.isatty() and _has_display():
        webbrowser.open(path.as_uri())


def _without_folders(run: Run | Unreadable, target: str, title: str) -> Run | Unreadable:
    if isinstance(run, Unreadable):
        return evolve(run, reason=run.reason.replace(str(Path(target, run.name)), f"{title}/{run.name}"))
    return evolve(run, name=title) if run.name == target else run


def _write_privately(html: str) -> Path:
    path = None
    try:
        descriptor, path = tempfile.mkstemp(prefix="agenc-", suffix=".html")
        with open(descriptor, "wb") as file:
            file.write(html.encode())
    except OSError as error:
        if path:
            os.unlink(path)
        raise AgencError(f"Cannot write a temporary file: {error.strerror}. Choose a path with -o.") from None
    return Path(path)


def _has_display() -> bool:
    """Without one, `webbrowser` would start a text browser, which cannot show the page."""
    if sys.platform == "darwin":
        return "SSH_CONNECTION" not in os.environ
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
