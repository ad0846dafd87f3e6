"""What follows a reply with no tool calls: the end of the turn, or a reason to go on."""

from attrs import evolve

from agenc_es.events.parts import text_of
from agenc_es.events.types import (
    CheckFinished,
    CheckStarted,
    Event,
    ModelResponded,
    ReminderAdded,
    ReminderKind,
    TurnEnded,
    WarningIssued,
)
from agenc_es.harness import hooks, limits
from agenc_es.harness.intents import ending
from agenc_es.projections.state import State
from agenc_es.util.words import clip

MAX_CUT_OFFS = 4
_GATE_REASONS = {
    "changed": "You have run no check since your last change.",
    "failing": "Your last check since changing files failed.",
}


def conclude(state: State, answer: ModelResponded) -> Event | None:
    """None if the turn was told to stop before its Stop hooks had answered, or the user's check could pass."""
    turn, text = state.turn, text_of(answer.parts)
    if answer.stop == "refusal":
        return ending("refused", f"The model or its content filter refused. {text}".strip() + "\nReword the task.")
    if answer.stop == "length":
        return ReminderAdded(kind="cut_off", text="Your reply was cut off by the output limit. Go on, more briefly.")
    if event := _gate(state) or _leftovers(state):
        return event
    if (hook := hooks.for_answer(state)) or hooks.reasons(state, "Stop", "interrupted"):
        return None if turn.stop else hook
    if event := _stop_hooks(state):
        return event
    if turn.settings.check and not turn.check_passed:
        return None if turn.stop else _user_check(state)
    return evolve(ending("completed", text), exit_code=2 if turn.denied else 0)


def send_back(state: State, kind: ReminderKind, reason: str) -> ReminderAdded | None:
    """Give an answer back to the model, unless that has been done too often for this kind of reason, or time is up."""
    turn = state.turn
    if turn.stop or limits.wrapping_up(state) or turn.notices.count(kind) >= turn.settings.gate_rounds:
        return None
    return ReminderAdded(kind=kind, text=reason)


def _gate(state: State) -> ReminderAdded | WarningIssued | None:
    turn = state.turn
    if not (_gate_is_on(state) and turn.evidence in _GATE_REASONS):
        return None
    advice = "Run the checks that show the task is done, fix what fails, then give your final answer."
    if not turn.denied and (again := send_back(state, "completion_gate", f"{_GATE_REASONS[turn.evidence]} {advice}")):
        return again
    if turn.settings.check or "unchecked_finish" in turn.notices:
        return None
    return WarningIssued(kind="unchecked_finish", text="No passing check since the last change backs this answer.")


def _leftovers(state: State) -> WarningIssued | None:
    running = [each for each in state.processes.values() if not each.detached]
    if not running or "sessions_stopped" in state.turn.notices or "detach" in state.turn.settings.ablate:
        return None
    commands = "; ".join(each.command[:80] for each in running)
    return WarningIssued(kind="sessions_stopped", text=f"Stopping what still runs and was not detached: {commands}")


def _stop_hooks(state: State) -> ReminderAdded | WarningIssued | None:
    if "stop_hook_limit" in state.turn.notices or not (reasons := hooks.reasons(state, "Stop", "block")):
        return None
    return send_back(state, "stop_hook", f"A Stop hook does not accept that you are done:\n{reasons}") or WarningIssued(
        kind="stop_hook_limit", text=f"A Stop hook still objects, but the model is not sent back again: {reasons}"
    )


def _user_check(state: State) -> CheckStarted | ReminderAdded | TurnEnded:
    command, check = state.turn.settings.check, state.turn.check
    if not isinstance(check, CheckFinished):
        return CheckStarted(command=command)
    failure = f"{command}\n{check.text}"
    advice = "Fix the cause, not the check, then give your final answer."
    next_step = "To go on, run `agenc -p -c` with the same --check."
    return send_back(state, "check_failed", f"The user's check of your work failed: {failure}\n{advice}") or ending(
        "check_failed", f"The check failed: {clip(failure, 4_000)}\n{next_step}"
    )


def too_many_cut_offs(state: State) -> TurnEnded | None:
    if state.turn.truncated_replies < MAX_CUT_OFFS:
        return None
    advice = "Raise --max-output-tokens, or lower --reasoning-effort, then resume with `agenc -p -c`."
    return ending("output_limit", f"{MAX_CUT_OFFS} replies in a row were cut off by the output limit. {advice}")


def _gate_is_on(state: State) -> bool:
    settings = state.turn.settings
    by_default = settings.headless and settings.output_format == "text" and not settings.check
    return settings.completion_gate == "always" or (settings.completion_gate == "auto" and by_default)
