"""The fold of what hooks need to know, and of what their answers change. A turn with no hooks never comes here."""

from attrs import evolve

from agenc_es.events import types as e
from agenc_es.events.parts import text_of
from agenc_es.projections.fold_changes import Changes, turn_with, waiting_batch
from agenc_es.projections.state import FinishedCall, HookResult, Hooks, IllegalEvent, State, UncheckedPrompt


def hook_started(state: State, event: e.HookStarted) -> Changes:
    if not (state.in_turn and state.hooks and 0 <= event.index < len(state.hooks.configured)):
        raise IllegalEvent("the turn has no such hook")
    return {"hooks": evolve(state.hooks, running=event)}


def hook_finished(state: State, event: e.HookFinished) -> Changes:
    if not ((hooks := state.hooks) and (started := hooks.running)):
        raise IllegalEvent("no hook is running")
    hooks = evolve(hooks, running=None, results=(*hooks.results, result := HookResult(started, event)))
    changes: Changes = {}
    if event.outcome and (stamps := event.outcome.new_stamps):
        changes["file_stamps"] = {**state.file_stamps, **dict(stamps)}
    if event.arguments:
        batch = waiting_batch(state)
        calls = (evolve(x, arguments=event.arguments) if x is batch.current else x for x in batch.calls)
        changes |= turn_with(state, batch=evolve(batch, calls=tuple(calls)))
    feedback = event.event == "PostToolUse" and event.verdict == "block"
    adds_context = event.context and event.event != "Stop" and not _is_repeat(hooks, result)
    if feedback or changes.get("file_stamps") or adds_context:
        hooks = evolve(hooks, to_report=(*hooks.to_report, result))
    if event.event == "UserPromptSubmit" and event.verdict in ("block", "stop"):
        hooks, withdrawn = _withdraw(state, hooks, result)
        changes |= withdrawn
    if event.verdict == "stop":
        hooks = evolve(hooks, stopped_by=hooks.stopped_by or event)
    return changes | {"hooks": hooks}


def _is_repeat(hooks: Hooks, result: HookResult) -> bool:
    """Hooks run again for a request that was never sent, as in a fork. What they added before is still there."""
    now = result.finished
    return any((each.finished.event, each.finished.context) == (now.event, now.context) for each in hooks.reported)


def _withdraw(state: State, hooks: Hooks, result: HookResult) -> tuple[Hooks, Changes]:
    """The model never sees a blocked prompt, or what other hooks added to it."""
    started = result.started
    to_report = tuple(
        x for x in hooks.to_report if (x.started.event, x.started.typed) != (started.event, started.typed)
    )
    if started.typed:
        results = tuple(x for x in hooks.results if not x.started.typed)
        return evolve(hooks, to_report=to_report, results=results), {"steering": state.steering[started.typed :]}
    if not (prompt := hooks.prompt):
        raise IllegalEvent("no prompt is waiting")
    restored: Changes = {"context": prompt.context, "prompts": prompt.prompts, "user_actions": prompt.user_actions}
    restored["abandoned"] = frozenset(at for at in state.abandoned if at < len(prompt.prompts))
    to_report = (
        *(x for x in hooks.reported if x.started.event == "SessionStart"),
        *to_report,
    )  # they go with the context
    return evolve(hooks, to_report=to_report, reported=(), prompt=None, stopped_by=result.finished), restored


def after(state: State, event: e.Event, hooks: Hooks | None) -> Hooks | None:
    """`state` is the one before the event, and `hooks` has any change that the event has made already."""
    if isinstance(event, e.TurnStarted):
        return _turn_started(state, event) if event.hooks else None
    if hooks is None:
        return None
    match event:
        case e.ModelRequested():
            return evolve(hooks, results=(), source="", prompt=None, finished=None, reported=())
        case e.ToolCalled():
            return evolve(hooks, results=(), finished=None)
        case e.ToolFinished(status="ok"):
            return evolve(hooks, finished=FinishedCall(waiting_batch(state).current, event, state.typed))
        case e.CompactionFinished():
            return evolve(hooks, source="compact")
        case e.ReminderAdded(kind="hook"):
            return evolve(hooks, to_report=(), reported=(*hooks.reported, *hooks.to_report))
        case e.ReminderAdded(kind="steering"):
            return evolve(hooks, results=tuple(each for each in hooks.results if not each.started.typed))
    return hooks


def _turn_started(state: State, event: e.TurnStarted) -> Hooks:
    """A prompt that an earlier turn never sent is still unchecked, so its hooks see it again."""
    earlier, text = state.hooks and state.hooks.prompt, text_of(event.content)
    if earlier:
        actions = earlier.user_actions + state.user_actions
        prompt = evolve(earlier, text=f"{earlier.text}\n\n{text}".strip(), user_actions=actions)
    else:
        prompt = UncheckedPrompt(text, state.context, state.prompts, state.user_actions)
    last = state.hooks or Hooks(configured=())
    began = any(x.finished.event == "SessionStart" and x.finished.verdict != "interrupted" for x in last.results)
    return Hooks(
        configured=event.hooks,
        source=event.source or ("" if began else last.source),
        prompt=prompt if prompt.text else None,
        to_report=tuple(each for each in last.to_report if each.started.event != "UserPromptSubmit"),
        reported=last.reported,
    )
