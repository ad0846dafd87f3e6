"""When each hook runs, and what follows from its answer. `hook_input` and `hook_output` hold the protocol."""

from collections.abc import Sequence

from attrs import evolve

from agenc_es.config.hooks import matches
from agenc_es.events.hooks import HookEvent, HookVerdict
from agenc_es.events.types import (
    Event,
    HookStarted,
    PermissionDecided,
    ReminderAdded,
    ToolFinished,
    TurnEnded,
)
from agenc_es.harness import hook_input, hook_output, results
from agenc_es.harness.intents import RunHook, ending
from agenc_es.projections.hook_text import BLOCKED
from agenc_es.projections.state import HookResult, Hooks, State
from agenc_es.tools import problems
from agenc_es.util.words import clip


def due(state: State, hooks: Hooks) -> RunHook | Event | None:
    """Run the hook that has started, or else start the next one that follows a call, a session's start or a prompt."""
    turn = state.turn
    if hooks.running:
        return hook_output.finished(state, None) if turn.stop == "crash" else RunHook()
    if turn.stop:
        return None
    if done := hooks.finished:
        names = hook_input.names_of(state, done.call)
        if started := _next(hooks, HookStarted(event="PostToolUse", call_id=done.call.id), names):
            return started
    if hooks.stopped_by:
        return None
    if hooks.source and (started := _next(hooks, HookStarted(event="SessionStart"), [hooks.source])):
        return started
    return _next(hooks, HookStarted(event="UserPromptSubmit")) if hooks.prompt else None


def for_typed_text(state: State) -> HookStarted | None:
    return _next(state.hooks, HookStarted(event="UserPromptSubmit", typed=len(state.steering))) if state.hooks else None


def before_call(state: State, hooks: Hooks) -> HookStarted | PermissionDecided | ToolFinished | None:
    """None once every hook has let the call go on to the permission check."""
    batch = state.turn.batch
    assert batch
    call = batch.current
    if hooks.stopped_by:
        return results.tool_finished(state, "not_run", f"Not run: a hook ended the turn. {hooks.stopped_by.text}")
    if started := _next(hooks, HookStarted(event="PreToolUse", call_id=call.id), hook_input.names_of(state, call)):
        return started
    # A hook's own block is no denial, and so leaves the exit code alone. A hook that fails is one.
    if failures := reasons(state, "PreToolUse", "failed"):
        return PermissionDecided(call_id=call.id, verdict="deny", reason=failures)
    if blocks := reasons(state, "PreToolUse", "block"):
        return results.tool_finished(state, "denied", f"{BLOCKED} {blocks}")
    if not state.turn.settings.can_ask and (questions := reasons(state, "PreToolUse", "ask")):
        text = f"{BLOCKED} {questions}\nIt asks for a person's approval, and nobody can be asked in this run."
        return results.tool_finished(state, "denied", text)
    if reasons(state, "PreToolUse", "interrupted"):
        return results.tool_finished(state, "not_run", problems.NOT_RUN)
    return None


def checks_typed_input(state: State) -> bool:
    """Whether a PreToolUse hook checks what the model types into a shell."""
    configured = state.hooks.configured if state.hooks else ()
    return any(x.event == "PreToolUse" and matches(x.matcher, hook_input.TYPING_NAMES) for x in configured)


def for_answer(state: State) -> HookStarted | None:
    return _next(state.hooks, HookStarted(event="Stop")) if state.hooks else None


def reasons(state: State, event: HookEvent, verdict: HookVerdict) -> str:
    """What the hooks that gave this verdict said, about the current call or answer. Empty if none gave it."""
    found = (each.finished for each in (state.hooks.results if state.hooks else ()))
    return "\n".join(x.text or hook_output.NO_REASON for x in found if (x.event, x.verdict) == (event, verdict))


def stopped(state: State) -> TurnEnded | None:
    """The exit code is what it would have been, so it is not 0 while the user's check has yet to pass."""
    if not (state.hooks and (by := state.hooks.stopped_by)):
        return None
    what = "blocked the prompt" if by.event == "UserPromptSubmit" else "ended the turn"
    code = 1 if state.turn.backed_by_check is False and state.turn.settings.check else 2 if state.turn.denied else 0
    return evolve(ending("hook_stopped", f"A {by.event} hook {what}: {by.text}"), exit_code=code)


def reminder(state: State) -> ReminderAdded | None:
    if not (state.hooks and state.hooks.to_report):
        return None
    lines = dict.fromkeys(line for result in state.hooks.to_report for line in _for_model(result))
    return ReminderAdded(kind="hook", text=clip("\n\n".join(lines), results.max_chars(state)))


def _for_model(result: HookResult) -> list[str]:
    finished, lines = result.finished, []
    source = f"A {finished.event} hook"
    if finished.outcome and (paths := [path for path, _ in finished.outcome.new_stamps]):
        lines.append(f"{source} rewrote {', '.join(paths[:20])}. Read the lines again before you edit them.")
    if finished.event == "PostToolUse" and finished.verdict == "block":
        lines.append(f"{source} objects:\n{finished.text}")
    return [*lines, f"{source} adds:\n{finished.context}"] if finished.context else lines


def _next(hooks: Hooks, occasion: HookStarted, names: Sequence[str] = ()) -> HookStarted | None:
    """The first hook for this occasion that has not run for it. With no `names`, matchers do not apply."""
    for index, hook in enumerate(hooks.configured):
        if hook.event == occasion.event and (not names or matches(hook.matcher, names)):
            started = evolve(occasion, index=index, command=hook.command)
            if all(each.started != started for each in hooks.results):
                return started
    return None
