"""Events to JSON text and back. The tags here are stored; class names are not."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import cattrs
from cattrs.gen import make_dict_unstructure_fn

from agenc_es.events import facts, parts, types
from agenc_es.events.blob import Blob
from agenc_es.events.settings import Settings
from agenc_es.events.types import Event
from agenc_es.util.errors import BadInput

EVENT_TYPES: Mapping[str, type[Event]] = {
    "session_started": types.SessionStarted,
    "session_forked": types.SessionForked,
    "workspace_moved": types.WorkspaceMoved,
    "instructions_found": types.InstructionsFound,
    "turn_started": types.TurnStarted,
    "user_steered": types.UserSteered,
    "approval_answered": types.ApprovalAnswered,
    "mode_changed": types.ModeChanged,
    "grants_revoked": types.GrantsRevoked,
    "user_command_started": types.UserCommandStarted,
    "user_command_finished": types.UserCommandFinished,
    "files_rewound": types.FilesRewound,
    "run_resumed": types.RunResumed,
    "signal_received": types.SignalReceived,
    "model_requested": types.ModelRequested,
    "model_responded": types.ModelResponded,
    "model_failed": types.ModelFailed,
    "retry_scheduled": types.RetryScheduled,
    "tool_called": types.ToolCalled,
    "permission_decided": types.PermissionDecided,
    "tool_finished": types.ToolFinished,
    "check_started": types.CheckStarted,
    "check_finished": types.CheckFinished,
    "hook_started": types.HookStarted,
    "hook_finished": types.HookFinished,
    "process_started": types.ProcessStarted,
    "process_ended": types.ProcessEnded,
    "workspace_captured": types.WorkspaceCaptured,
    "compaction_planned": types.CompactionPlanned,
    "compaction_finished": types.CompactionFinished,
    "reminder_added": types.ReminderAdded,
    "warning_issued": types.WarningIssued,
    "turn_ended": types.TurnEnded,
    "trial_imported": types.TrialImported,
    "trajectory_imported": types.TrajectoryImported,
    "agent_started": types.AgentStarted,
    "http_requested": types.HttpRequested,
    "http_responded": types.HttpResponded,
    "agent_exited": types.AgentExited,
}
_NAMES = {cls: name for name, cls in EVENT_TYPES.items()}
_OUTCOMES: Mapping[str, type] = {
    "command": facts.CommandRan,
    "killed": facts.ProcessesKilled,
    "file_viewed": facts.FileViewed,
    "file_changed": facts.FileChanged,
    "image_viewed": facts.ImageViewed,
    "searched": facts.Searched,
    "planned": facts.Planned,
    "server_answered": facts.ServerAnswered,
    "problem": facts.Problem,
    "interrupted": facts.Interrupted,
}

# Inside a JSON string a quote is escaped, and events hold no free-form objects, so only a reference can match.
_BLOB_REFERENCE = re.compile(r'\{"blob":"([0-9a-f]{64})"\}')


def _exactly(kind: type) -> Callable[[object, object], object]:
    def check(value: object, _: object) -> object:
        if type(value) is not kind:
            raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
        return value

    return check


def _tag_union(converter: cattrs.Converter, union: object, members: Mapping[str, type]) -> None:
    tags = {cls: tag for tag, cls in members.items()}
    converter.register_unstructure_hook_func(
        lambda hint: hint == union, lambda value: value and {"type": tags[type(value)], **converter.unstructure(value)}
    )
    converter.register_structure_hook_func(
        lambda hint: hint == union, lambda data, _: converter.structure(data, members[data["type"]])
    )


def _make_converter() -> cattrs.Converter:
    converter = cattrs.Converter(omit_if_default=True, detailed_validation=False)
    for kind in (Blob, str, int, bool):
        converter.register_structure_hook(kind, _exactly(kind))
    converter.register_unstructure_hook(Blob, lambda blob: blob)
    # Today's defaults must not leak into the record of an older run, so every setting is written.
    converter.register_unstructure_hook_factory(
        lambda hint: hint is Settings, lambda cls: make_dict_unstructure_fn(cls, converter)
    )
    _tag_union(converter, parts.Content, {"text": parts.Text, "image": parts.Image})
    _tag_union(converter, parts.ReplyPart, {"text": parts.Text, "reasoning": parts.Reasoning, "call": parts.ToolCall})
    _tag_union(converter, facts.Outcome | None, _OUTCOMES)
    return converter


_converter = _make_converter()


def name_of(event: Event) -> str:
    return _NAMES[type(event)]


def canonical(value: object, default: Callable[[Any], object] | None = None) -> str:
    """The canonical JSON of a value, which is stored and hashed."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=default)
    try:
        text.encode()
    except UnicodeEncodeError:  # a file name that is not UTF-8, or the halves of a surrogate pair
        escaped = json.dumps(json.loads(text), separators=(",", ":"))
        # A reader joins the halves of a pair, and must arrive at the text that was hashed.
        joined = json.loads(escaped)
        return escaped if joined == json.loads(text) else canonical(joined)
    return text


def encode(event: Event) -> tuple[str, list[Blob]]:
    """An event's JSON, and the blobs it refers to."""
    blobs: list[Blob] = []

    def to_reference(blob: Blob) -> object:
        blobs.append(blob)
        return {"blob": blob.digest}

    return canonical(_converter.unstructure(event), to_reference), blobs


def decode(name: str, data: str, load: Callable[[str], bytes]) -> Event:
    """The event that `data` encodes. Its blobs are read through `load`."""
    if name not in EVENT_TYPES:
        raise BadInput(f"This agenc does not know the event type {name!r}. Upgrade agenc, then try again.")

    def to_blob(value: dict[str, Any]) -> object:
        return Blob(str(value["blob"]), load) if "blob" in value else value

    try:
        event: Event = _converter.structure(json.loads(data, object_hook=to_blob), EVENT_TYPES[name])
    except Exception as error:  # cattrs raises a bare Exception for a wrong literal
        raise BadInput(f"A {name} event is malformed ({error!r}). Use another copy of the run.") from None
    return event


def blob_digests(data: str) -> list[str]:
    """The blobs that an event's JSON refers to, found without decoding it."""
    return _BLOB_REFERENCE.findall(data)
