"""Reminders for the model and warnings for the user, about the workspace, services, the sandbox and servers."""

from collections.abc import Iterable

from agenc_es.events.host import ForkContents, Instructions
from agenc_es.events.types import ProcessStarted, ReminderAdded, WarningIssued
from agenc_es.harness import context_size
from agenc_es.projections.state import State
from agenc_es.util.words import clip

_SMALL_WINDOW = 16_000  # tokens. With fewer, a few files fill it
_LARGER_WINDOW = {
    "Ollama": "Restart Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more.",
    "llama.cpp": "Restart llama-server with --ctx-size 32768 or more, if the model allows.",
    "vLLM": "Restart vLLM with --max-model-len 32768 or more, if the model allows.",
    "LM Studio": "Load it in LM Studio with a context length of 32768 or more.",
}


def for_model(state: State) -> ReminderAdded | None:
    if state.moved:
        text = (
            f"The workspace has been copied from {state.former_roots[-1]} to {state.workspace.root}. "
            "Work only in the copy. Nothing outside the workspace was restored."
        )
        if state.fork_contents:
            text = "\n".join([text, *_fork_contents(state.fork_contents)])
        return ReminderAdded(kind="moved", text=text)
    if state.moved_from:
        return ReminderAdded(
            kind="moved", text=f"The workspace has moved from {state.moved_from} to {state.workspace.root}."
        )
    if state.new_instructions:
        return ReminderAdded(kind="instructions", text=folder_instructions(state.new_instructions))
    resumed = state.turn.totals.calls == 0 and "services" not in state.turn.notices
    if (state.lost_processes and "detach" not in state.turn.settings.ablate) or (resumed and state.processes):
        lost = f"No longer running:\n{_listed(state.lost_processes)}" if state.lost_processes else ""
        return ReminderAdded(kind="services", text="\n".join(filter(None, [running_processes(state), lost])))
    return None


def _fork_contents(contents: ForkContents) -> Iterable[str]:
    if head := contents.head:
        where = f"{f'branch {head.branch}' if head.branch else 'a detached HEAD'} at {head.commit[:12] or 'no commit'}"
        when = "today, which may differ from what you saw" if contents.head_is_todays else "this point"
        yield (
            f"Git: a new repository, on {where}, with the history as of {when}. Nothing is staged. "
            "It has no remote, stash, hook or submodule data, and no branch or tag outside that history."
        )
    else:
        yield "Git: the copy has no .git, so there is no history."
    if contents.copied:
        yield f"Copied as they are today: {', '.join(contents.copied)}. Other files that git ignores are missing."
    else:
        yield "Files that git ignores, such as installed packages and build output, are missing."
    if contents.skipped:
        yield f"Also missing: {', '.join(contents.skipped)}."
    stale = f" So may these files: {', '.join(contents.stale)}." if contents.stale else ""
    yield f"Paths in earlier messages, PATH and anything installed outside the copy may lead to the old folder.{stale}"


def folder_instructions(files: Iterable[Instructions]) -> str:
    return "\n\n".join(f"Instructions from {each.path}, for work in that folder:\n{each.text}" for each in files)


def running_processes(state: State) -> str:
    return f"Still running:\n{_listed(state.processes.values())}" if state.processes else ""


def _listed(processes: Iterable[ProcessStarted]) -> str:
    return "\n".join(
        f"- session_id={each.process} pid={each.pid} log={each.log}: {clip(each.command, 400)}" for each in processes
    )


def for_user(state: State) -> WarningIssued | None:
    turn = state.turn
    if turn.host.sandbox_problem and "no_sandbox" not in turn.notices:
        text = f"There is no sandbox, so every command needs approval. {turn.host.sandbox_problem}"
        return WarningIssued(kind="no_sandbox", text=text)
    if unreported := (turn.host.server_problems + turn.server_problems)[turn.notices.count("mcp_server") :]:
        return WarningIssued(kind="mcp_server", text=unreported[0])
    window = None if turn.settings.context_window else turn.model.window
    if window and window < _SMALL_WINDOW and not state.token_count.accepted and "small_window" not in turn.notices:
        advice = _LARGER_WINDOW.get(turn.model.source, "Choose a model with a larger one.")
        text = f"{turn.settings.model} has a window of only {window:,} tokens, so it will often be compacted. {advice}"
        return WarningIssued(kind="small_window", text=text)
    if turn.totals.calls and "low_token_count" not in turn.notices and context_size.count_is_meaningless(state):
        count = state.token_count
        text = (
            f"The server counted only {count.tokens} tokens in a request of {count.size} bytes. "
            "No context is that small, so agenc goes by its own estimate. Token totals and cost will be too low."
        )
        return WarningIssued(kind="low_token_count", text=text)
    return None
