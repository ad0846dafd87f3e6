"""The conversation as the model sees it, in no provider's format. Only compaction and image removal rewrite it."""

from collections.abc import Iterator
from typing import Literal

from attrs import evolve, field, frozen

from agenc_es.events.parts import Content, Image, Reasoning, ReplyPart, Text, ToolCall, parse_arguments
from agenc_es.events.settings import Settings

IMAGE_WEIGHT = 4_000
_FRAMING = 60  # what a wire format puts around a part, in bytes
_LONG_ARGUMENTS = 2_000  # characters; shorter ones weigh too little to be worth parsing
_REMOVED = Text("[The image has been removed.]")


@frozen
class ToolResult:
    call_id: str
    content: tuple[Content, ...]
    is_error: bool


Part = Content | ReplyPart | ToolResult


def weigh(part: Part) -> int:
    """About how many bytes a part takes in a request, erring high."""
    match part:
        case Text() | Reasoning():
            return _FRAMING + _escaped_size(part.text) + len(part.native)
        case ToolCall():
            is_cut = len(part.arguments) > _LONG_ARGUMENTS and not parse_arguments(part.arguments)
            arguments = "{}" if is_cut else part.arguments  # as they go back to the provider
            return 2 * _FRAMING + len(part.id) + len(part.name) + _escaped_size(arguments) + len(part.native)
        case ToolResult():
            return len(part.call_id) + sum(map(weigh, part.content))
        case Image():
            return IMAGE_WEIGHT


def _escaped_size(text: str) -> int:
    return len(text.encode(errors="replace")) + text.count("\n") + text.count('"') + text.count("\\") + text.count("\t")


@frozen(eq=False)
class Message:
    """A `tool` message holds all the results of the assistant message before it.

    An assistant message knows which model at which server wrote it (`author`), and after what (`prefix`). Its
    results have the same `author`.
    """

    role: Literal["user", "assistant", "tool"]
    parts: tuple[Part, ...]
    author: str = ""
    prefix: str = ""
    weight: int = field(init=False)

    @weight.default
    def _weigh(self) -> int:
        return sum(map(weigh, self.parts))


def author_of(settings: Settings) -> str:
    """The model and its server. Reasoning goes back only to the author that wrote it."""
    return f"{settings.origin} at {settings.base_url.rstrip('/').removesuffix('/v1')}"


def _images_in(message: Message) -> int:
    contents = (part.content if isinstance(part, ToolResult) else (part,) for part in message.parts)
    return sum(isinstance(each, Image) for content in contents for each in content)


def _without_images(part: Part, goes: Iterator[bool]) -> Part:
    if isinstance(part, ToolResult):
        return evolve(part, content=tuple(_REMOVED if isinstance(x, Image) and next(goes) else x for x in part.content))
    return _REMOVED if isinstance(part, Image) and next(goes) else part


def user_message(text: str) -> Message:
    return Message("user", (Text(text),))


@frozen(kw_only=True)
class Context:
    messages: tuple[Message, ...] = ()
    weight: int = 0
    images: int = 0
    compactions: int = 0
    rewrites: int = 0  # compactions, and removals of images

    def add(self, message: Message) -> "Context":
        if message.role == "tool":
            message = evolve(message, author=self.messages[-1].author)
        weight, images = self.weight + message.weight, self.images + _images_in(message)
        return evolve(self, messages=(*self.messages, message), weight=weight, images=images)

    def compact(self, replaces: int, text: str) -> "Context":
        return evolve(
            self._rewritten((user_message(text), *self.messages[replaces:])), compactions=self.compactions + 1
        )

    def without_images(self, keep: int = 0) -> "Context":
        """The newest `keep` images stay."""
        goes = (index < self.images - keep for index in range(self.images))
        return self._rewritten(
            tuple(evolve(m, parts=tuple(_without_images(part, goes) for part in m.parts)) for m in self.messages)
        )

    def _rewritten(self, messages: tuple[Message, ...]) -> "Context":
        weight, images = sum(m.weight for m in messages), sum(map(_images_in, messages))
        return evolve(self, messages=messages, weight=weight, images=images, rewrites=self.rewrites + 1)
