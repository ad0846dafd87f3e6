"""One replay of another agent: its command runs in a sandbox against the recorded replies, to a verdict."""

import asyncio
import os
import re
import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path

from attrs import evolve, frozen

from agenc_es.events import types as e
from agenc_es.events.facts import FileEntry
from agenc_es.projections import snapshots
from agenc_es.projections.exchanges import agent_of
from agenc_es.recorder import routes
from agenc_es.replay import missing_paths, restore, with_paths
from agenc_es.replay.compare_events import Difference
from agenc_es.replay.failed_check import CHECK_SECONDS, FailedCheck
from agenc_es.replay.other_agent import sandboxed
from agenc_es.replay.other_agent.command import AgentCommand, AgentReplayed
from agenc_es.replay.other_agent.matching import has_word, reply_text
from agenc_es.replay.other_agent.own_source import own_source
from agenc_es.replay.other_agent.playback import Playback, Stop
from agenc_es.replay.other_agent.program import Program
from agenc_es.replay.other_agent.sandboxed import AgentSandbox
from agenc_es.replay.other_agent.texts import Rules
from agenc_es.store.log import Log
from agenc_es.util.errors import BadInput
from agenc_es.util.words import count

IDLE_SECONDS, SLOWER_BY = 60.0, 10  # an agent may be silent for a minute, or for ten times its longest recorded pause
# Some agents put the repository's state in their prompt, and leave it out without a word if there is none.
_LOST_GIT_STATUS = re.compile(r"(?im)^-.*(git ?status|current branch|git repo\w*: (true|yes))")


@frozen(kw_only=True)
class AgentRun:
    """`exit_code` is None if the agent was killed: because the playback stopped it, or else because it hung."""

    exit_code: int | None
    output: str  # the end of it
    failed_check: Difference | None
    notes: tuple[str, ...]


def rerun(
    log: Log, agent: AgentCommand, *, ignore_wording: bool = False, check: str | None = None, paths: Sequence[str] = ()
) -> AgentReplayed:
    playback = Playback(log, rules_for(log, agent), ignore_wording=ignore_wording)
    ran = run_agent(log, agent, playback, check=check, paths=paths)
    stop = outcome(playback, ran)
    notes = [stop.note, *ran.notes]
    if ran.failed_check and stop.verdict == "diverged":
        notes.append(f"The check also failed, with {ran.failed_check.today}.")
    elif ran.failed_check:
        stop = Stop("diverged", ran.failed_check)
    elif check and ran.exit_code is not None:
        notes.append("The check passed.")
    elif check and stop.verdict == "diverged":
        notes.append("The check did not run: the agent was stopped.")
    elif check:
        today = "it did not run, since the recording ends before the agent does. Skip it with --check ''"
        stop = Stop("diverged", FailedCheck.of(len(playback.records), check, today))
    if stop.difference and stop.verdict == "diverged":
        root, start = _started(log).workspace.root, snapshots.first(log.records)
        text = stop.difference.diff + " not a git repository" * bool(_LOST_GIT_STATUS.search(stop.difference.diff))
        notes.append(missing_paths.advice(text, start, root, with_paths.locate(paths, root)))
    if passed_over := playback.matcher.passed_over():
        ignored = ", ".join(count(number, kind) for kind, number in passed_over.items())
        notes.append(f"Ignored differences in {ignored}.")
    return AgentReplayed(stop.verdict, (), stop.difference, " ".join(filter(None, notes)), passed_over)


def rules_for(log: Log, agent: AgentCommand) -> Rules:
    started = _started(log)
    ignore = [re.compile(each, re.MULTILINE) for each in agent.ignore]
    folders = {sandboxed.HOME: started.home, sandboxed.TMPDIR: started.tmp.rstrip("/") or "/tmp"}
    return Rules(folders=folders, tmp=sandboxed.TMPDIR, ignore=ignore, masked=bool(started.original))


