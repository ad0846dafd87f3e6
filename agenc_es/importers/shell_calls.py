"""Other agents' shell tools: the command in a call, and the exit code in its result."""

import re
import shlex

from attrs import evolve

from agenc_es.projections.json_values import Json, as_text
from agenc_es.projections.run import Call, Step

_SHELL_TOOL = re.compile(r"bash|shell|terminal|exec(?!ute_code)|command|^(sh|run|cmd)$", re.IGNORECASE)
_EXIT_CODE = re.compile(
    r"\A(?:(?:Chunk ID|Wall time): .*\n)*(?:Process exited with code|Exit code:?) (-?\d{1,9})"  # Codex, Claude Code
    r'|\A\s*(?:<returncode>|\{\s*"returncode": )(-?\d{1,9})'  # mini-swe-agent
    r"|Command exited with code (\d{1,9})\Z"  # pi
)


def command_of(tool: str, arguments: Json) -> str:
    """An editor's `command`, such as `view`, is no shell text, so the tool's name decides."""
    if isinstance(keystrokes := arguments.get("keystrokes"), str):
        return keystrokes.removesuffix("\n")
    match _SHELL_TOOL.search(tool) and (arguments.get("command") or arguments.get("cmd")):
        case str(command) | [str(), "-c" | "-lc", str(command)]:
            return command
        case list(words):
            return shlex.join(map(as_text, words))
    return ""


def exit_code_of(result: str) -> int | None:
    return int(found[found.lastindex or 0]) if (found := _EXIT_CODE.search(result)) else None


def with_outcome(call: Call, step: Step) -> Call:
    """ATIF has no status, but a shell's result often gives its exit code. A step's only call gets its observation."""
    if call.result is None and step.observation and len(step.calls) == 1:
        call = evolve(call, result=step.observation)
    if not call.status and call.command and (code := exit_code_of(call.result or "")) is not None:
        call = evolve(call, status="error" if code else "ok", exit_code=code)
    return call
