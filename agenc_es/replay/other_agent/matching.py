"""Whether today's request is a recorded one and, if it is not, how to show the difference."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, zip_longest
from typing import Any

from attrs import evolve, frozen

from agenc_es.projections.stream_text import edited, field_texts, strings
from agenc_es.replay.compare_events import diff_lines, diff_text, flattened
from agenc_es.replay.other_agent.texts import Differences, Place, Rules, TextComparison

_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")  # the others say nothing of what is asked
_PROMPT = ("system", "instructions", "tools")
_ABSENT = "(absent)"


@frozen
class Content:
    """What is compared of a request. `fields` are those of its JSON body, its path and some headers."""

    fields: dict[str, Any]
    text: str

    @classmethod
    def of(cls, method: str, path: str, headers: tuple[tuple[str, str], ...], body: bytes) -> "Content":
        text = body.decode(errors="surrogateescape")
        try:
            parsed = json.loads(text)
        except (ValueError, RecursionError):
            parsed = text
        fields = {f"{name.lower()} header": value for name, value in headers if name.lower() in _HEADERS}
        fields |= parsed if isinstance(parsed, dict) else {"body": parsed}
        return cls({"request line": f"{method} {path}", **fields}, text)

    def without_wording(self) -> "Content":
        """Only the path, the form of the reply, and the tool calls that the history holds and answers."""
        history = [self.fields.get(name) for name in ("messages", "input")]
        kept = {name: self.fields.get(name) for name in ("request line", "stream")}
        return evolve(self, fields=kept | {"calls": list(_calls(history))})


class Matcher:
    """`was_given` says whether a value came from a reply or a file, and so is not one that the agent made up."""

    def __init__(self, rules: Rules, was_given: Callable[[str], bool]) -> None:
        self._rules, self._was_given, self._found = rules, was_given, Differences()
        self._known: set[tuple[str, str, Place]] = set()  # texts that matched: each later request repeats them

    def accept(self, recorded: Content, today: Content) -> bool:
        """If the requests match, the ids in them stay paired from now on."""
        texts, known = self._comparison(recorded, today), set[tuple[str, str, Place]]()
        if matches := self._same(recorded.fields, today.fields, Place(), texts, known):
            self._found = texts.found
            self._known |= known
        return matches

    def matches(self, recorded: Content, today: Content) -> bool:
        return self._same(recorded.fields, today.fields, Place(), self._comparison(recorded, today), set())

    def diff(self, recorded: Content, today: Content) -> str:
        """Each field that differs, and of a list only the first item that does. What may differ is left out."""
        texts, lines = self._comparison(recorded, today), list[str]()
        for name in recorded.fields | today.fields:
            old, new = recorded.fields.get(name, _ABSENT), today.fields.get(name, _ABSENT)
            place, items = Place(name, name in _PROMPT), [(name, old, new)]
            if isinstance(old, list) and isinstance(new, list):
                items = [(f"{name}[{at}]", *x) for at, x in enumerate(zip_longest(old, new, fillvalue=_ABSENT))]
            differing = (each for each in items if not self._same(each[1], each[2], place, texts, set()))
            for title, was, now in islice(differing, 1):
                role = was.get("role") or was.get("type") or was.get("name") if isinstance(was, dict) else None
                shown = (list(flattened(each)) for each in (was, self._aligned(was, now, place, texts)))
                lines += diff_lines(f"{title}, {role}" if role else title, *shown)
        return diff_text(lines)

    def passed_over(self) -> dict[str, int]:
        """How many different values of each kind."""
        return dict(sorted(Counter(kind for kind, _, _ in self._found.values).items()))

    def in_todays_terms(self, reply: bytes, root: str) -> bytes:
        """A reply that names a recorded id, pid or scratch path, with today's in its place. `root` stays as it is."""
        if not self._found.pairs:
            return reply
        pairs = {was: now for was, now in self._found.pairs.items() if not f"{root}/".startswith(f"{was}/")}
        names = "|".join(map(re.escape, sorted(pairs, key=len, reverse=True)))
        pattern = re.compile(rf"(?:(?<![A-Za-z\d.])|(?<=\\n))(?:{names or '(?!)'})(?![A-Za-z\d])")
        if texts := field_texts(reply):  # a stream may split a value over several events
            edits = {path: [(*x.span(), pairs[x[0]]) for x in pattern.finditer(text)] for path, text in texts.items()}
            return edited(reply, edits)
        try:
            whole, changes = [json.loads(reply)], 0
        except (ValueError, RecursionError):
            return reply
        for _, (container, key) in strings(whole):
            container[key], count = pattern.subn(lambda found: pairs[found[0]], container[key])
            changes += count
        return json.dumps(whole[0]).encode() if changes else reply

    def _comparison(self, recorded: Content, today: Content) -> TextComparison:
        @cache
        def is_made_up(was: str, now: str) -> bool:
            mixed_up = len(was) > 5 and (has_word(today.text, was) or has_word(recorded.text, now))
            return not (mixed_up or (len(was) > 5 and (self._was_given(was) or self._was_given(now))))

        return TextComparison(self._rules, self._found.copy(), is_made_up)

    def _same(
        self, old: Any, new: Any, place: Place, texts: TextComparison, known: set[tuple[str, str, Place]]
    ) -> bool:
        if old == new:
            return True
        if isinstance(old, dict) and isinstance(new, dict):
            return old.keys() == new.keys() and all(
                self._same(old[key], new[key], _inside(place, old, key), texts, known) for key in old
            )
        if isinstance(old, list) and isinstance(new, list):
            return len(old) == len(new) and all(
                self._same(was, now, place, texts, known) for was, now in zip(old, new, strict=True)
            )
        if isinstance(old, int | float) and isinstance(new, int | float):
            old, new = f"{place.field}: {old}", f"{place.field}: {new}"
        if not (isinstance(old, str) and isinstance(new, str)):
            return False
        if same := (old, new, place) in self._known or texts.same(old, new, place):
            known.add((old, new, place))
        return same

    def _aligned(self, old: Any, new: Any, place: Place, texts: TextComparison) -> Any:
        """Today's value, with the recorded one in place of each part and line that matches it."""
        if self._same(old, new, place, texts, set()):
            return old
        if isinstance(old, dict) and isinstance(new, dict):
            keys = [*(key for key in old if key in new), *(key for key in new if key not in old)]
            return {key: self._aligned(old.get(key), new[key], _inside(place, old, key), texts) for key in keys}
        if isinstance(old, list) and isinstance(new, list):
            return [self._aligned(was, now, place, texts) for was, now in zip(old, new, strict=False)] + new[len(old) :]
        if isinstance(old, str) and isinstance(new, str) and "\n" in old and "\n" in new:
            was, now = old.split("\n"), new.split("\n")
            from_start = self._aligned(was, now, place, texts)
            return "\n".join(self._aligned(was[::-1], from_start[::-1], place, texts)[::-1])
        return new


