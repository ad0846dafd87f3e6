"""What a call does to the world. Permissions, `--execute` and the terminal know this union, and no tool by name."""

from attrs import frozen


@frozen
class Reads:
    """A file, or the files in a folder."""

    path: str


@frozen
class Writes:
    """Replaces the text `old` in a file with `new`. An empty `old` stands for the whole file."""

    path: str
    old: str
    new: str
    everywhere: bool = False  # `old` may occur more than once
    verbatim: bool = False  # a whole file does not keep its encoding and line ends


@frozen(kw_only=True)
class RunsCommand:
    """`wait` is the seconds before the call returns anyway, and `timeout` those before the command is killed."""

    cmd: str
    workdir: str = ""
    wait: float
    timeout: float | None = None
    tty: bool = False
    detach: bool = False
    unsandboxed: bool = False  # it asks to run outside the sandbox
    max_chars: int = 40_000  # of its output, for the model


@frozen
class TypesInput:
    """Types into a command that is running, or with no `chars` only waits for it."""

    session: int
    chars: str
    wait: float
    max_chars: int = 40_000


@frozen
class CallsServer:
    server: str
    tool: str


@frozen
class NoAccess:
    """Needs no permission, for this reason."""

    reason: str


Access = Reads | Writes | RunsCommand | TypesInput | CallsServer | NoAccess
