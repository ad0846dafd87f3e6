"""Everything the harness knows, as a value. `fold` builds it and `decide` reads it."""

from collections.abc import Mapping
from typing import Literal

from attrs import frozen

from agenc_es.events.facts import Output
from agenc_es.events.hooks import Hook
from agenc_es.events.host import ForkContents, Host, Instructions, Workspace
from agenc_es.events.parts import ToolCall
from agenc_es.events.settings import Settings
from agenc_es.events.types import (
    ApprovalAnswered,
    CheckFinished,
    CheckStarted,
    CompactionPlanned,
    ErrorKind,
    HookFinished,
    HookStarted,
    Imported,
    ModelFacts,
    ModelFailed,
    ModelRequested,
    ModelResponded,
    PermissionDecided,
    ProcessStarted,
    Record,
    ToolFinished,
    TurnEnded,
    TurnPrompt,
)
from agenc_es.projections.context import Context, ToolResult
from agenc_es.projections.fallbacks import Fallbacks
from agenc_es.projections.totals import Totals

_STUCK_BYTES = 1_000


@frozen(kw_only=True)
class TokenCount:
    """What one model has reported about the size of this conversation."""

    origin: str = ""
    current: bool = False  # the last report is of a request that the context extends
    tokens: int = 0  # the prompt tokens in that report
    weight: int = 0  # the context's weight at that request
    messages: int = 0  # and its length
    size: int = 0  # that request's bytes
    stuck: bool = False  # the count did not grow when the conversation did
    unreliable: bool = False  # a count was too low for any prompt, even a truncated one
    accepted: int = 0  # the most tokens that a request was reported to have
    window: int | None = None  # learnt from a refusal
    max_output: int | None = None  # likewise

    def after(self, tokens: int, context: Context, size: int, *, same_turn: bool) -> "TokenCount":
        """Between turns a provider may stop counting old reasoning, so only counts within a turn are compared."""
        stuck = same_turn and 0 < tokens <= self.tokens and context.weight - self.weight > _STUCK_BYTES
        return TokenCount(
            origin=self.origin,
            current=tokens > 0,
            tokens=tokens,
            weight=context.weight,
            messages=len(context.messages),
            size=size,
            stuck=self.stuck or stuck,
            unreliable=self.unreliable,
            accepted=max(self.accepted, tokens),
            window=self.window and max(self.window, tokens),
            max_output=self.max_output,
        )


@frozen(kw_only=True)
class Batch:
    """The calls of one reply, run in order."""

    calls: tuple[ToolCall, ...]
    cut_short: bool = False
    results: tuple[ToolResult, ...] = ()
    called: bool = False
    permission: PermissionDecided | None = None
    approval: ApprovalAnswered | None = None

    @property
    def current(self) -> ToolCall:
        return self.calls[len(self.results)]


@frozen(kw_only=True)
class Compaction:
    """A plan under way, with the replies to its summary requests so far."""

    plan: CompactionPlanned
    replies: tuple[ModelResponded, ...] = ()


@frozen
class Typed:
    """The folder that a running command started in, and all that has been typed into it."""

    folder: str
    text: str = ""


@frozen
class HookResult:
    started: HookStarted
    finished: HookFinished


@frozen
class FinishedCall:
    """A call that succeeded, for its PostToolUse hooks. `typed` is as it was before the call."""

    call: ToolCall
    result: ToolFinished
    typed: Mapping[int, Typed]


@frozen
class UncheckedPrompt:
    """A prompt that no request has held yet, and what the state goes back to if a hook blocks it."""

    text: str
    context: Context
    prompts: tuple[str, ...]
    user_actions: tuple[str, ...]


@frozen(kw_only=True)
class Hooks:
    """The last turn's hooks, and how far they have got."""

    configured: tuple[Hook, ...]
    running: HookStarted | None = None
    results: tuple[HookResult, ...] = ()  # since the last request or the start of the last call
    source: str = ""  # why SessionStart hooks are due, if they are
    prompt: UncheckedPrompt | None = None
    finished: FinishedCall | None = None
    to_report: tuple[HookResult, ...] = ()  # those with something that the model has yet to be told
    reported: tuple[HookResult, ...] = ()  # those that were added to the context since the last request
    stopped_by: HookFinished | None = None


