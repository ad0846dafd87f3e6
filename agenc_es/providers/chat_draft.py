"""Joining the deltas of a Chat Completions stream into the parts of a reply."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from attrs import Factory, define

from agenc_es.events.parts import Reasoning, ReplyPart, Text, ToolCall
from agenc_es.projections.json_values import as_object
from agenc_es.providers import wire
from agenc_es.providers.wire import Json, string

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_DETAIL_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_ESCAPE = re.compile(r"\\.", re.DOTALL)


def content_text(content: object) -> str:
    return "".join(string(part.get("text")) for part in content) if isinstance(content, list) else string(content)


class ReasoningDetails:
    """OpenRouter's streamed `reasoning_details` as whole blocks. A signature ends a block; `index` does not."""

    def __init__(self, pieces: Iterable[object] = ()) -> None:
        self._blocks: list[tuple[object, list[str]]] = []  # each with the texts that continue it
        self.extend(pieces)

    def extend(self, pieces: Iterable[object]) -> None:
        for piece in pieces:
            block, texts = self._blocks[-1] if self._blocks else (None, [])
            last, more = as_object(block), as_object(piece)
            if (
                (kind := string(more.get("type"))) in _DETAIL_TEXTS
                and kind == last.get("type")
                and not last.get("signature")
            ):
                field = _DETAIL_TEXTS[kind]
                filled = {key: value for key, value in more.items() if value and not last.get(key)}
                texts.append(string(more.get(field)))
                self._blocks[-1] = last | filled | {field: string(last.get(field))}, texts
            else:
                self._blocks.append((piece, []))

    def __iter__(self) -> Iterator[object]:
        for block, texts in self._blocks:
            if texts and isinstance(block, dict):
                field = _DETAIL_TEXTS[block["type"]]
                block = block | {field: block[field] + "".join(texts)}
            yield block


@define
class _CallDraft:
    index: object
    id: str = ""
    name: str = ""
    arguments: list[str] = Factory(list)
    extra: object = None
    _may_be_whole: bool = False  # the arguments end in a brace that is outside any string
    _in_string: bool = False
    _backslash: str = ""  # one that ends the arguments, and escapes what comes next

    def add(self, piece: str) -> None:
        self.arguments.append(piece)
        unescaped = _ESCAPE.sub("_", self._backslash + piece)
        self._backslash = "\\" * unescaped.endswith("\\")
        self._in_string ^= unescaped.count('"') % 2 == 1
        if piece.strip():
            self._may_be_whole = piece.rstrip().endswith("}") and not self._in_string

    def is_continued_by(self, call_id: str, name: str) -> bool:
        """A server's numbering is not trusted: a second name after whole arguments begins a new call."""
        if not (name and self.name):
            return True
        if call_id and self.id and call_id != self.id:
            return False
        # Some servers repeat the name in every piece, so the arguments are parsed only where they could end.
        return name == self.name and not (self._may_be_whole and wire.arguments_of("".join(self.arguments)) is not None)

    def is_echoed_by(self, later: _CallDraft) -> bool:
        """Some servers close a call by sending its id and name again, with or without its arguments."""
        same = (self.index, self.id, self.name) == (later.index, later.id, later.name)
        return same and bool(self.id) and "".join(later.arguments).strip() in ("", "".join(self.arguments).strip())


@define
class ReplyDraft:
    text: list[str] = Factory(list)
    reasoning: list[str] = Factory(list)
    reasoning_field: str = ""
    details: ReasoningDetails = Factory(ReasoningDetails)
    calls: list[_CallDraft] = Factory(list)

    def add(self, delta: Json) -> None:
        self.text.append(content_text(delta.get("content") or delta.get("refusal")))
        if field := next((field for field in _REASONING_FIELDS if delta.get(field)), ""):
            self.reasoning.append(string(delta[field]))
            self.reasoning_field = field
        if isinstance(details := delta.get("reasoning_details"), list):
            self.details.extend(details)
        for piece in delta.get("tool_calls") or ():
            self._add_call(piece)

    def _add_call(self, piece: Json) -> None:
        function, index = piece.get("function") or {}, piece.get("index")
        call_id, name, arguments = map(string, (piece.get("id"), function.get("name"), function.get("arguments")))
        candidates = [call for call in self.calls if index is None or call.index in (index, None)]
        call = next((call for call in reversed(candidates) if call.id == call_id), None) if call_id else None
        call = call or (candidates[-1] if candidates else None)
        if call is None or not call.is_continued_by(call_id, name):
            self.calls.append(call := _CallDraft(index))
        call.id, call.name = call.id or call_id, call.name or name
        call.extra = piece.get("extra_content") or call.extra
        call.add(arguments)

    def parts(self) -> Iterator[ReplyPart]:
        details = list(self.details)
        if self.reasoning or details:
            fields = {"reasoning_details": details} if details else {"field": self.reasoning_field}
            yield Reasoning("".join(self.reasoning), wire.native(fields))
        yield Text("".join(self.text))
        calls: list[_CallDraft] = []
        for call in self.calls:
            if first := next((each for each in calls if each.is_echoed_by(call)), None):
                first.extra = first.extra or call.extra
            else:
                calls.append(call)
        for call in calls:
            yield ToolCall(call.id, call.name, "".join(call.arguments), wire.native({"extra_content": call.extra}))
