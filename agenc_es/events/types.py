"""The closed set of events.

These classes are the stored format. A field at its default is not written, so a default never changes; a new field
needs one, and a higher `FORMAT_VERSION`.
"""

from typing import Literal

from attrs import frozen

from agenc_es.events.blob import Blob
from agenc_es.events.facts import Exchange, FileEntry, Outcome, Output, ResolvedPath
from agenc_es.events.hooks import Hook, HookEvent, HookRan, HookVerdict
from agenc_es.events.host import ForkContents, GitHead, Host, Instructions, Workspace
from agenc_es.events.parts import Content, Price, ReplyPart, Usage
from agenc_es.events.settings import PermissionMode, Settings

FORMAT_VERSION = 2

Purpose = Literal["turn", "summary"]
ErrorKind = Literal[
    "truncated",
    "stall",
    "stream_error",
    "rate_limit",
    "overload",
    "server_error",
    "empty",
    "connection",
    "not_a_stream",
    "context_overflow",
    "auth",
    "no_credit",
    "bad_request",
    "bad_generation",
    "refused",
    "interrupted",
    "unknown",
]
EndReason = Literal[
    "completed",
    "provider_error",
    "empty_response",
    "refused",
    "output_limit",
    "context_overflow",
    "task_budget",
    "check_failed",
    "hook_stopped",
    "deadline_reached",
    "interrupted",
    "crashed",
]
Stop = Literal["end", "length", "refusal"]
CompactionCause = Literal["threshold", "overflow", "bad_summary", "asked"]
ToolStatus = Literal["ok", "error", "invalid", "denied", "not_run", "unknown"]
Permission = Literal["allow", "deny", "ask"]
Answer = Literal["once", "always", "no"]
TestResult = Literal["passed", "failed"]
Effect = Literal["change", "check", "failed_check"]
ReminderKind = Literal[
    "deadline",
    "budget",
    "completion_gate",
    "check_failed",
    "services",
    "cut_off",
    "moved",
    "instructions",
    "steering",
    "images_removed",
    "hook",
    "stop_hook",
]


@frozen(kw_only=True)
class SessionStarted:
    """The first event. `parent` is the session this one was forked from, `original` the one it is a replay of."""

    version: str
    seed: int
    workspace: Workspace
    instructions: tuple[Instructions, ...] = ()
    parent: str = ""
    original: str = ""


@frozen(kw_only=True)
class SessionForked:
    """Everything before this is inherited from `parent`, up to its request `at`. The work goes on in `workspace`.

    A `foreign` parent came from a file, so its endpoint and permissions are not the user's choice.
    A `rewind` goes on among the parent's own files and services.
    """

    parent: str
    at: int
    workspace: Workspace
    foreign: bool = False
    rewind: bool = False
    contents: ForkContents | None = None


@frozen(kw_only=True)
class WorkspaceMoved:
    """The user said where the session's folder is now."""

    workspace: Workspace


@frozen(kw_only=True)
class InstructionsFound:
    """A call touched a subfolder that has instructions. The model is shown them before its next request."""

    instructions: Instructions


@frozen(kw_only=True)
class TurnPrompt:
    """What the model is told before the conversation. `sections` names the parts of `system`, in order."""

    sections: tuple[str, ...]
    system: Blob
    tools: Blob  # JSON: the name, description and schema of each
    changed: bool = False  # the user's prompt, tools or skills are not those of the turn before


@frozen(kw_only=True)
class ModelFacts:
    """What a catalogue or the server said of the model. The user's settings overrule it."""

    window: int | None = None
    max_output: int | None = None
    source: str = ""  # of those two: `preset`, `genai-prices`, the server's software, or just `server`
    takes_images: bool = False
    max_images: int | None = None  # in one request