@frozen(kw_only=True)
class Turn:
    settings: Settings
    host: Host
    started: float
    model: ModelFacts = ModelFacts()
    prompt: TurnPrompt | None = None
    only_compact: bool = False
    summary_instructions: str = ""
    began_in_plan: bool = False  # so its sandbox and system prompt are those of plan mode
    has_task: bool = True  # the last of the prompts is under way
    ended: TurnEnded | None = None
    stop: str = ""  # a signal's name, `deadline` or `crash`
    unfinished_output: Output = Output()  # of a command that a crash left unfinished

    # At most one of these four is set: it is what the turn is in the middle of.
    request: ModelRequested | None = None
    failure: ModelFailed | None = None
    batch: Batch | None = None
    answer: ModelResponded | None = None
    check: CheckStarted | CheckFinished | None = None  # the user's, of that answer

    retries: tuple[ErrorKind, ...] = ()  # since the last reply
    retry_at: float = 0.0
    fallbacks: Fallbacks = Fallbacks()
    compaction: Compaction | None = None
    compactions_planned: int = 0  # compactions planned since the model last answered the turn itself
    compaction_streak: int = 0  # compactions that followed one another with a single reply between them
    replies_since_compaction: int = 2  # replies
    truncated_replies: int = 0  # replies in a row that hit the output limit

    totals: Totals = Totals()
    notices: tuple[str, ...] = ()  # the kinds of the reminders and warnings so far
    denied: tuple[str, ...] = ()
    server_problems: tuple[str, ...] = ()  # of MCP calls, each once
    evidence: Literal["none", "changed", "checked", "failing"] = "none"
    test_failed: bool = False  # the failing check was a real test, not `ls` or `cat`

    @property
    def check_passed(self) -> bool:
        return isinstance(self.check, CheckFinished) and self.check.passed

    @property
    def backed_by_check(self) -> bool | None:
        """None if nothing was changed, and the user gave no check."""
        if self.settings.check:
            return self.check_passed
        return None if self.evidence == "none" else self.evidence == "checked"


@frozen(kw_only=True)
class State:
    seq: int = 0
    now: float = 0.0
    started: float = 0.0  # for a fork, when it was made
    seed: int = 0
    workspace: Workspace = Workspace(root="", cwd="", system="")
    instructions: tuple[Instructions, ...] = ()
    folder_instructions: tuple[Instructions, ...] = ()  # of subfolders, and shown to the model
    new_instructions: tuple[Instructions, ...] = ()  # likewise, but not yet shown
    former_roots: tuple[str, ...] = ()  # the workspaces of the sessions that this one was forked from

    context: Context = Context()
    prompts: tuple[str, ...] = ()  # all that the user has asked, word for word
    abandoned: frozenset[int] = frozenset()  # the indexes in `prompts` of tasks that were interrupted and left
    steering: tuple[str, ...] = ()  # typed during a turn, and not yet shown to the model
    user_actions: tuple[str, ...] = ()  # the user's commands and rewinds that the model has not been told of
    plan: str = ""  # the last that the model wrote
    grants: tuple[str, ...] = ()  # what the user has answered `always` to
    call_ids: frozenset[str] = frozenset()
    token_count: TokenCount = TokenCount()
    last_working_url: str = ""  # the last endpoint that behaved like a model server

    requests: int = 0
    tool_calls: int = 0
    inherited_calls: int = 0  # those of them that came before a fork
    totals: Totals = Totals()
    processes: Mapping[int, ProcessStarted] = {}
    typed: Mapping[int, Typed] = {}
    lost_processes: tuple[ProcessStarted, ...] = ()  # ended without the model being told
    file_stamps: Mapping[str, str] = {}  # of the files that the model has read or written
    output_seen: Mapping[int, int] = {}  # by service: the bytes of its output that calls have returned
    fork_contents: ForkContents | None = None
    moved: bool = False  # forked, and the model has not been told
    moved_from: str = ""  # where the user moved the workspace from, if the model has not been told

    # The settings that a resumed run uses. In a fork of someone else's run, only the model's count as chosen.
    resume_settings: Settings | None = None
    host: Host | None = None  # as the last turn found it
    last_turn: Turn | None = None
    hooks: Hooks | None = None  # None if that turn has none
    imported: tuple[Imported, ...] = ()  # the events of an imported run, which has no others
    recorded: tuple[Record, ...] = ()  # likewise of a recording of another agent, without its captured files

    @property
    def turn(self) -> Turn:
        if self.last_turn is None:
            raise IllegalEvent("no turn has started")
        return self.last_turn

    @property
    def own_tool_calls(self) -> int:
        return self.tool_calls - self.inherited_calls

    @property
    def in_turn(self) -> bool:
        return self.last_turn is not None and self.last_turn.ended is None


class IllegalEvent(Exception):
    """An event that cannot follow the ones before it."""
