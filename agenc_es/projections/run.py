"""A run as a person reads it, ours or another agent's. `why`, `diff`, `view` and `report` know nothing else.

What an imported run does not say is None or empty. Times are seconds since the epoch.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, Self

from attrs import frozen

from agenc_es.events.blob import Blob
from agenc_es.events.facts import FileEntry
from agenc_es.events.parts import Usage, parse_arguments
from agenc_es.events.settings import Settings
from agenc_es.events.types import Effect, ErrorKind, Purpose, TestResult, ToolStatus, TurnEnded

StepKind = Literal["prompt", "message", "reminder", "compaction", "failure", "notice"]
Change = Literal["added", "changed", "deleted"]


@frozen(kw_only=True)
class Call:
    """A tool call and its result, which is None if it has none yet. `command` is the shell text, if it ran any."""

    id: str
    name: str
    arguments: str  # JSON text, perhaps broken
    command: str = ""
    result: str | None = None
    status: ToolStatus | None = None
    exit_code: int | None = None
    seconds: float | None = None
    effect: Effect | None = None
    test: TestResult | None = None
    stopped: tuple[str, ...] = ()  # the command lines of what was stopped when it returned
    seq: int | None = None

    @cached_property
    def parsed_arguments(self) -> Mapping[str, Any]:
        return parse_arguments(self.arguments)


@frozen(kw_only=True)
class FileChange:
    """A side is None where the file did not exist, or was not captured. An export may have left a blob out."""

    path: str
    change: Change
    before: Blob | None = None
    after: Blob | None = None

    @classmethod
    def between(cls, path: str, before: FileEntry | None, after: FileEntry | None) -> Self:
        change: Change = "deleted" if after is None else "changed" if before else "added"
        return cls(
            path=path, change=change, before=before.content if before else None, after=after.content if after else None
        )


@frozen(kw_only=True)
class Attempt:
    """One model request. `error` is None if it was answered; `waited` is the delay before the next try."""

    request: int
    seq: int
    purpose: Purpose
    time: float
    size: int
    shared: int  # bytes in common with the request before
    seconds: float | None = None  # None while it is unanswered
    usage: Usage = Usage()
    cost: float | None = None
    text: str = ""  # of a summary
    error: ErrorKind | None = None
    message: str = ""
    status: int = 0  # of the HTTP response
    ended: str = ""  # how its stream ended
    waited: float = 0.0


@frozen(kw_only=True)
class Step:
    """`number` is its ATIF step_id, from 1. `attempts` are the requests that led to it, failed ones first.

    A step of kind `failure` holds attempts that led to no reply. `inherited` marks what a fork, or a continuation,
    copied from an earlier run: it is context, and not this run's work or cost.
    """

    number: int
    source: Literal["system", "user", "agent"]
    kind: StepKind = "message"
    text: str = ""
    reasoning: str = ""
    model: str = ""
    time: float | None = None
    seq: int | None = None
    calls: tuple[Call, ...] = ()
    observation: str = ""  # results that belong to no one call
    usage: Usage | None = None  # of the reply itself
    cost: float | None = None
    attempts: tuple[Attempt, ...] = ()
    files: tuple[FileChange, ...] = ()
    inherited: bool = False
    continues: bool = False  # the reply in the step before: some agents write one reply, or its results, as several


@frozen(kw_only=True)
class Process:
    """`ended` is None for one that was still running at the end of the log."""

    step: int
    pid: int
    command: str
    detached: bool
    started: float
    ended: float | None = None
    exit_code: int | None = None
    stopped_by: str | None = None
    log: str = ""  # the path of the file that took its output


@frozen(kw_only=True)
class TrialError:
    type: str
    message: str = ""
    traceback: str = ""
    time: float | None = None


@frozen(kw_only=True)
class Trial:
    """What Harbor recorded around a run. `finished` is False where there is no result.json."""

    name: str
    task: str
    checksum: str = ""
    finished: bool = True
    reward: float | None = None
    reward_names: tuple[str, ...] = ()  # of all that the verifier gave
    rewards: Mapping[str, float] = {}  # those that are numbers
    reward_valid: bool = True
    error: TrialError | None = None
    # By Harbor's names: environment_setup, agent_setup, agent_execution, verifier. Only those that were reached.
    phases: Mapping[str, tuple[float | None, float | None]] = {}
    verifier_output: str = ""
    agent_output: str = ""  # the end of what the agent's program printed
    return_codes: tuple[int, ...] = ()  # of the commands with which Harbor ran the agent
    config: str = "{}"  # JSON text
    unread: str = ""  # which of the agent's own records could not be read, and why

    @property
    def counted_reward(self) -> float | None:
        """Harbor counts no reward that it voided, or whose trial did not finish."""
        return self.reward if self.finished and self.reward_valid else None


@frozen(kw_only=True)
class Run:
    """`usage` and `cost` are totals, with summaries and subagents. `settings` are known only of ours."""

    id: str
    name: str  # for people: a trial's, a file's, or the id
    target: str = ""  # for commands: its path or its session's id. Empty for a subagent
    agent: str
    version: str = ""
    model: str = ""
    steps: tuple[Step, ...] = ()
    processes: tuple[Process, ...] = ()
    subagents: tuple["Run", ...] = ()
    tools: str = "[]"  # JSON text, in OpenAI's function format
    usage: Usage = Usage()
    cost: float | None = None
    cost_estimated: bool = False
    started: float | None = None
    updated: float | None = None
    settings: Settings | None = None  # of the last turn
    window: int | None = None  # likewise: the user's figure, or else the one that was looked up
    ending: TurnEnded | None = None  # None if the log stops in mid-turn
    mid_turn: bool = False  # another agent's log stops where a result or a reply was due
    trial: Trial | None = None
    warnings: tuple[str, ...] = ()  # about how it was read

    @property
    def reply_count(self) -> int:
        """How often the model replied, without subagents and what was inherited."""
        return sum(step.source == "agent" and not step.inherited and not step.continues for step in self.steps)

    def with_subagents(self) -> Iterator["Run"]:
        """This run, then its subagents at any depth."""
        yield self
        for subagent in self.subagents:
            yield from subagent.with_subagents()


@frozen
class Unreadable:
    """In place of a run of a job that could not be read."""

    name: str
    reason: str
