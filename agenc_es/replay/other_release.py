"""Replaying a recording of another release in its own words.

Words are recorded input. What is said, and when, is behaviour: today's text may be worded in any way, but must hold
each fact that the recorded text showed.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from attrs import evolve, fields, has

from agenc_es.events import types as e
from agenc_es.events.blob import Blob
from agenc_es.events.facts import CommandRan, Exchange, FileViewed
from agenc_es.events.parts import parse_arguments, text_of
from agenc_es.harness import prompts
from agenc_es.projections import turn_prompt
from agenc_es.projections.state import State
from agenc_es.replay.compare_events import WORDS
from agenc_es.system.terminal_text import plain

_LABELS = ("state", "code", "ended", "media_type")  # of an outcome: today's text may put these in other words


def in_recorded_words(recorded: e.Event, today: e.Event) -> e.Event:
    """Both are of one type. A request for a summary is all wording, so its bytes are not compared."""
    if isinstance(today, e.ModelRequested) and isinstance(recorded, e.ModelRequested):
        return recorded if today.purpose == recorded.purpose == "summary" else today
    if isinstance(today, e.PermissionDecided) and today.verdict != getattr(recorded, "verdict", None):
        return today  # its own reason explains the divergence
    words = getattr(recorded, name) if (name := WORDS.get(type(today))) else None
    return evolve(today, **{name: words}) if name and words is not None else today


def differences(state: State, recorded: e.Event, today: e.Event) -> Iterator[str]:
    """How today's event differs from the recorded one in more than its words. `state` is the one before it."""
    match recorded, today:
        case e.TurnStarted(prompt=e.TurnPrompt() as was), e.TurnStarted(prompt=e.TurnPrompt() as now):
            ablated = prompts.tools_for(evolve(today.settings, ablate=recorded.settings.ablate), today.host)
            yield from _prompt_changes(was, now, {tool.name: json.loads(tool.schema) for tool in ablated})
        case e.ModelRequested(purpose="summary"), e.ModelRequested() if today.size < 0.8 * recorded.size - 500:
            yield "the request for a summary holds less of the history"
        case e.ToolFinished(), e.ToolFinished():
            yield from ["it shows other images"] * (recorded.content[1:] != today.content[1:])
            yield from ["it shows much more"] * (len(_text(today)) > 1.5 * len(_text(recorded)) + 1_000)
    if (before := _text(recorded)) and before != (after := _text(today)):
        for fact in _facts(state, recorded):
            if isinstance(fact, int):
                number = rf"(?<![\w.]){fact}(?!\w|\.\d)"
                yield from [f"it leaves out {fact}"] * bool(re.search(number, before) and not re.search(number, after))
            elif missing := _in_order(_in_order(map(str.rstrip, fact.split("\n")), before)[0], after)[1]:
                yield f"it leaves out {missing[0][:200]!r}"


def _in_order(lines: Iterable[str], text: str) -> tuple[list[str], list[str]]:
    """The lines that the text shows, each after the one before, and those that it does not."""
    shown, missing, position = list[str](), list[str](), 0
    for line in filter(None, lines):
        found = text.find(line, position)
        (shown if found >= 0 else missing).append(line)
        position = found + len(line) if found >= 0 else position
    return shown, missing


def _prompt_changes(was: e.TurnPrompt, now: e.TurnPrompt, ablated: Mapping[str, Any]) -> Iterator[str]:
    """`ablated` has today's schemas under the recording's ablations."""
    yield from (f"the prompt has no {name} section" for name in was.sections if name not in now.sections)
    yield from (f"the prompt has a new {name} section" for name in now.sections if name not in was.sections)
    offered = {tool.name: json.loads(tool.schema) for tool in turn_prompt.unpack(now)[1]}
    for tool in turn_prompt.unpack(was)[1]:
        if (schema := offered.get(tool.name)) is None:
            yield f"there is no tool {tool.name}"
            continue
        yield from _narrowed(tool.name, json.loads(tool.schema), schema)
        withheld = schema.get("properties", {}).keys() - ablated.get(tool.name, schema).get("properties", {}).keys()
        yield from (f"{tool.name} takes {name}, which the recording's ablation withheld" for name in withheld)