def run_agent(
    log: Log,
    agent: AgentCommand,
    playback: Playback,
    *,
    check: str | None = None,
    paths: Sequence[str] = (),
    idle_seconds: float | None = None,
    inspect: Callable[[Path], None] | None = None,
) -> AgentRun:
    """Run the command until it exits, `playback` stops it, or it makes no request for `idle_seconds`.

    `paths` are those of `--with`. `inspect` is given the scratch copy afterwards.
    """
    workspace, start = _started(log).workspace, snapshots.first(log.records)
    program = Program.of(routes.with_url(agent.command, sandboxed.URL))
    patience = idle_seconds or max(IDLE_SECONDS, SLOWER_BY * playback.longest_gap)
    given = with_paths.locate(paths, workspace.root)
    with AgentSandbox(workspace) as box:
        with_paths.copy(given, box.work, seen_as=workspace.root, head=start.head)
        source = own_source(program, workspace, start.files, _is_the_tasks(log))
        files = start.files | {each.path: each for each in source.changes}
        restore.check((each for path, each in start.files.items() if files[path] is each), log)
        restore.check(start.rules.values(), log)
        if (cwd := os.path.relpath(workspace.cwd, workspace.root)) != ".":
            files.setdefault(cwd, FileEntry(path=cwd, kind="folder", mode=0o755))
        restore.restore(with_paths.outside(given, [*files.values(), *start.rules.values()]), box.work)
        box.mounts += [each for each in source.mounts if not any(each.source == x.source for x in given)]
        if agent.home:
            box.seed_home(agent.home)
        ran = _to_completion(_run(box, program, agent.stdin, playback, check, patience))
        if inspect:
            inspect(box.work)
    notes = [f"It ran in an empty folder, since no files were captured: {start.problem}."] * bool(start.problem)
    if changed := [each.path for each in source.changes]:
        listed = ", ".join(changed[:5]) + f" and {len(changed) - 5} more" * (len(changed) > 5)
        notes.append(f"Today's version of the agent's own source replaced the recorded one: {listed}.")
    return evolve(ran, notes=tuple(notes))


def outcome(playback: Playback, ran: AgentRun) -> Stop:
    if playback.stop:
        return playback.stop
    today = "the agent hangs" if ran.exit_code is None else f"the agent exits with code {ran.exit_code}"
    # A request that was still open when the agent exited may not have been sent yet today.
    for missing in playback.waiting():
        responded = missing.exchange.response
        if not playback.requests or (responded and responded.exchange.ended != "cancelled"):
            note = (
                ""
                if playback.requests
                else "No request came. If the agent made one, point it here as you did to record it."
            )
            return Stop("diverged", Difference(missing.seq, str(missing), today, ran.output), note)
    if playback.exit and not playback.is_cut_short and playback.exit.exit_code != ran.exit_code:
        recorded = f"the agent exits with code {playback.exit.exit_code}"
        return Stop("diverged", Difference(len(playback.records), recorded, today, ran.output))
    return Stop("identical")


async def _run(
    box: AgentSandbox, program: Program, stdin: bytes | None, playback: Playback, check: str | None, patience: float
) -> AgentRun:
    async with box.running(playback.handle, program.readable(), stdin):
        playback.last_activity = time.monotonic()
        exited, stopped = asyncio.create_task(box.run(program.command)), asyncio.create_task(playback.stopped.wait())
        while (
            not (exited.done() or stopped.done()) and (left := playback.last_activity + patience - time.monotonic()) > 0
        ):
            await asyncio.wait((exited, stopped), timeout=left, return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        code, output, failed = exited.result() if exited.done() else None, box.output(), None
        if check and exited.done():
            failed = await _check(box, check, len(playback.records))
        exited.cancel()
    return AgentRun(exit_code=code, output=output, failed_check=failed, notes=())


async def _check(box: AgentSandbox, command: str, at: int) -> Difference | None:
    try:
        code = await asyncio.wait_for(box.run(["bash", "-c", f"exec </dev/null\n{command}"]), CHECK_SECONDS)
        today = f"exit code {code}" if code else ""
    except TimeoutError:
        today = f"no end after {CHECK_SECONDS:g} seconds"
    return FailedCheck.of(at, command, today, box.output()) if today else None


def _to_completion(running: Coroutine[None, None, AgentRun]) -> AgentRun:
    """The loop has a thread of its own, since the caller may be an asynchronous test."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as pool:
        task = loop.create_task(running)
        try:
            return pool.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)


def _started(log: Log) -> e.AgentStarted:
    if not (started := agent_of(log.records)):
        raise BadInput("This is one of agenc's own runs, which replays with no command. Drop the command.")
    return started


def _is_the_tasks(log: Log) -> Callable[[str], bool]:
    """Whether the recorded run changed a file, or the model named it."""
    captures = [each.event for each in log.records if isinstance(each.event, e.WorkspaceCaptured)]
    changed = {entry.path for capture in captures[1:] for entry in capture.files}

    @cache
    def replies() -> str:
        bodies = (x.event.exchange.body for x in log.records if isinstance(x.event, e.HttpResponded))
        return "\n".join(reply_text(body.read()) for body in bodies if body)

    return lambda path: path in changed or has_word(replies(), os.path.basename(path))
