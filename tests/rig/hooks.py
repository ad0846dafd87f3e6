"""Writing hooks in tests."""

import json
import shlex


def hook(event, command, **keys):
    """A table of config.toml."""
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in {"command": command, **keys}.items())
    return f"[[hooks.{event}]]\n{''.join(lines)}"


def answer(**fields):
    """A command that prints this JSON."""
    return f"echo {shlex.quote(json.dumps(fields))}"


def permission(decision, reason=""):
    return answer(hookSpecificOutput={"permissionDecision": decision, "permissionDecisionReason": reason})
