"""`agenc_es.run`, and what it returns."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from agenc_es.api import keywords
from agenc_es.api.keywords import StrPath
from agenc_es.api.turn_thread import TurnThread
from agenc_es.events.settings import Ablation, Effort, GateMode, PermissionMode


@dataclass(frozen=True, kw_only=True)
class Usage:
    """`input_tokens` includes the cached ones, and `output_tokens` those of reasoning."""

    input_tokens: int
    cached_tokens: int
    output_tokens: int
    reasoning_tokens: int
    tokens_known: bool  # False if a reply reported no usage, so that the counts are too low
    cost_usd: float | None  # None if a price is unknown
    cost_estimated: bool


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """How one turn ended. The fields are those of `agenc -p --output-format json`."""

    session_id: str
    exit_code: int
    stop_reason: str
    final_message: str  # the model's answer, or the reason for the failure
    usage: Usage
    backed_by_check: bool | None
    denied_calls: tuple[str, ...]  # their ids
    services: tuple[Mapping[str, Any], ...]  # `pid`, `command` and `log` of each that was left running


def run(
    task: str = "",
    *,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    agenc_home: StrPath | None = None,
    on_event: Callable[[dict[str, Any]], object] | None = None,
    stop: threading.Event | None = None,
    resume: str | None = None,
    continue_: bool = False,
    moved_to: StrPath | None = None,
    provider: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
    reasoning_effort: Effort | None = None,
    context_window: int | None = None,
    max_output_tokens: int | None = None,
    stall_timeout: float | None = None,
    max_retries: int | None = None,
    permission_mode: PermissionMode | None = None,
    bypass_approvals: bool = False,
    dangerously_bypass_approvals_and_sandbox: bool = False,
    add_dir: StrPath | Sequence[StrPath] = (),
    allow_network: bool | None = None,
    forward_port: int | Sequence[int] = (),
    budget: Literal["eco", "balanced", "max"] | None = None,
    task_token_budget: int | None = None,
    task_max_calls: int | None = None,
    deadline: float | timedelta | datetime | str | None = None,
    deadline_reserve: float | None = None,
    completion_gate: GateMode | None = None,
    check: str | None = None,
    check_timeout: float | None = None,
    stop_services: bool | None = None,
    ablate: Ablation | Sequence[Ablation] = (),
    light: bool | None = None,
    system_prompt_file: StrPath | None = None,
    append_system_prompt: str | None = None,
    tools: str | Sequence[str] | None = None,
    skills_dir: StrPath | Sequence[StrPath] = (),
    skills: bool | None = None,
    config: StrPath | None = None,
    ignore_project_config: bool = False,
) -> RunResult:
    """Run one headless turn, as `agenc -p --output-format stream-json` does, and wait for its end.

    `cwd` is the folder to work in, `env` replaces `os.environ` for this run, and `agenc_home` is the folder of the
    store and the user's config. Every keyword after `stop` is the flag of that name; None leaves it to the config.
    A `deadline` that is a number is in seconds from now. `add_dir` is relative to `cwd`, and other paths to the
    process's folder.

    `on_event` is called on this thread with each JSON notification, and the run waits for it. If it raises, or on
    KeyboardInterrupt, the run stops, can be resumed, and the exception is raised again. Setting `stop` from any
    thread also stops it, with exit code 130.

    A run that fails returns its `exit_code`. `AgencError` means that it could not begin, or could not be recorded.
    """
    given = dict(locals())
    with keywords.errors_naming(given):
        result = TurnThread(keywords.request_of(given), on_event, stop).result()
    tokens = result["tokenUsage"]
    return RunResult(
        session_id=result["sessionId"],
        exit_code=result["exitCode"],
        stop_reason=result["stopReason"],
        final_message=result["finalMessage"],
        usage=Usage(
            input_tokens=tokens["inputTokens"],
            cached_tokens=tokens["cachedInputTokens"],
            output_tokens=tokens["outputTokens"],
            reasoning_tokens=tokens["reasoningTokens"],
            tokens_known=tokens["tokensKnown"],
            cost_usd=tokens["costUsd"],
            cost_estimated=tokens["costEstimated"],
        ),
        backed_by_check=result["backedByCheck"],
        denied_calls=tuple(result["deniedPermissionRequestIds"]),
        services=tuple(result["services"]),
    )
