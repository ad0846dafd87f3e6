"""The fold of the events that start a turn, change the mode, or fork or move a session."""

from pathlib import PurePosixPath

from attrs import evolve

from agenc_es.events import types as e
from agenc_es.events.parts import text_of
from agenc_es.events.settings import PermissionMode, Settings
from agenc_es.projections.context import Message, author_of, user_message
from agenc_es.projections.fallbacks import Fallbacks
from agenc_es.projections.fold_changes import Changes, turn_with
from agenc_es.projections.state import State, TokenCount, Turn
from agenc_es.projections.totals import Totals

_MODEL_SETTINGS = ("provider", "model", "reasoning_effort", "context_window", "max_output_tokens")
_GRANT_NOTHING = (*_MODEL_SETTINGS, "system_prompt", "append_system_prompt", "tools")  # a foreign fork keeps these


def turn_started(state: State, event: e.TurnStarted, now: float) -> Changes:
    origin = event.settings.origin
    has_task = bool(event.content) or not (event.only_compact or state.steering)  # text typed late is a new task
    turn = Turn(
        settings=event.settings,
        host=event.host,
        started=now,
        model=event.model,
        prompt=event.prompt,
        only_compact=event.only_compact,
        summary_instructions=event.summary_instructions,
        began_in_plan=event.settings.permission_mode == "plan",
        has_task=has_task,
        fallbacks=_kept_fallbacks(state.last_turn, event),
    )
    context = state.context.add(user_message("\n\n".join(state.user_actions))) if state.user_actions else state.context
    changes: Changes = {
        "context": context,
        "user_actions": (),
        "resume_settings": event.settings,
        "host": event.host,
        "last_turn": turn,
        "token_count": state.token_count if state.token_count.origin == origin else TokenCount(origin=origin),
    }
    if event.content:
        changes["context"] = context.add(Message("user", event.content))
        changes["prompts"] = (*state.prompts, text_of(event.content))
    elif has_task:
        changes["abandoned"] = state.abandoned - {len(state.prompts) - 1}
    return changes


def with_mode(settings: Settings, mode: PermissionMode) -> Settings:
    return evolve(settings, permission_mode=mode, chosen=tuple(sorted({*settings.chosen, "permission_mode"})))


def mode_changed(state: State, mode: PermissionMode) -> Changes:
    changes: Changes = {"resume_settings": state.resume_settings and with_mode(state.resume_settings, mode)}
    if state.in_turn and not state.turn.began_in_plan:
        return changes | turn_with(state, settings=with_mode(state.turn.settings, mode))
    return changes


def _kept_fallbacks(last: Turn | None, event: e.TurnStarted) -> Fallbacks:
    """Fallbacks that led to a reply are kept while the model, its effort and the MCP tools stay the same."""
    if not (last and last.totals.calls) or (last.failure and last.failure.kind == "bad_request"):
        return Fallbacks()
    was, now = ((author_of(x.settings), x.settings.reasoning_effort, x.host.server_tools) for x in (last, event))
    return last.fallbacks if was == now else Fallbacks()


def forked(state: State, event: e.SessionForked) -> Changes:
    moved = event.workspace.root != state.workspace.root
    in_place = event.rewind and not (event.foreign or moved)
    kept = state.processes if in_place else {}  # the next turn finds out which of them still run
    usual = state.resume_settings
    if usual and event.foreign:
        usual = evolve(usual, chosen=tuple(name for name in usual.chosen if name in _GRANT_NOTHING))
    if usual and moved:
        old, new = state.workspace.root, event.workspace.root
        added = _added_to_fork(usual.add_dirs, old, event)
        usual = evolve(usual, add_dirs=added, deny=_denied_in_both(usual.deny, old, new))
    return {
        "resume_settings": usual,
        "fork_contents": event.contents if moved else event.contents or state.fork_contents,
        "workspace": event.workspace,
        "former_roots": state.former_roots + ((state.workspace.root,) if moved else ()),
        "moved": moved,
        "moved_from": "" if moved else state.moved_from,
        "steering": (),
        "grants": () if event.foreign or moved else state.grants,
        "last_turn": None,
        "totals": Totals(),
        "inherited_calls": state.tool_calls,
        "processes": kept,
        "lost_processes": (*state.lost_processes, *(x for x in state.processes.values() if x.process not in kept)),
        "file_stamps": state.file_stamps if in_place else {},
    }


def _added_to_fork(folders: tuple[str, ...], old_root: str, event: e.SessionForked) -> tuple[str, ...]:
    """A fork may not write to the old workspace or repository. If its parent could commit, it can in its own."""
    git = [each for each in folders if "/.git/" in f"{each}/"]
    kept = [each for each in folders if each not in git and not _overlap(each, old_root)]
    return (*kept, *[f"{event.workspace.root}/.git"] * bool(git and event.contents and event.contents.head))


def _overlap(one: str, other: str) -> bool:
    """Whether either folder is, or is inside, the other."""
    return PurePosixPath(one).is_relative_to(other) or PurePosixPath(other).is_relative_to(one)


def _denied_in_both(rules: tuple[str, ...], old_root: str, new_root: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each for rule in rules for each in (rule, rule.replace(old_root, new_root))))


def moved(state: State, event: e.WorkspaceMoved) -> Changes:
    """Grants and guards that name a path in the old folder follow it."""
    old, new = state.workspace.root, event.workspace.root

    def rebased(paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(new + path.removeprefix(old) if f"{path}/".startswith(f"{old}/") else path for path in paths)

    if settings := state.resume_settings:
        paths: Changes = {name: rebased(getattr(settings, name)) for name in ("add_dirs", "allow_read", "sockets")}
        settings = evolve(settings, deny=_denied_in_both(settings.deny, old, new), **paths)
    return {
        "workspace": event.workspace,
        "moved_from": state.moved_from or old,
        "resume_settings": settings,
        "grants": (),
        "file_stamps": {},
    }
