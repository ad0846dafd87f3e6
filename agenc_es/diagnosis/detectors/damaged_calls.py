"""The detector of tool calls that a server's parser or chat template damaged, whether or not the tool took them."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.finding import Finding
from agenc_es.projections.json_values import as_list, as_text, at
from agenc_es.projections.run import Call, Run, Step
from agenc_es.util.words import count, quote

_PUNCTUATION = "an argument begins with stray JSON punctuation"
_TOKENS = "a call holds the chat template's special tokens"
_EMPTY = "a call has none of its required arguments"
_IN_TEXT = "a call was left in the reply's text"

_DECISIVE_SHARE = 0.2
_LAST_CALLS = 3
# The shell's own uses of `:` are left alone: `: > file`, `: "${NAME:=x}"`, `: <<END`, `: 'a comment'` and `:; next`.
_STRAY = re.compile(r"""\s*(:(?!\s*([<>;&|$#']|"\$|\(\)|\d>))|[,}\]]|"\s*:\s|\{\s*"\w+"\s*:)""")
_TOKEN = re.compile(
    r"<[|\uff5c][^\s<>]{0,30}(tool|call|channel|constrain|im_end|im_start|python_tag|eo[mt]_id|DSML)[^\s<>]{0,30}>"
    r"|</?(tool_call|arg_key|arg_value)>|<(function|parameter)=|</parameter>\s*<(parameter|/function|/invoke)"
    r"|\[TOOL_CALLS\]"
)
_CALL_TEXT = re.compile(
    r"<([\w:]{0,20}tool_call|function_calls)>|<function=\w|<invoke name=|\[TOOL_CALLS\]|\bto=functions\.\w"
    r"|<[|\uff5c](tool.call|python_tag|DSML)"
    r'|^\{\s*"name":\s*"[\w.-]+",\s*"(arguments|parameters)":',
    re.MULTILINE,
)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_LACKS_ARGUMENT = re.compile(r"\b(required|missing)\b.{0,60}\b(param|arg|field|propert|missing)|is required", re.I)


class _Damage(NamedTuple):
    step: int
    mark: str
    text: str
    place: int  # how many calls came before it


class DamageCount(NamedTuple):
    """The damaged calls of a run or a job, and the trials that have them. The fields' names are JSON keys."""

    calls: int = 0
    of_calls: int = 0
    trials: int = 0
    passing_trials: int = 0

    def plus(self, other: "DamageCount") -> "DamageCount":
        return DamageCount(*map(sum, zip(self, other, strict=True)))


def damaged_calls(run: Run) -> Finding | None:
    found, total = _survey(run)
    if not _is_a_fault(run, found, total):
        return None
    mark = Counter(each.mark for each in found).most_common(1)[0][0]
    shown = [each for each in found if each.mark == mark][:3]
    return Finding(
        side="provider" if mark in (_PUNCTUATION, _TOKENS) else "unknown",
        at=found[0].step,
        message=f"{len(found)} of the model's {count(total, 'tool call')} arrived damaged: {mark}.",
        evidence="\n".join(f"step {each.step}: {quote(each.text, 200)}" for each in shown),
        next="Check the server's tool-call parser and chat template, and any proxy that translates its replies, "
        "or serve the model from another provider.",
        primary=len(found) >= _DECISIVE_SHARE * total or found[-1].place >= total - _LAST_CALLS,
    )


def count_damage(run: Run) -> DamageCount:
    """A run that passed counts too, since a faulty server damages its calls as well."""
    found, total = _survey(run)
    if not _is_a_fault(run, found, total):
        return DamageCount(of_calls=total)
    return DamageCount(len(found), total, 1, int(queries.passed(run)))


def _is_a_fault(run: Run, found: list[_Damage], total: int) -> bool:
    """One damaged call counts only if the run failed and ended on it, since one may be the model's own slip."""
    if len(found) != 1:
        return bool(found)
    ended_on_it = found[0].place == total - 1
    return ended_on_it and (queries.failed(run) or found[0].mark == _IN_TEXT)


def _survey(run: Run) -> tuple[list[_Damage], int]:
    """The damaged calls, and the number of all calls."""
    steps = queries.replies(run)
    found = list(_damage(run, steps))
    return found, sum(len(step.calls) for step in steps) + sum(each.mark == _IN_TEXT for each in found)


def _damage(run: Run, steps: list[Step]) -> Iterator[_Damage]:
    """A token that the task or a sound call's result showed is part of the work, such as editing a chat template."""
    required, native, place = _needs_arguments(run), not _parses_text(run), 0
    known = {token for step in run.steps if step.source == "user" for token in _tokens(step.text)}
    for step in steps:
        if native and (left := _call_in_text(step)) and not known & _tokens(left):
            yield _Damage(step.number, _IN_TEXT, left, place)
            place += 1
        for call in step.calls:
            if mark := _mark(call, known, required):
                yield _Damage(step.number, mark, f"{call.name} {call.arguments}", place)
            else:
                known |= _tokens(queries.result_text(step, call))
            place += 1


def _mark(call: Call, known: set[str], required: set[str]) -> str:
    given = call.parsed_arguments
    typed = "keystrokes" in given or call.name == "write_stdin"  # `:wq` is an editor's command
    if any(map(_STRAY.match, ["" if typed else call.command, queries.path_of(call)])):
        return _PUNCTUATION
    # In the middle of a value, a token may be what the model meant to write.
    values = [value.strip() for value in given.values() if isinstance(value, str)]
    edges = [token[0] for x in values for token in _matches(x) if token.start() == 0 or token.end() == len(x)]
    names = " ".join([call.name, *given, "" if given else call.arguments])
    if {*edges, *_tokens(names)} - known or "__channel__" in call.name:  # agenc records `<|channel|>` in a name so
        return _TOKENS
    lacking = call.name in required or _LACKS_ARGUMENT.search((call.result or "")[:500])
    return _EMPTY if call.arguments.strip() in ("", "{}") and lacking else ""


def _tokens(text: str) -> set[str]:
    return {token[0] for token in _matches(text)}


def _matches(text: str) -> Iterable[re.Match[str]]:
    return _TOKEN.finditer(text) if "<" in text or "[TOOL_CALLS]" in text else ()


def _call_in_text(step: Step) -> str:
    """The text from where a call begins, in a reply that made none. Code that the reply quotes does not count."""
    text = "" if step.calls else _CODE.sub("", step.text.strip() or step.reasoning)
    return text[found.start() :][:400] if (found := _CALL_TEXT.search(text)) else ""


def _parses_text(run: Run) -> bool:
    """Some agents ask for calls as text. Their results are the next message, or the step's observation."""
    if queries.is_ours(run) or any(step.calls for step in run.steps):
        return False
    return any(
        step.source == "agent" and (step.observation or after.source != "agent") and _call_in_text(step)
        for step, after in pairwise(run.steps)
    )


def _needs_arguments(run: Run) -> set[str]:
    with suppress(ValueError):
        tools = (at(tool, "function") for tool in as_list(json.loads(run.tools)))
        return {as_text(at(tool, "name")) for tool in tools if at(tool, "parameters", "required")}
    return set()
