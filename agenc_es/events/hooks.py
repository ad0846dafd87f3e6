"""The user's hooks, as a turn records them, and the fact of one's run."""

from typing import Literal

from attrs import frozen

from agenc_es.events.facts import Output

HookEvent = Literal["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"]
HookVerdict = Literal["pass", "allow", "ask", "block", "stop", "warn", "failed", "interrupted"]


@frozen(kw_only=True)
class Hook:
    """A command that runs at `event`. A live turn takes its hooks from the config files, and never from a log."""

    event: HookEvent
    command: str
    matcher: str = ""
    timeout: float = 60.0
    sandbox: bool = True


@frozen(kw_only=True)
class HookRan:
    """How a hook's process ended. `detail` says why it could not start, or was lost."""

    state: Literal["exited", "timed_out", "interrupted", "cannot_run"]
    exit_code: int | None = None
    stdout: Output = Output()
    stderr: Output = Output()
    seconds: float = 0.0
    detail: str = ""
    new_stamps: tuple[tuple[str, str], ...] = ()  # by path, of the files that the model had seen and this changed
