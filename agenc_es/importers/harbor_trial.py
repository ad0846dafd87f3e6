"""Reading a Harbor trial's result, settings and verifier files into a `Run`, and what its exceptions mean."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from attrs import evolve

from agenc_es.events.parts import Usage
from agenc_es.events.types import Document, TrialImported
from agenc_es.importers import atif_links
from agenc_es.importers.atif_figures import with_cached_input
from agenc_es.projections.json_values import Json, as_count, as_list, as_number, as_object, as_text, as_time, at, parse
from agenc_es.projections.run import Run, Trial, TrialError
from agenc_es.util.errors import BadInput

NAME = "name"  # beside the trial's files, by their paths, this key holds its folder's name
UNREAD = "unread"  # and this one, which of the agent's own records could not be read
_PHASES = ("environment_setup", "agent_setup", "agent_execution", "verifier")
_AGENT_OUTPUT = re.compile(r"(^|/)agent/([^/]+|command-\d+/std(out|err))\.txt$")
Cause = Literal["context_overflow", "stream_cut", "provider_error", "output_limit", "timeout", "verifier", "cancelled"]


def trial_files(event: TrialImported) -> dict[str, str]:
    files = {NAME: event.name} | {each.path: atif_links.text_in(each) for each in event.documents if each.content}
    lost = [not_read(x) for x in event.documents if not x.content and x.path.split("/")[-2:-1] == ["agent"]]
    return files | ({UNREAD: " ".join(lost)} if lost else {})


def not_read(document: Document) -> str:
    return f"{document.path} was not read. {document.problem}"


def with_trial(run: Run, files: Mapping[str, str]) -> Run:
    """The run with its trial's details, which also fill in what the trajectory lacks."""
    if not files:
        return run
    result = as_object(parse(files.get("result.json", "{}"), "result.json"))
    config = as_object(result.get("config")) or as_object(_parse_or_none(files.get("config.json", "")))
    trial = _trial(files, result, config)
    parts = [result] if result.get("agent_result") else _parts(result)
    agent_results = [as_object(part.get("agent_result")) for part in parts]

    def total(key: str) -> int:
        return sum(as_count(each.get(key)) or 0 for each in agent_results)

    usage = Usage(input=total("n_input_tokens"), cached=total("n_cache_tokens"), output=total("n_output_tokens"))
    usage, known_cost = with_cached_input(usage), run.cost
    if sum(bool(as_count(each.get("n_input_tokens"))) for each in agent_results) > 1:
        # A step's trajectory does not say whether its totals include the steps before. Its result is its own.
        known_cost = run.cost if usage.input == run.usage.input else None
        usage = evolve(usage, cache_write=run.usage.cache_write, reasoning=run.usage.reasoning)
    elif run.usage != Usage():
        usage = run.usage
    cost = total_cost([(as_number(x.get("cost_usd")), bool(as_count(x.get("n_input_tokens")))) for x in agent_results])
    return evolve(
        run,
        name=trial.name,
        trial=trial,
        agent=run.agent or as_text(at(result, "agent_info", "name") or at(config, "agent", "name")) or "unknown",
        version=run.version or as_text(at(result, "agent_info", "version")),
        model=run.model or as_text(at(result, "agent_info", "model_info", "name") or at(config, "agent", "model_name")),
        usage=usage,
        cost=total_cost([(cost, usage != Usage())]) if known_cost is None else known_cost,
        started=run.started or as_time(result.get("started_at")),
        updated=run.updated or as_time(result.get("finished_at")),
    )


def total_cost(parts: Sequence[tuple[float | None, bool]], *, zero_is_a_price: bool = False) -> float | None:
    """Each part is a cost, and whether tokens were used. Other agents write 0 where they know no price."""
    unknown = (None,) if zero_is_a_price else (None, 0)
    costs = [cost for cost, _ in parts if cost is not None]
    return round(sum(costs), 8) if costs and not any(used and cost in unknown for cost, used in parts) else None