@frozen(kw_only=True)
class TurnStarted:
    """The user began a turn. With no content, the conversation goes on from where it is, or is only compacted.

    The driver adds `prompt`. Format 1 has neither that nor `model`: see `projections/migration.py`.
    """

    content: tuple[Content, ...]
    settings: Settings
    host: Host
    only_compact: bool = False
    summary_instructions: str = ""  # what the user typed after /compact
    model: ModelFacts = ModelFacts()
    prompt: TurnPrompt | None = None
    hooks: tuple[Hook, ...] = ()
    source: Literal["", "startup", "resume"] = ""  # for SessionStart hooks, on the first turn since agenc started


@frozen(kw_only=True)
class UserSteered:
    """The user typed during a turn. The model is shown it before its next request."""

    text: str


@frozen(kw_only=True)
class ApprovalAnswered:
    """The user answered the question about a call. `always` grants what the question offered, for the session."""

    call_id: str
    answer: Answer
    reason: str = ""


@frozen(kw_only=True)
class ModeChanged:
    """The user chose another permission mode. A turn that began in plan mode stays in it."""

    mode: PermissionMode


@frozen(kw_only=True)
class GrantsRevoked:
    """The user took back what an answer of `always` had allowed."""

    grants: tuple[str, ...]


@frozen(kw_only=True)
class UserCommandStarted:
    """The user ran a command of their own between turns, outside the sandbox. No replay runs it again."""

    command: str


@frozen(kw_only=True)
class UserCommandFinished:
    """The user's command ended. The model is shown `text` at the start of the next turn."""

    text: str
    outcome: Outcome | None = None


@frozen(kw_only=True)
class FilesRewound:
    """The user took the files back and kept the conversation. The model is shown `text` when the next turn starts."""

    text: str


@frozen(kw_only=True)
class RunResumed:
    """A new process resumed the session. `output` is what an unfinished command had printed."""

    version: str
    output: Output = Output()


@frozen(kw_only=True)
class SignalReceived:
    """The turn must stop: a signal's name, or `deadline`."""

    name: str


@frozen(kw_only=True)
class ModelRequested:
    """One attempt at one call. Its body is the first `shared` bytes of the request before it, then `added`."""

    purpose: Purpose = "turn"
    prefix: str  # names the system prompt, tools and compaction that the reply's reasoning is bound to
    shared: int
    added: Blob
    size: int
    sha256: str


@frozen(kw_only=True)
class ModelResponded:
    """A whole reply. `cost` is in US dollars, None if unknown. A placeholder made by replay has no exchange."""

    parts: tuple[ReplyPart, ...]
    stop: Stop = "end"
    usage: Usage = Usage()
    cost: float | None = None
    price: Price | None = None
    exchange: Exchange | None = None


@frozen(kw_only=True)
class ModelFailed:
    """An attempt gave no usable reply. `window` is the context size in tokens learnt from a refusal.

    `estimate` is what a reply that broke off probably used, beyond the `usage` that was reported.
    """

    kind: ErrorKind
    message: str
    retryable: bool = False
    retry_after: float | None = None
    window: int | None = None
    max_output: int | None = None  # the output limit learnt from a refusal. The request is then made again at once
    usage: Usage = Usage()
    estimate: Usage | None = None
    cost: float | None = None
    price: Price | None = None
    exchange: Exchange | None = None


@frozen(kw_only=True)
class RetryScheduled:
    """The failed call will be tried again in `delay` seconds."""

    cause: ErrorKind
    attempt: int
    delay: float


@frozen(kw_only=True)
class ToolCalled:
    """The harness began to handle one of the model's calls."""

    call_id: str
    name: str
    arguments: str


@frozen(kw_only=True)
class PermissionDecided:
    """Whether a call may run, and why. `ask` is followed by an answer and a second decision.

    `offer` is what the answer `always` would allow: rules, or this one command.
    """

    call_id: str
    verdict: Permission
    reason: str
    offer: tuple[str, ...] = ()
    paths: tuple[ResolvedPath, ...] = ()