def reply_text(body: bytes) -> str:
    """A response as text to search, with the fragments of a stream joined."""
    return "\n".join([body.decode(errors="replace"), *field_texts(body).values()])


def has_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?:(?<![A-Za-z\d])|(?<=\\n)){re.escape(word)}(?![A-Za-z\d])", text))


def _inside(place: Place, parent: dict[str, Any], key: str) -> Place:
    is_prompt = (not place.field and key in _PROMPT) or parent.get("role") in ("system", "developer")
    return Place(key, place.is_prompt or is_prompt)


def _calls(value: Any) -> Iterator[dict[str, Any]]:
    """Each tool call and each result in a history of any of the three formats."""
    if isinstance(value, list):
        for item in value:
            yield from _calls(item)
    elif isinstance(value, dict):
        kind = str(value.get("type"))
        if answered := value.get("tool_call_id") or value.get("tool_use_id"):
            yield {"result_for_id": answered}
        elif kind.endswith("_call_output"):
            yield {"result_for_id": value.get("call_id")}
        elif kind.endswith(("_call", "tool_use")) or isinstance(value.get("function"), dict):
            call = value["function"] if isinstance(value.get("function"), dict) else value
            yield {name: call[name] for name in ("name", "arguments", "input", "action") if name in call}
        else:
            yield from _calls([value.get("content"), value.get("tool_calls")])
