"""`agenc fork`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from agenc_es.commands._help import RunCommand
from agenc_es.commands._options import Flags, run_headless, run_options
from agenc_es.config.home import open_store
from agenc_es.config.load import resumed_settings
from agenc_es.config.project import workspace_at
from agenc_es.harness.headless_turn import Prepared
from agenc_es.importers import targets
from agenc_es.projections.exchanges import require_own_run
from agenc_es.replay import missing_paths
from agenc_es.replay.fork import Fork, plan
from agenc_es.store import imported_runs
from agenc_es.ui import plain
from agenc_es.ui.headless_run import HeadlessRun
from agenc_es.util.errors import BadInput
from agenc_es.util.words import count


@click.command(cls=RunCommand)
@click.argument("target")
@click.argument("prompt", nargs=-1)
@click.option(
    "--at", type=int, required=True, metavar="N", help="Fork just before model request N (not a step or an event)."
)
@click.option("--into", required=True, metavar="DIR", help="Restore the files into this new or empty folder.")
@click.option(
    "--with",
    "with_paths",
    multiple=True,
    metavar="PATH",
    help="Also copy this path as it is today, such as .venv. Repeatable.",
)
@run_options
def fork(**flags: Any) -> int:
    """Start a new session from an earlier point of a run, with its files.

    TARGET is a session's id or the start of it, `last` (the latest session), a transcript, or the folder of a Harbor
    trial that agenc ran. `agenc show TARGET` numbers its model requests as #N, and `agenc why TARGET` prints the fork
    command for a failure.

    Without -p, the fork is only created, and its id is printed. With -p it also runs, with PROMPT if you give one. The
    flags of a run need -p.

    \b
    Examples:
      agenc fork last --at 7 --into /tmp/try
      agenc fork last --at 7 --into /tmp/try -p "read the test first"
    """
    if flags["print_"]:
        return run_headless(flags, lambda run: _prepare(run, flags))
    context = click.get_current_context()
    for each in context.command.params:
        is_for_a_run = not each.required and each.name != "with_paths"
        if is_for_a_run and context.get_parameter_source(each.name or "") is ParameterSource.COMMANDLINE:
            what = "A prompt" if each.name == "prompt" else each.opts[0]
            raise BadInput(f"{what} is for a run. Add -p, or leave it out and give it when you continue the fork.")
    planned = _plan(flags)
    with open_store() as store:
        planned = planned.create(store)
    _announce(planned, flags["at"], plain.note)
    plain.note(f"Continue it with `agenc -p -r {planned.log.session}`.")
    plain.say(planned.log.session)
    return 0


def _prepare(run: HeadlessRun, flags: Flags) -> Prepared:
    planned, text = _plan(flags), run.read_task(optional=True)
    run.check_config(planned.workspace, resumed_settings(planned.state.resume_settings))
    planned = planned.create(store := run.open_store())
    _announce(planned, flags["at"], run.printer.note)
    try:
        return *run.open_session(store, planned.log.session), text
    except BadInput as error:  # the restored files may include a config
        raise BadInput(f"{error} The fork was created: continue it with `agenc -p -r {planned.log.session}`.") from None


def _plan(flags: Flags) -> Fork:
    source = targets.load(flags["target"])
    parent = source.log
    imported_runs.require_recording(parent.records, "fork from")
    require_own_run(parent.records, "fork")
    if "masked" in source.redriven:
        plain.note("warning: this run was masked on export, so its files and history hold masks in place of secrets.")
    if not (foreign := targets.is_path(flags["target"])):
        with open_store() as store:
            foreign = bool(store.find(parent.session).imported)
    into, system = Path(flags["into"]), workspace_at().system
    return plan(parent, flags["at"], into, system, foreign=foreign, paths=flags["with_paths"])


def _announce(planned: Fork, at: int, note: Callable[[str], None]) -> None:
    root, contents = planned.workspace.root, planned.state.fork_contents
    assert contents
    history = [f"git history up to {contents.head.commit[:12]}"] if contents.head.commit else []
    also = f", with {', '.join(extras)}" if (extras := [*history, *contents.copied]) else ""
    ignored = "other ignored files" if contents.copied else "ignored files"
    note(f"Forked into {root}{also}. Nothing outside the workspace is restored, nor are {ignored}.")
    note(f"It starts just before request {at}.")
    if planned.no_history:
        note(f"It has no git history: {planned.no_history}. `--with .git` takes it from a repository that you name.")
    if contents.head_is_todays:
        note("warning: that step's commit was not found, so the git history is today's, and may hold later work.")
    if planned.project and (left := missing_paths.left_behind(planned.project, planned.snapshot, planned.given)):
        note(f"It has no {' or '.join(left)}. For a copy, fork with `{missing_paths.flags(left, planned.project)}`.")
    if contents.stale:
        note(f"These files still name the old folder: {', '.join(contents.stale)}")
    if skipped := planned.skipped:
        note(f"warning: {count(len(skipped), 'file')} not captured, and so left out: {', '.join(contents.skipped)}")
    if planned.in_doubt:
        note("warning: the run was stopped during this request, so changes made just before it may be missing.")
