"""From the state to the next step. It is pure: "now" is the last event's time, and randomness comes from the seed."""

from agenc_es.events.types import CheckFinished, CheckStarted, Event, ModelFailed, ReminderAdded, ToolCalled, TurnEnded
from agenc_es.harness import (
    compaction,
    completion,
    hooks,
    image_support,
    limits,
    prompts,
    refused_requests,
    reminders,
    results,
    retries,
)
from agenc_es.harness.intents import AwaitApproval, AwaitReply, Idle, Intent, Judge, Request, RunCheck, RunTool, ending
from agenc_es.projections.state import Batch, State
from agenc_es.system.access import Access, NoAccess, Reads, RunsCommand, TypesInput
from agenc_es.system.shell import programs, syntax
from agenc_es.tools import problems, registry

_NOW_PLAN_MODE = (
    "Denied: The user has switched to plan mode. Change nothing more. Investigate, then answer with a plan."
)


def decide(state: State) -> Intent | Event:
    if not state.in_turn:
        return Idle()
    turn = state.turn

    # First finish what is under way, so that every request has its outcome and every call its result.
    if turn.request and turn.stop == "crash":
        return ModelFailed(kind="interrupted", message="agenc was stopped before the reply was recorded.")
    if turn.request:
        return AwaitReply()
    if state.hooks and (step := hooks.due(state, state.hooks)):
        return step
    if turn.batch:
        return _next_for_call(turn.batch, state)
    if isinstance(turn.check, CheckStarted):
        return (
            CheckFinished(passed=False, text="agenc was stopped while it ran.") if turn.stop == "crash" else RunCheck()
        )
    if event := reminders.for_user(state) or limits.unenforceable(state):
        return event
    if end := hooks.stopped(state):
        return end
    if state.steering and not (turn.stop or turn.compaction or turn.failure):
        return hooks.for_typed_text(state) or ReminderAdded(kind="steering", text="\n\n".join(state.steering))
    if turn.answer and (conclusion := completion.conclude(state, turn.answer)):
        return conclusion

    if end := _ending_for_stop(turn.stop):
        return end
    if warning := refused_requests.fallback(state):
        return warning
    if removal := image_support.removal(state):
        return removal
    if turn.failure and turn.failure.kind == "context_overflow":
        return compaction.after_refusal(state, turn.failure.message)
    if turn.failure and not (turn.failure.retryable and limits.exhausted(state)):
        return retries.after(state, turn.failure)
    if end := limits.exhausted(state) or completion.too_many_cut_offs(state):
        return end
    if turn.compaction:
        return compaction.advance(state, turn.compaction)
    if turn.only_compact:
        return compaction.on_request(state)
    return (
        compaction.if_due(state)
        or reminders.for_model(state)
        or hooks.reminder(state)
        or limits.reminder(state)
        or Request(prompts.conversation(state), "turn", turn.retry_at)
    )


def _next_for_call(batch: Batch, state: State) -> Intent | Event:
    call, turn = batch.current, state.turn
    if not batch.called:
        return ToolCalled(call_id=call.id, name=call.name, arguments=call.arguments)
    if batch.cut_short:
        return results.tool_finished(state, "invalid", problems.CUT_SHORT)
    parsed = registry.parse(call, registry.offered(turn.settings, turn.host))
    if isinstance(parsed, registry.Invalid):
        return results.tool_finished(state, "invalid", parsed.message)
    if batch.permission is None or batch.permission.verdict == "ask":
        if turn.stop or limits.unenforceable(state):
            return results.tool_finished(state, "not_run", problems.NOT_RUN)
        if state.hooks and (event := hooks.before_call(state, state.hooks)):
            return event
        # If plan mode began within this turn, the sandbox is still writable, and would stop nothing.
        switched_to_plan = turn.settings.permission_mode == "plan" and not turn.began_in_plan
        if switched_to_plan and not batch.permission and not _only_reads(parsed.access):
            return results.tool_finished(state, "denied", _NOW_PLAN_MODE)
        return AwaitApproval() if batch.permission else Judge(parsed)
    if batch.permission.verdict == "deny":
        return results.tool_finished(state, "denied", f"Denied: {batch.permission.reason}")
    if turn.stop == "crash":
        return results.tool_finished(
            state, "unknown", problems.unknown(turn.unfinished_output, results.max_chars(state, 40_000))
        )
    return RunTool(parsed)


def _only_reads(access: Access) -> bool:
    if isinstance(access, RunsCommand):
        return programs.only_reads(syntax.analyse(access.cmd))
    return not access.chars if isinstance(access, TypesInput) else isinstance(access, Reads | NoAccess)


def _ending_for_stop(cause: str) -> TurnEnded | None:
    match cause:
        case "":
            return None
        case "crash":
            return ending("crashed", "agenc was stopped in the middle of this turn.")
        case "deadline":
            return ending("deadline_reached", "The deadline was reached. The files saved so far are the result.")
    return ending("interrupted", f"Stopped by {cause}. Resume the run with `agenc -p -c`.")
