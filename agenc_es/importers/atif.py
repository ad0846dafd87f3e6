"""An imported run as one ATIF document, as a `Run`, and as a row in a listing."""

import json
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar, get_args

import cattrs
from attrs import evolve

from agenc_es.events.parts import Usage
from agenc_es.events.types import Effect, EndReason, Imported, ToolStatus, TrialImported, TurnEnded
from agenc_es.importers import atif_links, shell_calls, terminus
from agenc_es.importers.atif_figures import count_usage, mark_continued, step_usage
from agenc_es.importers.atif_schema import content_text, normalise
from agenc_es.importers.costs import with_cost
from agenc_es.importers.harbor_trial import not_read, total_cost, trial_files, with_trial
from agenc_es.importers.recordings import recorded_run
from agenc_es.projections import json_values
from agenc_es.projections.atif_export import NO_STEPS
from agenc_es.projections.json_values import Json, as_count, as_list, as_number, as_object, as_text, as_time, at
from agenc_es.projections.run import Attempt, Call, Process, Run, Step, StepKind
from agenc_es.projections.state import State
from agenc_es.projections.summary import summarise, title
from agenc_es.projections.totals import Totals
from agenc_es.store.log import format_time

T = TypeVar("T")
TRIAL = "agenc_trial"  # the key in a trajectory's `extra` that holds the files of its trial

_UNMARKED_COMPACTION = "Performed context summarization"  # older versions of terminus-2 say no more than this


def document_of(events: Sequence[Imported]) -> tuple[Json, list[str]]:
    """All that was imported, in ATIF v1.8, with warnings about how it was read."""
    merged: Json = {}
    warnings: list[str] = []
    files: dict[str, str] = {}
    for event in events:
        if isinstance(event, TrialImported):
            files = trial_files(event)
            warnings += [not_read(each) for each in event.documents if not each.content]
            continue
        trajectory, link_warnings = atif_links.from_documents(event.documents)
        warnings += link_warnings
        if merged:
            atif_links.append(merged, trajectory)
        merged = merged or trajectory
    if not merged:
        facts = with_trial(Run(id="", name="", agent=""), files)
        agent = {"name": facts.agent, "version": facts.version, "model_name": facts.model or None}
        merged = normalise({"agent": agent, "steps": []}, "")[0]
    if files:
        merged["extra"] = merged.get("extra", {}) | {TRIAL: files}
    return merged, warnings


def imported_run(session: str, events: Sequence[Imported]) -> Run:
    document, warnings = document_of(events)
    files = {path: as_text(text) for path, text in as_object(at(document, "extra", TRIAL)).items()}
    return with_cost(with_trial(evolve(_run(session, document), warnings=tuple(warnings)), files))


def _run(name: str, document: Json) -> Run:
    agent, given = document["agent"], document["steps"]
    given = [] if len(given) == 1 and given[0].get("extra") == NO_STEPS["extra"] else given
    given = map(terminus.with_calls, given) if "terminus" in agent["name"].lower() else given
    steps = tuple(_step(step, agent.get("model_name", "")) for step in given)
    subagents = tuple(_run(each["trajectory_id"], each) for each in document.get("subagent_trajectories", ()))
    billed: list[Step | Run] = [*(step for step in steps if not step.inherited), *subagents]
    stated, times = document.get("final_metrics", {}), [step.time for step in steps if step.time is not None]
    steps, usage = count_usage(tuple(mark_continued(steps)), subagents, stated)
    parts = [(each.cost, each.usage not in (None, Usage())) for each in billed]
    exact = agent["name"] == "agenc"
    cost = stated.get("total_cost_usd") or total_cost(parts, zero_is_a_price=exact)
    cost = total_cost([(cost or stated.get("total_cost_usd", cost), usage != Usage())], zero_is_a_price=exact)
    return Run(
        id=name,
        name=name,
        agent=agent["name"],
        version=agent["version"],
        model=agent.get("model_name") or next((step.model for step in steps if step.model), ""),
        steps=steps,
        processes=tuple(each for each in _own_list(document, "processes", Process) if 0 < each.step <= len(steps)),
        subagents=subagents,
        tools=json.dumps(agent.get("tool_definitions", [])),
        usage=usage,
        cost=cost,
        cost_estimated=cost is not None and at(stated, "extra", "agenc", "cost_estimated") is True,
        started=min(times, default=None),
        updated=max(times, default=None),
        ending=_ending(document),
        mid_turn=at(document, "extra", "agenc", "mid_turn") is True,
    )


