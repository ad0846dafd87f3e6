"""From events to state. Pure: no clock, no I/O."""

from collections.abc import Iterable
from functools import reduce
from typing import assert_never

from attrs import evolve

from agenc_es.events import types as e
from agenc_es.events.codec import name_of
from agenc_es.projections import fold_hooks, fold_model, fold_tools, fold_turns
from agenc_es.projections.fold_changes import Changes, turn_with, waiting_batch
from agenc_es.projections.state import Compaction, IllegalEvent, State, TokenCount
from agenc_es.util.errors import BadInput


def fold_all(records: Iterable[e.Record]) -> State:
    return reduce(fold, records, State())


def fold(state: State, record: e.Record) -> State:
    try:
        changes = _changes(state, event := record.event, record.time)
        if state.hooks or isinstance(event, e.TurnStarted):
            changes["hooks"] = fold_hooks.after(state, event, changes.get("hooks", state.hooks))
    except IllegalEvent as error:
        raise BadInput(
            f"Event {record.seq} ({name_of(record.event)}) is out of place: {error}. Use another copy of the run."
        ) from None
    return evolve(state, seq=record.seq, now=record.time, **changes)


def _changes(state: State, event: e.Event, now: float) -> Changes:
    if state.imported and not isinstance(event, e.Imported):
        raise IllegalEvent("an imported run cannot go on")
    if state.recorded and not isinstance(event, e.Recorded | e.WorkspaceCaptured):
        raise IllegalEvent("a recording of another agent cannot go on")
    match event:
        case e.ModelRequested():
            return turn_with(state, request=event, retry_at=0.0) | {"requests": state.requests + 1}
        case e.ModelResponded():
            return fold_model.responded(state, event)
        case e.ToolCalled():
            return turn_with(state, batch=evolve(waiting_batch(state), called=True)) | {
                "tool_calls": state.tool_calls + 1
            }
        case e.PermissionDecided():
            denied = state.turn.denied + ((event.call_id,) if event.verdict == "deny" else ())
            return turn_with(state, batch=evolve(waiting_batch(state), permission=event), denied=denied)
        case e.ProcessStarted():
            return fold_tools.process_started(state, event)
        case e.ProcessEnded():
            return fold_tools.process_ended(state, event)
        case e.ToolFinished():
            return fold_tools.tool_finished(state, event)
        case e.CheckStarted() | e.CheckFinished():
            return turn_with(state, check=event)
        case e.HookStarted():
            return fold_hooks.hook_started(state, event)
        case e.HookFinished():
            return fold_hooks.hook_finished(state, event)
        case e.InstructionsFound():
            return {"new_instructions": (*state.new_instructions, event.instructions)}
        case e.WorkspaceMoved():
            return fold_turns.moved(state, event)
        case e.WorkspaceCaptured():
            return {}
        case e.ModelFailed():
            return fold_model.failed(state, event)
        case e.RetryScheduled():
            return turn_with(
                state, failure=None, retries=(*state.turn.retries, event.cause), retry_at=now + event.delay
            )
        case e.CompactionPlanned():
            return turn_with(
                state,
                failure=None,
                retries=(),
                compaction=Compaction(plan=event),
                compactions_planned=state.turn.compactions_planned + 1,
            )
        case e.CompactionFinished():
            return fold_model.compacted(state, event)
        case e.ReminderAdded():
            return fold_model.reminded(state, event)
        case e.WarningIssued(kind="tools_simplified" | "tools_left_out" | "effort_refused"):
            return turn_with(state, failure=None, fallbacks=state.turn.fallbacks.after(event.kind, event.tools))
        case e.WarningIssued(kind="low_token_count"):
            token_count = evolve(state.token_count, unreliable=True)
            return turn_with(state, notices=(*state.turn.notices, event.kind)) | {"token_count": token_count}
        case e.WarningIssued():
            return turn_with(state, notices=(*state.turn.notices, event.kind))
        case e.UserSteered():
            return {"steering": (*state.steering, event.text)}
        case e.ApprovalAnswered():
            return fold_tools.approved(state, event)
        case e.ModeChanged():
            return fold_turns.mode_changed(state, event.mode)
        case e.GrantsRevoked():
            return {"grants": tuple(each for each in state.grants if each not in event.grants)}
        case e.UserCommandStarted():  # this text is replaced by the result, unless agenc crashes first
            text = f"The user ran this command, and its result was not recorded:\n$ {event.command}"
            return {"user_actions": (*state.user_actions, text)}
        case e.UserCommandFinished():
            return {"user_actions": (*state.user_actions[:-1], event.text)}
        case e.FilesRewound():
            return {"user_actions": (*state.user_actions, event.text)}
        case e.SignalReceived():
            return turn_with(state, stop=state.turn.stop or event.name) if state.in_turn else {}
        case e.RunResumed():
            return turn_with(state, stop="crash", unfinished_output=event.output) if state.in_turn else {}
        case e.SessionStarted():
            given = {"seed": event.seed, "workspace": event.workspace, "instructions": event.instructions}
            return given | {"started": now}
        case e.SessionForked():
            return fold_turns.forked(state, event) | {"started": now}
        case e.TurnStarted():
            return fold_turns.turn_started(state, event, now)
        case e.TurnEnded():
            # A limit that compaction could not get under was not the real one; a resumed run measures afresh.
            token_count = (
                TokenCount(origin=state.token_count.origin) if event.reason == "context_overflow" else state.token_count
            )
            abandoned = {len(state.prompts) - 1} if event.reason == "interrupted" and state.turn.has_task else set()
            return turn_with(state, ended=event) | {
                "token_count": token_count,
                "abandoned": state.abandoned | abandoned,
            }
        case e.TrialImported() | e.TrajectoryImported():
            if state.seq != len(state.imported):
                raise IllegalEvent("the run was recorded, not imported")
            return {"imported": (*state.imported, event)}
        case e.AgentStarted():
            if state.seq:
                raise IllegalEvent("the session has started already")
            return {"recorded": (e.Record(1, now, event),), "workspace": event.workspace, "started": now}
        case e.HttpRequested() | e.HttpResponded() | e.AgentExited():
            if not state.recorded:
                raise IllegalEvent("no agent is being recorded")
            requests = state.requests + isinstance(event, e.HttpRequested)
            return {"recorded": (*state.recorded, e.Record(state.seq + 1, now, event)), "requests": requests}
        case _:
            assert_never(event)
