"""What a hook did, for a person to read."""

from agenc_es.events.types import HookFinished
from agenc_es.util.words import clip

BLOCKED = "Blocked by a hook:"  # how the result of a blocked call begins
_BLOCKS = {"PreToolUse": "blocked the call", "UserPromptSubmit": "blocked the prompt"}
_OTHERS = {"block": "objected", "stop": "ended the turn", "ask": "asked for approval", "allow": "allowed the call"}


def name_of(event: HookFinished) -> str:
    """A long command keeps its end, which is where a script's name is."""
    command = " ".join(event.command.replace("`", "'").split())
    return f"The {event.event} hook `{command if len(command) <= 80 else f'{command[:30]}…{command[-49:]}'}`"


def describe(event: HookFinished) -> str:
    """Empty if the hook passed, and changed and said nothing."""
    if event.verdict in ("failed", "warn"):
        return event.text
    verb = (event.verdict == "block" and _BLOCKS.get(event.event)) or _OTHERS.get(event.verdict)
    rewritten = ", ".join(path for path, _ in event.outcome.new_stamps) if event.outcome else ""
    actions = [
        verb and f"{verb}: {event.text}".removesuffix(": "),
        event.verdict == "interrupted" and "was stopped before it answered",
        event.arguments and f"changed the arguments to {clip(event.arguments, 2_000)}",
        rewritten and f"rewrote {rewritten}",
        event.context and "added context",
        event.message and f"says: {event.message}",
    ]
    done = "\nIt ".join(action for action in actions if action)
    return done and f"{name_of(event)} {done}"


def needs_attention(event: HookFinished) -> bool:
    """Whether the user is told as it happens. A denial or the turn's end reports some verdicts itself."""
    denied = (event.event, event.verdict) == ("PreToolUse", "failed")
    return not denied and (event.verdict in ("block", "failed", "warn") or bool(event.message or event.arguments))