def _narrowed(name: str, was: Any, now: Any) -> Iterator[str]:
    """Where today's schema refuses a value that the recorded one took."""
    if was == now:
        return
    if not now or was.get("type") != now.get("type") or {*was.get("enum", ())} - {*now.get("enum", ())}:
        yield f"{name} does not accept all the values that it did"
        return
    yield from (f"{name} now requires {key}" for key in now.get("required", ()) if key not in was["required"])
    yield from _narrowed(name, was.get("items"), now.get("items"))
    for key, inner in was.get("properties", {}).items():
        yield from _narrowed(f"{name}.{key}", inner, now["properties"].get(key))


def _text(event: e.Event) -> str:
    if isinstance(event, e.TurnStarted):
        return turn_prompt.unpack(event.prompt)[0] if event.prompt else ""
    if isinstance(event, e.ToolFinished):
        return text_of(event.content)
    return str(getattr(event, WORDS.get(type(event), ""), ""))


def _facts(state: State, event: e.Event) -> Iterator[str | int]:
    """All that the event's text could have shown."""
    processes = [text for x in (*state.processes.values(), *state.lost_processes) for text in (x.command, x.log)]
    for each in (*state.hooks.to_report, *state.hooks.results) if state.hooks else ():
        yield from (each.finished.text, each.finished.context)
    match event:
        case e.TurnStarted():
            yield from _strings((state.workspace, state.instructions, event.settings.add_dirs))
            yield from _strings(
                (event.settings.system_prompt, event.settings.append_system_prompt, event.settings.skills)
            )
        case e.ToolFinished() if batch := state.turn.batch:
            yield from _strings((event.outcome, state.turn.unfinished_output))
            given = parse_arguments(batch.current.arguments)
            yield from (str(value) for name, value in given.items() if "path" in name)
            yield from [batch.permission.reason] if batch.permission and event.status == "denied" else []
            if isinstance(ran := event.outcome, CommandRan):
                yield ran.process if ran.exit_code is None else ran.exit_code
            elif isinstance(viewed := event.outcome, FileViewed):
                after_last = viewed.first_line + len(viewed.content.read().splitlines())
                yield from (after_last - 1, *[after_last] * viewed.more)
        case e.CheckFinished() | e.HookFinished():
            yield from _strings(event.outcome)
        case e.ModelFailed(exchange=Exchange(body=Blob() as body)):
            words = re.sub(r"^HTTP \d+: ", "", event.message)
            yield from [words] * (words.encode(errors="replace") in body.read())
        case e.ReminderAdded(kind="budget" | "deadline"):
            yield from map(int, re.findall(r"\d+", event.text))
        case e.PermissionDecided():
            approval = state.turn.batch and state.turn.batch.approval
            yield from [approval.reason] if approval else []
        case e.CompactionFinished():
            yield from (event.summary, state.plan, *state.prompts, *processes, *_strings(state.folder_instructions))
        case e.ReminderAdded():
            yield from (*state.steering, state.workspace.root, *state.former_roots, *processes)
            yield from _strings((state.moved_from, state.new_instructions, state.turn.check))
        case e.TurnEnded() if state.turn.answer:
            yield text_of(state.turn.answer.parts)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, Blob):
        yield plain(value.read())
    elif isinstance(value, str):
        yield value
    elif isinstance(value, tuple):
        yield from (text for item in value for text in _strings(item))
    elif has(kind := type(value)) and not hasattr(value, "data"):  # an image is compared as it is
        yield from _strings(tuple(getattr(value, each.name) for each in fields(kind) if each.name not in _LABELS))