def _step(step: Json, model: str) -> Step:
    results: dict[str | None, deque[Json]] = defaultdict(deque)
    for result in at(step, "observation", "results") or ():
        results[result.get("source_call_id")].append(result)
    calls = tuple(_call(call, results[call["tool_call_id"]]) for call in step.get("tool_calls", ()))
    unclaimed = (content_text(each.get("content")) for left in results.values() for each in left)
    metrics, text = step.get("metrics", {}), content_text(step["message"])
    return Step(
        number=step["step_id"],
        source=step["source"],
        kind=_kind(step, text),
        text=text,
        reasoning=step.get("reasoning_content", ""),
        model=step.get("model_name", model) if step["source"] == "agent" else "",
        time=as_time(step.get("timestamp")),
        seq=as_count(at(step, "extra", "agenc", "seq")),
        calls=calls,
        observation="\n".join(filter(None, unclaimed)),
        usage=step_usage(metrics),
        cost=metrics.get("cost_usd"),
        attempts=_own_list(step, "attempts", Attempt),
        inherited=step.get("is_copied_context", False),
        continues=step.get("llm_call_count") == 0,
    )


def _kind(step: Json, text: str) -> Any:
    if (kind := at(step, "extra", "agenc", "kind")) in get_args(StepKind):
        return kind
    if at(step, "extra", "context_management", "type") == "compaction":
        return "compaction"
    if step["source"] != "system":
        return "message"
    return "compaction" if text.startswith(_UNMARKED_COMPACTION) else "prompt" if step["step_id"] == 1 else "message"


def _call(call: Json, results: deque[Json]) -> Call:
    """A call, with the first of the results that have its id."""
    result = results.popleft() if results else None
    extra, raw = as_object(at(result, "extra", "agenc")), at(call, "extra", "agenc", "arguments")
    exit_code = as_number(extra.get("exit_code"))
    return Call(
        id=call["tool_call_id"],
        name=call["function_name"],
        arguments=raw if isinstance(raw, str) else json.dumps(call["arguments"], ensure_ascii=False),
        command=shell_calls.command_of(call["function_name"], call["arguments"]),
        result=None if result is None or extra.get("status") == "unanswered" else content_text(result.get("content")),
        status=extra["status"] if extra.get("status") in get_args(ToolStatus) else None,
        exit_code=None if exit_code is None else int(exit_code),
        seconds=as_number(extra.get("seconds")),
        effect=extra["effect"] if extra.get("effect") in get_args(Effect) else None,
        stopped=tuple(map(as_text, extra["stopped"])) if isinstance(extra.get("stopped"), list) else (),
    )


def _number(value: object, kind: type) -> Any:
    if (number := as_number(value)) is None or abs(number) >= json_values.LAST_TIME or (kind is float and number < 0):
        raise ValueError(value)
    return kind(number)


_converter = cattrs.Converter()
_converter.register_structure_hook(bool, lambda value, _: value is True)
_converter.register_structure_hook(int, _number)
_converter.register_structure_hook(float, _number)


def _own_list(parent: Json, key: str, kind: type[T]) -> tuple[T, ...]:
    """A list that our own export wrote under `extra.agenc`. It may have been edited, so invalid items are dropped."""
    found = []
    for item in as_list(at(parent, "extra", "agenc", key)):
        with suppress(cattrs.BaseValidationError, TypeError):
            found.append(_converter.structure(item, kind))
    return tuple(found)


def _ending(trajectory: Json) -> TurnEnded | None:
    status, code, message = (at(trajectory, "extra", "agenc", key) for key in ("status", "exit_code", "message"))
    if status not in get_args(EndReason):
        return None
    return TurnEnded(reason=status, exit_code=as_count(code) or 0, message=as_text(message))


def summarise_any(state: State) -> dict[str, Any]:
    """The fields of `agenc ls --json`. An imported session's figures are read from its documents."""
    if state.recorded:
        return summarise(state) | _recording_figures(recorded_run("", state.recorded))
    if not state.imported:
        return summarise(state)
    run = imported_run("", state.imported)
    runs = list(run.with_subagents())  # calls are counted as tokens are
    return summarise(state) | {
        "status": "imported",
        "started": None if run.started is None else format_time(run.started),
        "updated": None if run.updated is None else format_time(run.updated),
        "task": title([run.trial.name] if run.trial else [step.text for step in run.steps if step.source == "user"]),
        "workspace": None,
        "model_calls": sum(each.reply_count for each in runs),
        "tool_calls": sum(len(step.calls) for each in runs for step in each.steps if not step.inherited),
        **_figures(run),
        "reward": run.trial.counted_reward if run.trial else None,
    }


def _recording_figures(run: Run) -> dict[str, Any]:
    """Calls are counted as its tokens are: with retries, summaries and subagents."""
    steps = [step for each in run.with_subagents() for step in each.steps if not step.inherited]
    task = title([step.text for step in steps if step.source == "user"])
    calls = {"model_calls": sum(len(x.attempts) for x in steps), "tool_calls": sum(len(x.calls) for x in steps)}
    return _figures(run) | calls | ({"task": task} if task else {})


def _figures(run: Run) -> dict[str, Any]:
    return {
        "model": run.model or None,
        "input_tokens": run.usage.input,
        "cached_tokens": run.usage.cached,
        "output_tokens": run.usage.output,
        "cache_hit_rate": Totals(usage=run.usage).cache_hit_rate,
        "cost_usd": run.cost,
        "cost_estimated": run.cost_estimated,
        "agent": run.agent,
    }