@frozen(kw_only=True)
class ToolFinished:
    """A call ended, and `content` is exactly what the model was shown. `effect` is what the completion gate counts."""

    call_id: str
    status: ToolStatus = "ok"
    content: tuple[Content, ...]
    effect: Effect | None = None
    test: TestResult | None = None  # None if it ran no test. `ls` or `cat` cannot make up for a failed one
    outcome: Outcome | None = None


@frozen(kw_only=True)
class CheckStarted:
    """The model has answered, and the user's `--check` command is about to run."""

    command: str


@frozen(kw_only=True)
class CheckFinished:
    """`text` is the check's output and how it ended. There is no `outcome` if agenc was killed while it ran."""

    passed: bool
    text: str
    outcome: Outcome | None = None


@frozen(kw_only=True)
class HookStarted:
    """The hook at `index` among the turn's is about to run. No replay or resume runs it again."""

    event: HookEvent
    index: int = 0
    command: str = ""
    call_id: str = ""
    typed: int = 0  # how many pieces of text typed during the turn it is given, if not the turn's own prompt


@frozen(kw_only=True)
class HookFinished:
    """`text` is the reason for the verdict. There is no `outcome` if agenc was killed while the hook ran.

    `warn` is an error that the protocol lets pass. `failed` is any other, and denies the call of a PreToolUse hook.
    """

    event: HookEvent
    command: str
    verdict: HookVerdict = "pass"
    text: str = ""
    context: str = ""  # for the model
    message: str = ""  # for the user
    arguments: str = ""  # the call's new arguments, if it changed them
    outcome: HookRan | None = None


@frozen(kw_only=True)
class ProcessStarted:
    """A command, or a daemon that one left, is running. `process` is the number the model knows it by.

    `pid` is as commands see it. A service also has `identity` and `keeper`: names, on the host, of the process and of
    its supervisor that no later process can share.
    """

    process: int
    pid: int
    command: str
    log: str
    detached: bool = False
    identity: str = ""
    keeper: str = ""

    @property
    def host_pid(self) -> int | None:
        """A service's pid outside the sandbox, which is the one that a user or a script can signal."""
        pid = self.identity.partition(":")[0]
        return int(pid) if pid.isdecimal() else None


@frozen(kw_only=True)
class ProcessEnded:
    """A process is gone: by itself, or because of `stopped_by`."""

    process: int
    exit_code: int | None = None
    stopped_by: Literal["timeout", "model", "interrupt", "turn_end", "unknown"] | None = None


@frozen(kw_only=True)
class WorkspaceCaptured:
    """The files that changed since the last capture, as they were before model request number `request`.

    `off` says why capture has stopped. `head` is the workspace's git HEAD, if that has changed.
    """

    request: int
    files: tuple[FileEntry, ...] = ()
    off: str = ""
    head: GitHead | None = None


@frozen(kw_only=True)
class CompactionPlanned:
    """The first `replaces` messages will be summarised.

    With no `pieces`, one request extends the conversation. Otherwise there is a request for each piece, which runs
    from the end of the piece before it up to that message, and is cut down to `piece_bytes`.
    """

    cause: CompactionCause
    estimate: int
    window: int
    replaces: int
    pieces: tuple[int, ...] = ()
    piece_bytes: int = 0


@frozen(kw_only=True)
class CompactionFinished:
    """One message, `text`, now stands for the first `replaces` messages. It holds `summary`."""

    replaces: int
    summary: str
    text: str


@frozen(kw_only=True)
class ReminderAdded:
    """The harness told the model something."""

    kind: ReminderKind
    text: str
    images_kept: int = 0  # with `images_removed`: how many of the newest stay


@frozen(kw_only=True)
class WarningIssued:
    """The harness told the user something. `tools` are those that are simplified or left out from here on."""

    kind: Literal[
        "low_token_count",
        "small_window",
        "no_sandbox",
        "unchecked_finish",
        "no_price",
        "sessions_stopped",
        "mcp_server",
        "tools_simplified",
        "tools_left_out",
        "effort_refused",
        "stop_hook_limit",
    ]
    text: str
    tools: tuple[str, ...] = ()


