"""Normalising any trajectory to valid ATIF v1.8, with nothing lost.

An invalid value is read as well as it can be, and kept as it was in its object's `extra.agenc_original`.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from agenc_es.projections.atif_export import NO_STEPS, VERSION, arguments_of
from agenc_es.projections.json_values import Json, as_count, as_list, as_number, as_object, as_text, as_time, at
from agenc_es.util.errors import BadInput
from agenc_es.util.json_size import too_many

ORIGINAL = "agenc_original"
MAX_PARTS = 300_000  # steps, tool calls and results: each takes about a kilobyte of memory, even if it is empty

_PART_KEYS = ("steps", "tool_calls", "results", "subagent_trajectory_ref", "subagent_trajectories")
_SOURCES = {"system": "system", "user": "user", "agent": "agent", "assistant": "agent", "human": "user"}
_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_AUDIO = tuple(f"audio/{name}" for name in ("wav", "mpeg", "mp3", "mp4", "aac", "ogg", "flac", "webm", "aiff"))

Fields = Mapping[str, Callable[[Any], object]]  # how to read each field; None if it cannot be read


def content_text(content: object) -> str:
    """A message or a result as text, whether it is a string, a list of parts or some other shape."""
    return "\n".join(map(_part_text, content)) if isinstance(content, list) else as_text(content)


def _part_text(part: object) -> str:
    if isinstance(path := at(part, "source", "path"), str):
        return f"[{as_text(at(part, 'type'))}: {path}]"
    return text if isinstance(text := at(part, "text"), str) else as_text(part)


def _content(value: object) -> object:
    """A part that names a local file becomes text, since the file does not travel with the document."""
    return value if isinstance(value, list) and all(map(_portable, value)) else content_text(value)


def _portable(part: object) -> bool:
    path = at(part, "source", "path")
    return _valid_part(part) and (path is None or path.startswith(("http://", "https://")))


def _valid_part(part: object) -> bool:
    match without_nulls(part):
        case {"type": "text", "text": str(), **rest}:
            return not rest
        case {"type": "image" | "audio" as kind, "source": source, **rest} if not rest:
            match without_nulls(source):
                case {"media_type": str(media), "path": str(), **inner} if kind == "image":
                    return not inner and media in _IMAGES
                case {"media_type": str(media), "path": str(), **inner}:
                    seconds = inner.pop("duration_sec", 0)
                    return not inner and media in _AUDIO and type(seconds) in (int, float) and seconds >= 0
    return False


def without_nulls(value: object) -> Json:
    return {key: item for key, item in as_object(value).items() if item is not None}


def _all(*kinds: type) -> Callable[[object], object]:
    return lambda value: value if isinstance(value, list) and all(type(item) in kinds for item in value) else None


def _texts(*names: str) -> Fields:
    return dict.fromkeys(names, as_text)


_ROOT = _texts("session_id", "trajectory_id", "notes", "continued_trajectory_ref")
_AGENT: Fields = {**_texts("name", "version", "model_name"), "tool_definitions": _all(dict)}
_STEP: Fields = {
    "timestamp": lambda value: value if isinstance(value, str) and as_time(value) is not None else None,
    "message": _content,
    "is_copied_context": lambda value: value if isinstance(value, bool) else None,
    "llm_call_count": as_count,
}
_AGENT_STEP: Fields = {
    **_STEP,
    **_texts("model_name", "reasoning_content"),
    "reasoning_effort": lambda value: as_text(value) if as_number(value) is None else value,
}
_METRICS: Fields = {
    **dict.fromkeys(("prompt_tokens", "completion_tokens", "cached_tokens"), as_count),
    **dict.fromkeys(("prompt_token_ids", "completion_token_ids"), _all(int)),
    "cost_usd": as_number,
    "logprobs": lambda value: _all(int, float)(value) if None not in map(as_number, as_list(value)) else None,
}
_TOTALS: Fields = {
    **{f"total_{name}": as_count for name in ("prompt_tokens", "completion_tokens", "cached_tokens", "steps")},
    "total_cost_usd": as_number,
}
_REFERENCE = _texts("trajectory_id", "trajectory_path", "session_id")


def require_readable(document: object, name: str) -> Json:
    """Raise `BadInput` for what `normalise` would refuse, at a small part of its cost."""
    if not isinstance(document, dict) or not isinstance(document.get("steps"), list):
        raise BadInput(f"{name} is not an agenc transcript, nor ATIF: it has no list of `steps`. Is it the right file?")
    stated = as_text(document.get("schema_version") or VERSION)
    if (version := re.fullmatch(r"(?:ATIF-)?v?(\d{1,9})(?:\.\d+)*", stated)) and int(version[1]) > 1:
        raise BadInput(f"{name} uses {stated}, but this agenc reads up to {VERSION}. Upgrade agenc, then try again.")
    return document


def count_parts(trajectory: Json, name: str, total: int = 0) -> int:
    """`total` plus its steps, tool calls, results and subagents. Past the limit, this raises `BadInput`."""
    level = [trajectory]
    while level:
        lists = [value for part in level for key in _PART_KEYS if isinstance(value := part.get(key), list)]
        if (total := total + sum(map(len, lists))) > MAX_PARTS:
            raise too_many_parts(name)
        observations = [part.get("observation") for part in level]
        level = [part for each in (*lists, observations) for part in each if isinstance(part, dict)]
    return total


def too_many_parts(name: str) -> BadInput:
    return too_many(name, MAX_PARTS, "steps, tool calls and results")


def normalise(document: object, name: str) -> tuple[Json, list[str]]:
    """The trajectory as valid ATIF, and warnings about what had to change."""
    document, normaliser = require_readable(document, name), _Normaliser()
    stated = as_text(document.get("schema_version") or VERSION)
    if not re.fullmatch(r"ATIF-v1\.[0-8]", stated):
        normaliser.invalid["schema_version"] = None
    result = normaliser.trajectory(document)
    places = ", ".join([place[:60] for place in normaliser.invalid][:8]) + ", ..." * (len(normaliser.invalid) > 8)
    return result, [f"{name} does not fit ATIF at {places}. The usable parts were read."] * bool(places)


def record_original(parent: Json, original: Json) -> None:
    """Record the original values of an object's fields. An earlier record is nearer to the source, so it stays."""
    if original:
        extra = as_object(parent.get("extra"))
        earlier = extra.get(ORIGINAL, {})
        parent["extra"] = extra | {ORIGINAL: original | (earlier if isinstance(earlier, dict) else {ORIGINAL: earlier})}


