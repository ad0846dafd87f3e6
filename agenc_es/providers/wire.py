"""What the three wire formats have in common. Both halves of each, building and parsing, are pure."""

import base64
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from attrs import frozen

from agenc_es.events.parts import Image, ReplyPart, ToolSpec, Usage
from agenc_es.events.settings import Settings
from agenc_es.events.types import Stop
from agenc_es.projections.context import Message
from agenc_es.projections.json_values import at
from agenc_es.util import json_depth
from agenc_es.util.decoding import well_formed

Json = dict[str, Any]
_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)
_FINITE = json.JSONEncoder(allow_nan=False)


@frozen(kw_only=True)
class Prompt:
    """One request, in no provider's format. `prefix` names everything that a thinking signature depends on."""

    settings: Settings
    system: str
    tools: tuple[ToolSpec, ...]
    messages: tuple[Message, ...]
    cache_key: str
    prefix: str


@frozen(kw_only=True)
class Reply:
    parts: tuple[ReplyPart, ...]
    stop: Stop
    usage: Usage
    cost: float | None = None  # if the provider states it


@frozen
class StreamError:
    """An error object sent under status 200, and the usage reported before it."""

    error: object
    usage: Usage = Usage()


@frozen
class Unfinished:
    """The events stop before the terminal one. `if_done` is what they say, if the server then marked the end itself."""

    usage: Usage = Usage()
    if_done: Reply | StreamError | None = None


class Wire(Protocol):
    path: str
    history_key: str

    def head(self, prompt: Prompt) -> Mapping[str, object]:
        """The request's body without its history."""

    def opening(self, prompt: Prompt) -> Iterable[object]:
        """What the history holds before its first message."""

    def items(self, message: Message, prompt: Prompt) -> Iterable[object]:
        """One message of the history. It may not depend on the messages after it."""

    def parse(self, events: Iterable[Json], provider: str) -> Reply | StreamError | Unfinished:
        """The reply in a stream's events. May raise on events of the wrong shape."""

    def is_progress(self, event: Json) -> bool:
        """False for a keep-alive."""

    def is_terminal(self, event: Json) -> bool: ...

    def text_delta(self, event: Json) -> str: ...


def compact(value: object) -> str:
    return well_formed(_COMPACT.encode(value))


def decode(text: str) -> Any:
    """JSON that can be written out again, or ValueError. A number that JSON cannot hold becomes null."""
    return json_depth.loads(text, _LENIENT.decode)


def _finite(text: str) -> float | None:
    return value if math.isfinite(value := float(text)) else None


_LENIENT = json.JSONDecoder(parse_constant=lambda _: None, parse_float=_finite)


def native(fields: Mapping[str, object]) -> str:
    """A part's `native` text: those of the fields that are set."""
    kept = {key: value for key, value in fields.items() if value}
    return compact(kept) if kept else ""


def from_native(text: str) -> Json:
    return json.loads(text) if text else {}


def arguments_of(text: str) -> Json | None:
    """A call's arguments, or None if they are not a JSON object that could be sent back."""
    try:
        value = json_depth.loads(text)
        _FINITE.encode(value)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def sendable_arguments(text: str) -> str:
    """Servers that parse the history refuse broken JSON in it, so a broken call goes back empty."""
    return text if arguments_of(text) is not None else "{}"


def token_count(fields: object, *path: str) -> int:
    """A token count at a path of keys; 0 if it is missing or absurd."""
    count = at(fields, *path)
    return int(count) if isinstance(count, int | float) and 0 <= count < 2**40 else 0


def string(value: object) -> str:
    """A field that should be text. Some servers send a call's arguments as an object."""
    return "" if value is None else value if isinstance(value, str) else compact(value)


def base64_of(image: Image) -> str:
    return base64.b64encode(image.data.read()).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"