def _trial(files: Mapping[str, str], result: Json, config: Json) -> Trial:
    name = as_text(result.get("trial_name") or config.get("trial_name")) or files.get(NAME, "")
    task = as_text(result.get("task_name") or at(config, "task", "name"))
    task = task or as_text(at(config, "task", "path")).rstrip("/").rpartition("/")[2] or name.rsplit("__", 1)[0]
    parts, phases = _parts(result), {}
    for phase in _PHASES:
        if spans := [part[phase] for part in parts if as_object(part.get(phase))]:
            phases[phase] = as_time(spans[0].get("started_at")), as_time(spans[-1].get("finished_at"))
    rewards = _rewards(files, result)
    reward = as_number(next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward"))
    codes = (text.strip() for path, text in files.items() if path.endswith("/return-code.txt"))
    return Trial(
        name=name,
        task=task,
        checksum=as_text(result.get("task_checksum")),
        finished="result.json" in files,
        reward=None if reward is None else float(reward),
        reward_names=tuple(rewards),
        rewards={key: float(number) for key, value in rewards.items() if (number := as_number(value)) is not None},
        reward_valid=result.get("reward_valid") is not False,
        error=_error(files, parts),
        phases=phases,
        verifier_output="\n".join(text for path, text in files.items() if "verifier/test-std" in path),
        agent_output="\n".join(text for path, text in files.items() if _AGENT_OUTPUT.search(path)),
        return_codes=tuple(int(code) for code in codes if re.fullmatch(r"-?[0-9]{1,3}", code)),
        config=json.dumps(config),
        unread=files.get(UNREAD, ""),
    )


def _parts(result: Json) -> list[Json]:
    """The result, and that of each step of a multi-step task."""
    return [result, *filter(None, map(as_object, as_list(result.get("step_results"))))]


def _rewards(files: Mapping[str, str], result: Json) -> Json:
    """The verifier's own files count only until Harbor has written its result."""
    rewards = at(result, "verifier_result", "rewards")
    if "result.json" not in files:
        rewards = _parse_or_none(files.get("verifier/reward.json", "")) or {"reward": files.get("verifier/reward.txt")}
    return as_object(rewards)


def _error(files: Mapping[str, str], parts: list[Json]) -> TrialError | None:
    if info := next(filter(None, (as_object(part.get("exception_info")) for part in parts)), None):
        return TrialError(
            type=as_text(info.get("exception_type")) or "Exception",
            message=as_text(info.get("exception_message")),
            traceback=as_text(info.get("exception_traceback")) or files.get("exception.txt", ""),
            time=as_time(info.get("occurred_at")),
        )
    if "result.json" in files or not (traceback := files.get("exception.txt", "").strip()):
        return None
    kind, _, message = traceback.splitlines()[-1].partition(": ")
    return TrialError(type=kind.rpartition(".")[2], message=message, traceback=traceback)


def _parse_or_none(text: str) -> Any:
    with suppress(BadInput):
        return parse(text, "")
    return None


class HarborError(NamedTuple):
    """`raised_for` is the stop reason, or the kind of failed model call, for which our adapter raises it."""

    cause: Cause
    raised_for: str | None = None


# The one table of the exceptions that Harbor records for a trial. They are names, so Harbor need not be installed.
HARBOR_ERRORS = {
    "ContextWindowExceededError": HarborError("context_overflow", "context_overflow"),
    "ContextLengthExceededError": HarborError("context_overflow"),
    "ApiConnectionClosedError": HarborError("stream_cut", "truncated"),
    "ApiResponseStalledError": HarborError("stream_cut", "stall"),
    "AgentAuthenticationError": HarborError("provider_error", "auth"),
    "AgentSafetyRefusalError": HarborError("provider_error", "refused"),
    "ApiError": HarborError("provider_error"),
    "ApiInternalServerError": HarborError("provider_error", "server_error"),
    "ApiOverloadedError": HarborError("provider_error", "overload"),
    "ApiProviderResourceNotFoundError": HarborError("provider_error"),
    "ApiRateLimitError": HarborError("provider_error", "rate_limit"),
    "ApiUsageLimitError": HarborError("provider_error", "no_credit"),
    "ModelNotFoundError": HarborError("provider_error"),
    "NetworkConnectionError": HarborError("provider_error", "connection"),
    "UnknownApiError": HarborError("provider_error", "empty_response"),
    "UnsupportedModelParametersError": HarborError("provider_error"),
    "OutputTokenExceededError": HarborError("output_limit", "output_limit"),
    "OutputLengthExceededError": HarborError("output_limit"),
    "AgentTimeoutError": HarborError("timeout"),
    "RewardFileEmptyError": HarborError("verifier"),
    "RewardFileNotFoundError": HarborError("verifier"),
    "VerifierOutputParseError": HarborError("verifier"),
    "VerifierTimeoutError": HarborError("verifier"),
}
# Harbor's agents also let through the exceptions of their SDKs, and Python's own.
_SDK_ERRORS = ("APIConnectionError", "AuthenticationError", "RateLimitError", "ServiceUnavailableError")
_CANCELLATIONS = ("CancelledError", "KeyboardInterrupt")


def cause_of(name: str) -> Cause | None:
    if name in HARBOR_ERRORS:
        return HARBOR_ERRORS[name].cause
    return "provider_error" if name in _SDK_ERRORS else "cancelled" if name in _CANCELLATIONS else None