class _Normaliser:
    def __init__(self) -> None:
        self.invalid: dict[str, None] = {}

    def trajectory(self, given: Json) -> Json:
        agent, steps = given.get("agent"), as_list(given.get("steps"))
        named = {"name": "unknown", "version": "unknown", "model_name": as_text(at(agent, "model")) or None}
        parts: Json = {"schema_version": VERSION}
        parts["agent"] = self._normalise("agent", _as_object(agent, "name"), _AGENT, named)
        parts["steps"] = [self._step(_as_object(step, "message"), n) for n, step in enumerate(steps or [NO_STEPS], 1)]
        if isinstance(totals := given.get("final_metrics"), dict):
            parts["final_metrics"] = self._normalise("final_metrics", totals, _TOTALS)
        subagents = given.get("subagent_trajectories")
        if isinstance(subagents, list) and all(isinstance(at(each, "steps"), list) for each in subagents):
            parts["subagent_trajectories"], taken = [], set[str]()
            for each in subagents:
                embed(parts, self.trajectory(each), taken, "subagent")
        result = self._normalise("", given, _ROOT, parts=parts)
        if given.get("schema_version") not in (None, VERSION):
            record_original(result, {"schema_version": given["schema_version"]})
        return result

    def _step(self, given: Json, number: int) -> Json:
        default_source = "agent" if given.get("tool_calls") or given.get("metrics") else "system"
        source = _SOURCES.get(as_text(given.get("source")).strip().lower(), default_source)
        fields: dict[str, Callable[[Any], object]] = {"step_id": lambda _: number, "source": lambda _: source}
        fields |= _AGENT_STEP if source == "agent" else _STEP
        parts: Json = {}
        if source == "agent":
            if isinstance(calls := given.get("tool_calls"), list):
                objects = (_as_object(each, "name") for each in calls)
                parts["tool_calls"] = [self._call(each, f"call-{number}-{n}") for n, each in enumerate(objects)]
            if isinstance(given.get("metrics"), dict):
                parts["metrics"] = self._normalise("metrics", given["metrics"], _METRICS)
            if "metrics" in parts or given.get("reasoning_content") is not None:
                fields["llm_call_count"] = lambda value: as_count(value) or None
        ids = {call["tool_call_id"] for call in parts.get("tool_calls", ())}
        match given.get("observation"):
            case {"results": list(results), **rest} if not rest:
                parts["observation"] = {"results": [self._result(_as_object(each, "content"), ids) for each in results]}
            case _:
                fields["observation"] = lambda x: {"results": [{"content": content_text(at(x, "content") or x)}]}
        return self._normalise("steps", given, fields, {"step_id": number, "source": source, "message": ""}, parts)

    def _call(self, given: Json, default_id: str) -> Json:
        inner = as_object(given.get("function")) or given
        guessed = {
            "tool_call_id": as_text(given.get("id")) or default_id,
            "function_name": as_text(inner.get("name") or inner.get("tool_name")) or "unknown",
            "arguments": arguments_of(inner.get("arguments") or inner.get("input")),
        }
        fields = {**_texts("tool_call_id", "function_name"), "arguments": arguments_of}
        return self._normalise("tool_calls", given, fields, guessed)

    def _result(self, given: Json, ids: set[str]) -> Json:
        fields = {"content": _content, "source_call_id": lambda x: as_text(x) if as_text(x) in ids else None}
        parts = {}
        if references := given.get("subagent_trajectory_ref"):
            listed = references if isinstance(references, list) else [references]
            parts["subagent_trajectory_ref"] = [self._reference(_as_object(each, "trajectory_path")) for each in listed]
        return self._normalise("results", given, {**fields, "subagent_trajectory_ref": as_list}, parts=parts)

    def _reference(self, given: Json) -> Json:
        result = self._normalise("subagent_trajectory_ref", given, _REFERENCE)
        if "trajectory_id" not in result and "trajectory_path" not in result:  # legal up to v1.6
            result["trajectory_id"] = result.get("session_id", "unknown")
        return result

    def _normalise(
        self, place: str, given: Json, fields: Fields, defaults: Json | None = None, parts: Json | None = None
    ) -> Json:
        """`defaults` fills in what the object lacks, and `parts` are the fields that are normalised already."""
        result: Json = {}
        original: Json = {}
        for key, value in given.items():
            if parts and key in parts:
                result[key] = parts[key]
            elif key == "extra" and isinstance(value, dict):
                result[key] = value
            elif value is not None:
                if (read := fields[key](value) if key in fields else None) is not None:
                    result[key] = read
                if read is not value and read != value:
                    original[key] = value
                    if not (fields.get(key) is _content and isinstance(value, list) and all(map(_valid_part, value))):
                        self.invalid[f"{place}.{key}".lstrip(".")] = None
        record_original(result, original)
        rest = (defaults or {}) | (parts or {})
        return result | {key: value for key, value in rest.items() if key not in result and value is not None}


def embed(parent: Json, subagent: Json, taken: set[str], default_id: str) -> str:
    """Add a subagent under an id that is not yet `taken`, and return that id."""
    given = subagent.get("trajectory_id")
    name = given or default_id
    while name in taken:
        name = f"{name}-{len(taken) + 1}"
    record_original(subagent, {"trajectory_id": given} if given and name != given else {})
    taken.add(name)
    parent.setdefault("subagent_trajectories", []).append(subagent | {"trajectory_id": name})
    return name


def _as_object(value: object, key: str) -> Json:
    return value if isinstance(value, dict) else {key: value}