@frozen(kw_only=True)
class TurnEnded:
    """The turn is over. `message` is the model's answer, or the reason for a failure."""

    reason: EndReason
    exit_code: int
    message: str


@frozen(kw_only=True)
class Document:
    """A file as it was imported, in UTF-8. One that could not be read has a `problem` in place of its content."""

    path: str
    content: Blob | None = None
    problem: str = ""


@frozen(kw_only=True)
class TrialImported:
    """The run is a Harbor trial in a folder called `name`. These are its result, settings and verifier's files."""

    name: str
    documents: tuple[Document, ...] = ()


@frozen(kw_only=True)
class TrajectoryImported:
    """An ATIF file, then the files that it refers to, by their paths from its folder."""

    documents: tuple[Document, ...]


@frozen(kw_only=True)
class AgentStarted:
    """The first event of a recording of another agent. `command` is as the user typed it, and is never run again."""

    version: str
    command: tuple[str, ...]
    workspace: Workspace
    home: str = ""  # the agent's HOME and TMPDIR, which its requests may name
    tmp: str = ""
    original: str = ""  # the session that this one is a masked copy or a replay of


@frozen(kw_only=True)
class HttpRequested:
    """The agent's request `number`, counted from 1. `path` has the query, and is from the provider's root: `/v1/...`.

    The body, with no content coding, is made from that of the earlier request `base`. For each of `copies`, take so
    many bytes from `added`, then a range of that body; the rest of `added` comes last.
    """

    number: int
    provider: Literal["openai", "anthropic"]  # whose base URL the agent used
    method: str = "POST"
    path: str
    headers: tuple[tuple[str, str], ...] | None = None  # None if they are those of `base`
    base: int = 0
    copies: tuple[tuple[int, int, int], ...] = ()  # the bytes from `added`, and the range's offset and length
    added: Blob | None = None
    size: int
    sha256: str


@frozen(kw_only=True)
class HttpResponded:
    """The response to request number `request`, as far as it came, with no content coding.

    It ended as `cancelled` if the agent hung up first. Both times are in seconds from the request.
    """

    request: int
    exchange: Exchange
    first_byte: float | None = None  # of the body
    seconds: float


@frozen(kw_only=True)
class AgentExited:
    """The recorded command ended. If `signal` killed it, `exit_code` is 128 plus that signal's number."""

    exit_code: int
    signal: str = ""


Recorded = AgentStarted | HttpRequested | HttpResponded | AgentExited
"""The events of a recording of another agent. Its only others are `WorkspaceCaptured`."""

Imported = TrialImported | TrajectoryImported
"""The events of an imported run, which has no others."""

Input = (
    SessionStarted
    | SessionForked
    | WorkspaceMoved
    | InstructionsFound
    | TurnStarted
    | UserSteered
    | ApprovalAnswered
    | ModeChanged
    | GrantsRevoked
    | UserCommandStarted
    | UserCommandFinished
    | FilesRewound
    | RunResumed
    | SignalReceived
    | ProcessStarted
    | ProcessEnded
    | WorkspaceCaptured
)
"""External inputs: signals, typed text, process exits. Replay takes them, and their order, from the recording."""

Event = (
    Input
    | ModelRequested
    | ModelResponded
    | ModelFailed
    | RetryScheduled
    | ToolCalled
    | PermissionDecided
    | ToolFinished
    | CheckStarted
    | CheckFinished
    | HookStarted
    | HookFinished
    | CompactionPlanned
    | CompactionFinished
    | ReminderAdded
    | WarningIssued
    | TurnEnded
    | Imported
    | Recorded
)


@frozen
class Record:
    """An event in its place in a log. `time` is seconds since the epoch, to the millisecond."""

    seq: int
    time: float
    event: Event
