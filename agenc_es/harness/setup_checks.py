"""The checks of `agenc doctor` and `agenc onboard`. A check fails if it finds something that would fail a run."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from attrs import evolve

from agenc_es.config.keys import CREDENTIALS, Keys
from agenc_es.config.load import Config
from agenc_es.config.servers import McpServer
from agenc_es.events.parts import ToolCall, text_of
from agenc_es.events.settings import Settings
from agenc_es.events.types import ModelFailed, ModelResponded, ToolFinished, WarningIssued
from agenc_es.harness.trial_turn import TrialTurn
from agenc_es.providers.presets import preset_of
from agenc_es.system.mounts import FileSystemView
from agenc_es.system.sandbox import sandbox
from agenc_es.util.words import shorten

_AFTER_A_REPLY = ("tool call", "tool result", "usage", "cache", "price")
_RAISE_LIMIT = "The model may need longer to reason: check again with a higher --max-output-tokens."
_TRY_AGAIN = "Try again: a run would retry this."
_WINDOW_FIX = "Give the model's window as --context-window, or as context_window in config.toml."


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warn", "fail", "skip"]
    detail: str
    fix: str = ""


def conclusion(checks: Sequence[Check]) -> str:
    """The trial turn makes no retry and limits its replies, so two of its failures say nothing of a run."""
    if not (fixes := {check.fix for check in checks if check.status == "fail"}):
        return "A run should work."
    return "The check could not finish." if fixes <= {_TRY_AGAIN, _RAISE_LIMIT} else "A run would fail."


def of_turn(trial: TrialTurn, config: Config, keys: Keys, key_source: str = "") -> Iterator[Check]:
    """Everything that the trial turn shows of the provider and the model."""
    settings = config.settings
    calls = [event for event in trial.events if isinstance(event, ModelResponded | ModelFailed)]
    replies = [call for call in calls if isinstance(call, ModelResponded)]
    failure = next((call for call in calls[-1:] if isinstance(call, ModelFailed)), None)
    yield (address := _address(settings, keys, None if replies else failure))
    yield (key := _key(settings, keys, key_source, bool(replies), failure))
    if replies:
        yield Check("reply", "ok", f"{settings.model} streamed a reply")
        yield from _tools(trial, replies, failure, settings)
        yield from _tokens(replies)
        yield _price(trial, settings)
    else:
        if "fail" in (address.status, key.status):
            yield Check("reply", "skip", "not reached")
        else:
            yield _failed("reply", trial, failure, settings)
        yield from (Check(name, "skip", "needs a reply") for name in _AFTER_A_REPLY)
    yield _window(trial, settings)


def _address(settings: Settings, keys: Keys, failure: ModelFailed | None) -> Check:
    from agenc_es.providers import network  # the HTTP client is slow to import

    if failure and failure.kind in ("connection", "not_a_stream"):
        fix = "Check that the server is running, and check --base-url, HTTPS_PROXY and NO_PROXY."
        return Check("address", "fail", failure.message, fix)
    names = ", ".join(keys.headers_at(settings.base_url))
    parts = settings.base_url, network.route(settings.base_url), names and f"with the headers {names}"
    where = ", ".join(filter(None, parts))
    if failure and not (failure.exchange and failure.exchange.status):
        return Check("address", "warn", f"{where}; no response yet")
    return Check("address", "ok", where)


def _key(settings: Settings, keys: Keys, place: str, accepted: bool, failure: ModelFailed | None) -> Check:
    provider = settings.provider
    if "authorization" in keys.headers_at(settings.base_url):
        source, fix = "from the Authorization header in the config", "Correct that header, or its variable."
    else:
        place = place or keys.variable_holding(provider) or (CREDENTIALS if keys.of(provider) else "")
        source = f"from {place}" if place else "none is set"
        variable = preset_of(provider).key_variable
        fix = f"Give a key that may use {settings.model}, in {variable} or to `agenc onboard`."
    if accepted:
        return Check("key", "ok", source)
    if failure and failure.kind == "auth":
        return Check("key", "fail", f"{source}; refused with {failure.message}", fix)
    return Check("key", "skip", f"{source}; not confirmed")


def _failed(name: str, trial: TrialTurn, failure: ModelFailed | None, settings: Settings) -> Check:
    ended = trial.state.turn.ended
    assert ended
    if not failure:
        return Check(name, "fail", ended.message, "`agenc show last` has the timeline.")
    fixes = {
        "no_credit": "Add credit, or raise the account's limit.",
        "context_overflow": "Give the model a larger context window on its server, or choose another --model.",
        "stall": "If the server is only slow, raise --stall-timeout.",
    }
    if failure.kind == "empty" and "output limit" in failure.message:
        return Check(name, "fail", failure.message, _RAISE_LIMIT)
    other = f"Check --model ({settings.model}), --base-url and --reasoning-effort."
    other = _TRY_AGAIN if failure.retryable else other
    return Check(name, "fail", failure.message, fixes.get(failure.kind, other))


def _tools(
    trial: TrialTurn, replies: Sequence[ModelResponded], failure: ModelFailed | None, settings: Settings
) -> Iterator[Check]:
    results = [event for event in trial.events if isinstance(event, ToolFinished)]
    names = {part.id: part.name for reply in replies for part in reply.parts if isinstance(part, ToolCall)}
    valid = [result for result in results if result.status != "invalid"]
    said = shorten(" ".join(text_of(replies[-1].parts).split()), 80)
    if not valid:
        detail = text_of(results[0].content) if results else f"the model called no tool, and said {said!r}"
        fix = "Choose a model that can call tools. llama.cpp needs --jinja, and vLLM --enable-auto-tool-choice."
        if replies[-1].stop == "length":
            fix = f"The reply reached its limit: raise --max-output-tokens. Or else: {fix}"
        yield Check("tool call", "fail", detail, fix)
        yield Check("tool result", "skip", "needs a tool call")
        return
    yield Check("tool call", "ok", f"the model called {names[valid[0].call_id]}")
    if trial.code in text_of(replies[-1].parts):
        yield Check("tool result", "ok", "the model read the result, and answered from it")
    elif failure or len(replies) < 2:
        yield _failed("tool result", trial, failure, settings)
    else:
        read = any(trial.code in text_of(result.content) for result in results)
        cause = f"the model's answer ignored it: {said!r}" if read else f"it was: {text_of(valid[0].content)}"
        fix = "The model may be too weak for real tasks. `agenc show last` has what it did."
        yield Check("tool result", "warn", f"the server took it, but {shorten(cause, 200)}", fix)


def _tokens(replies: Sequence[ModelResponded]) -> Iterator[Check]:
    if not all(reply.usage.input for reply in replies):
        fix = "Token budgets cannot work here: limit a run with --task-max-calls."
        yield Check("usage", "warn", "the server reports no token counts", fix)
        yield Check("cache", "skip", "needs token counts")
        return
    used, last = sum((reply.usage for reply in replies[1:]), replies[0].usage), replies[-1].usage
    yield Check("usage", "ok", f"{used.input:,} tokens in, {used.output:,} out")
    if last.cached:
        yield Check("cache", "ok", f"{last.cached:,} of the last request's {last.input:,} tokens were cached")
    elif len(replies) < 2:
        yield Check("cache", "skip", "needs a second request")
    else:
        fix = "Some providers cache only longer prompts. After a real task, see the hit rate in `agenc ls`."
        yield Check("cache", "warn", f"no hit on a request of {last.input:,} tokens", fix)


def _price(trial: TrialTurn, settings: Settings) -> Check:
    if (cost := trial.state.totals.cost) is not None:
        return Check("price", "ok", f"these calls cost ${cost:.4f}")
    fix = f'Give input and output under [prices."{settings.model}"] in config.toml.'
    if settings.max_budget_usd:
        return Check("price", "fail", "unknown, so max_budget_usd would stop a run", fix)
    return Check("price", "warn", "unknown, so runs will show no cost", fix)


def _window(trial: TrialTurn, settings: Settings) -> Check:
    facts = trial.state.turn.model
    if not (window := settings.context_window or facts.window):
        return Check("window", "warn", "unknown, so a run compacts only after a refusal", _WINDOW_FIX)
    detail = f"{window:,} tokens, from {'your setting' if settings.context_window else facts.source}"
    small = [each.text for each in trial.events if isinstance(each, WarningIssued) and each.kind == "small_window"]
    return Check("window", "warn" if small else "ok", detail, *small[:1])


def of_sandbox(settings: Settings) -> Check:
    if not settings.sandboxed:
        return Check("sandbox", "skip", "turned off")
    with tempfile.TemporaryDirectory(prefix="agenc-") as name:
        folder, path = Path(name).resolve(), os.environ.get("PATH", os.defpath)
        view = FileSystemView(sandbox.mounts([], tmp=folder, outputs=folder, hidden=(), path=path))
        confined = sandbox.Sandbox({"PATH": path}, view, network=settings.network, memory=folder / "holder")
        with closing(confined):
            problem = confined.problem()
    if problem:
        return Check("sandbox", "fail", "it cannot start, so `agenc -p` would refuse commands", problem)
    return Check("sandbox", "ok", "it starts")


def of_skills(settings: Settings) -> Iterator[Check]:
    """A broken skill is among the config's warnings."""
    for skill in settings.skills:
        unlisted = "" if skill.for_model else "; not listed for the model"
        yield Check("skill", "ok", f"{skill.name}, in {skill.path}{unlisted}")


def of_servers(wanted: Sequence[McpServer], keys: Keys, root: str) -> Iterator[Check]:
    """Each server is started as for a run, and asked for its tools. No tool is called."""
    if not wanted:
        return
    from agenc_es.tools.mcp.servers import Servers  # asyncio is slow to import

    servers = Servers(root, keys.withheld(), keys.redactor)
    try:
        tools, problems = servers.start([evolve(server, required=False) for server in wanted], lambda: False)
    finally:
        servers.close(hurry=False)
    by_server = {problem.server: problem for problem in problems}
    for server in wanted:
        name = f"mcp {server.name}"
        if not (problem := by_server.get(server.name)):
            yield Check(name, "ok", f"tools offered: {sum(tool.server == server.name for tool in tools)}")
        elif problem.started:
            yield Check(name, "warn", problem.warning, "Its other tools are offered. List these in disabled_tools.")
        else:
            effect = "It is required." if server.required else "A run goes on without its tools."
            fix = f"{effect} See [mcp_servers.{server.name}]."
            yield Check(name, "fail" if server.required else "warn", f"could not start: {problem.detail}", fix)
