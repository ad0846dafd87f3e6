"""What a tool is made of. `write.py` is a short example."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from attrs import field, frozen

from agenc_es.events.facts import Interrupted, Outcome, Problem, ResolvedPath
from agenc_es.events.parts import Image
from agenc_es.events.types import ToolStatus
from agenc_es.system.access import Access

if TYPE_CHECKING:
    from agenc_es.tools.runner import ToolRunner

A = TypeVar("A")
R = TypeVar("R", bound=Outcome)


class Rendered(NamedTuple):
    """What the model is shown."""

    text: str
    status: ToolStatus = "ok"
    images: tuple[Image, ...] = ()


@frozen(kw_only=True, eq=False)
class Tool(Generic[A, R]):
    """All but `run` are pure. `render` and `summary` are never given a `Problem` or `Interrupted`."""

    name: str
    description: str
    arguments: Callable[..., A]  # an attrs class, from which the JSON schema is derived
    access: Callable[[A], Access]  # what permissions judges
    run: Callable[["AllowedCall[A]", "ToolRunner"], R | Problem | Interrupted]
    render: Callable[["AllowedCall[A]", R], Rendered]
    summary: Callable[[R], str]  # the part of an outcome that `replay --execute` expects to see again
    title: str = ""  # what the terminal calls it, if not its name
    withheld: tuple[str, ...] = ()  # arguments that an ablation takes away
    unlisted: tuple[str, ...] = ()  # arguments that cannot succeed in this turn: understood, but not offered
    absent: tuple[str, ...] = ()  # the built-in tools that `--tools` took away, which no result may advise
    schema: str = ""  # only of an MCP tool, whose arguments reach `arguments` as unchecked JSON text


@frozen(kw_only=True)
class ParsedCall(Generic[A]):
    tool: Tool[A, Any]
    arguments: A
    access: Access
    ignored: tuple[str, ...] = ()  # the names of arguments that the tool does not have


@frozen(kw_only=True)
class AllowedCall(ParsedCall[A]):
    """An allowed call, ready to run. `number` counts the session's tool calls, and names any process that it starts."""

    number: int
    max_chars: int  # the most that its result may take of the context
    path: str = ""  # the file or folder of its access, resolved
    given_path: str = ""  # the same, absolute but not resolved
    stamp: str = ""  # of that file when the model last saw it
    stamp_when_asked: str | None = None  # of that file when the user was asked to approve; empty if there was none
    file_stamps: Mapping[str, str] = {}  # of all the files that the model has seen
    output_seen: Mapping[int, int] = {}  # by service: the bytes of its output that calls have returned
    root: str = "/"  # the workspace's
    can_escalate: bool = False  # whether a command could be let out of the sandbox
    may_read: Callable[[ResolvedPath], bool] = field(default=lambda _: False, eq=False)  # as FileRead is judged
