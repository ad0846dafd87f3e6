"""Two runs of one task, side by side."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from attrs import evolve, frozen

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.detectors import explain
from agenc_es.diagnosis.detectors.limits import TimeSpent, time_spent
from agenc_es.diagnosis.prompt_difference import first_differing_lines, tools_of, tools_only_in
from agenc_es.projections.json_values import as_number
from agenc_es.projections.run import Call, Change, Run, Step
from agenc_es.util.words import quote

_WAITS = {"duration": 1, "duration_sec": 1, "seconds": 1, "yield_time_ms": 1000}  # argument: units per second
_WIDTH = 400
_PROMPT = re.compile(r"\b[a-z_][\w-]{0,31}@([\w.-]{1,64})(?=:[~/]\S{0,200}[$#]| \S{1,200}\][$#])")
_NAMED_HOST = re.compile(r"^(?:HOSTNAME=|Linux (?=\S+ \d))([\w.-]{1,64})", re.MULTILINE)
_CONTAINER_ID = re.compile(r"\b(?:[0-9a-f]{12}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b")
_ASKS_HOST = re.compile(r"\b(hostname|uname)\b", re.IGNORECASE)


@frozen(kw_only=True)
class RunStats:
    """One run in numbers. `cause` is the kind of its primary finding. What is not on record is None."""

    name: str
    agent: str
    model: str
    reward: float | None
    ending: str | None
    cause: str | None
    replies: int
    tool_calls: int
    seconds: float | None
    model_seconds: float | None
    tool_seconds: float | None
    retry_seconds: float | None
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None
    cost_estimated: bool


@frozen
class StepText:
    """A reply of the model, by its step's number: the calls it made, or its answer. `request` asked for it."""

    step: int
    text: str
    request: int | None = None

    @classmethod
    def of(cls, step: Step, text: str) -> "StepText":
        return cls(step.number, text, step.attempts[-1].request if step.attempts else None)


@frozen
class Divergence:
    """Replies that each run made where the other did something else, or nothing."""

    a: tuple[StepText, ...]
    b: tuple[StepText, ...]


@frozen
class FileDifference:
    """What each run did to a file in the end, None if it left it alone. `same` is None if a content is not known.

    Where a run keeps no record of files, its side is None for every file, and so is `same`.
    """

    path: str
    a: str | None
    b: str | None
    same: bool | None


@frozen(kw_only=True)
class Comparison:
    """The runs make the same `shared` replies, then diverge at the first of `stretches`.

    `results` is the first of those replies whose calls gave different results, which may be why they diverge.
    `prompts` is the first line in which their system prompts differ.
    """

    a: RunStats
    b: RunStats
    same_task: bool
    prompts: tuple[str, str] | None
    tools_only_in_a: tuple[str, ...]
    tools_only_in_b: tuple[str, ...]
    shared: int
    results: tuple[StepText, StepText] | None
    stretches: tuple[Divergence, ...]
    files: tuple[FileDifference, ...]


def compare(a: Run, b: Run) -> Comparison:
    ours, theirs = queries.whole_replies(a.steps), queries.whole_replies(b.steps)
    left, right = [_action(step) for step in ours], [_action(step) for step in theirs]
    shared = _common_start(left, right)
    matcher = SequenceMatcher(None, left[shared:], right[shared:])
    differing = (spans for tag, *spans in matcher.get_opcodes() if tag != "equal")
    rest_a, rest_b = ours[shared:], theirs[shared:]
    tools_a, tools_b = tools_of(a), tools_of(b)
    return Comparison(
        a=_figures(a),
        b=_figures(b),
        same_task=a.trial.task == b.trial.task if a.trial and b.trial else _task(a) == _task(b),
        prompts=at_difference(*lines) if (lines := first_differing_lines(a, b)) else None,
        tools_only_in_a=tools_only_in(tools_a, tools_b),
        tools_only_in_b=tools_only_in(tools_b, tools_a),
        shared=shared,
        results=next(_differing_results(ours[:shared], theirs[:shared]), None),
        stretches=tuple(_divergence(rest_a[i:j], rest_b[k:m]) for i, j, k, m in differing),
        files=tuple(_files(a, b)),
    )


def _common_start(ours: Sequence[str], theirs: Sequence[str]) -> int:
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((place for place, (one, other) in pairs if one != other), min(len(ours), len(theirs)))


def _action(step: Step) -> str:
    """The words around a call never match from one run to the next, so only the calls count."""
    actions = zip(step.calls, queries.action(step), strict=True)
    return "; ".join(_wait(call) if queries.is_wait(call) else text for call, text in actions) or f"answer: {step.text}"


def _wait(call: Call) -> str:
    given = call.parsed_arguments
    spans = (number / unit for key, unit in _WAITS.items() if (number := as_number(given.get(key))) is not None)
    return next((f"waits {seconds:g} s" for seconds in spans), "waits")


def _divergence(ours: Sequence[Step], theirs: Sequence[Step]) -> Divergence:
    left, right = [_action(step) for step in ours], [_action(step) for step in theirs]
    for place in range(min(len(left), len(right))):
        left[place], right[place] = at_difference(left[place], right[place])
    a, b = (
        tuple(StepText.of(step, quote(text, _WIDTH)) for step, text in zip(steps, texts, strict=True))
        for steps, texts in ((ours, left), (theirs, right))
    )
    return Divergence(a, b)


def at_difference(one: str, other: str, width: int = _WIDTH) -> tuple[str, str]:
    """Two texts on one line each. Part of a long common start is left out, so that `width` shows where they differ."""
    if one != other and one.split() == other.split():
        one, other = (text.translate({32: "·", 9: "→", 10: "↵", 13: "␍"}) for text in (one, other))
    one, other = " ".join(one.split()), " ".join(other.split())
    common, kept = _common_start(one, other), width // 4
    if one != other and common > 3 * kept and max(len(one), len(other)) > width:
        one, other = (f"{text[:kept]} … {text[common - kept :]}" for text in (one, other))
    return quote(one, width), quote(other, width)


def _task(run: Run) -> str:
    return next((step.text for step in run.steps if step.source == "user"), "")


def _differing_results(ours: Sequence[Step], theirs: Sequence[Step]) -> Iterator[tuple[StepText, StepText]]:
    """The first line that differs, for each pair of steps that has one."""
    for one, other in zip(ours, theirs, strict=True):
        left, right = ([*_result(step).splitlines(), "(no more output)"] for step in (one, other))
        if found := next((pair for pair in zip(left, right, strict=False) if pair[0] != pair[1]), None):
            a, b = at_difference(*found)
            yield StepText.of(one, a), StepText.of(other, b)


def _result(step: Step) -> str:
    """A step's results without the host's name, which is new in every container."""
    text = queries.outcome(step)
    for pattern in (_PROMPT, _NAMED_HOST):
        text = pattern.sub(lambda found: found[0].removesuffix(found[1]) + "HOST", text)
    return _CONTAINER_ID.sub("HOST", text) if any(_ASKS_HOST.search(call.command) for call in step.calls) else text


def _timed_by_steps(run: Run) -> Run:
    """A run and its ATIF export have the same steps, but only the run knows when its session opened and closed."""
    timed = [(step.time, step.calls) for step in queries.own_steps(run) if step.time is not None]
    ends = [time + sum(call.seconds or 0 for call in calls) for time, calls in timed]
    return evolve(run, started=timed[0][0], updated=max(ends)) if timed else run


def _figures(run: Run) -> RunStats:
    steps, spent = [step for step in queries.own_steps(run) if step.source == "agent"], time_spent(_timed_by_steps(run))
    spent = TimeSpent(*(seconds and round(seconds, 3) for seconds in spent))
    return RunStats(
        name=run.name,
        agent=run.agent,
        model=run.model,
        reward=run.trial.reward if run.trial else None,
        ending=queries.reason(run) or queries.exception(run) or None,
        cause=next((finding.kind for finding in explain(run)), None),
        replies=run.reply_count,
        tool_calls=sum(len(step.calls) for step in steps),
        seconds=spent.total,
        model_seconds=spent.model,
        tool_seconds=spent.tools,
        retry_seconds=spent.retries,
        input_tokens=run.usage.input,
        cached_tokens=run.usage.cached,
        output_tokens=run.usage.output,
        cost_usd=run.cost,
        cost_estimated=run.cost_estimated,
    )


def _files(a: Run, b: Run) -> Iterator[FileDifference]:
    ours, theirs = _net_changes(a), _net_changes(b)
    on_record = all(map(_records_files, (a, b)))
    for path in sorted(ours.keys() | theirs.keys()):
        (left, one), (right, other) = ours.get(path, (None, "")), theirs.get(path, (None, ""))
        known = on_record and not (left and right and None in (one, other))
        yield FileDifference(path, left, right, one == other if known else None)


def _records_files(run: Run) -> bool:
    return bool(run.settings and run.settings.capture) or any(step.files for step in run.steps)


def _net_changes(run: Run) -> dict[str, tuple[Change, str | None]]:
    """For each file that ends otherwise than it began: what became of it, and a digest of its last content."""
    changes = [change for step in run.steps for change in step.files]
    first = {change.path: change for change in reversed(changes)}
    net: dict[str, tuple[Change, str | None]] = {}
    for path, last in {change.path: change for change in changes}.items():
        new = first[path].change == "added"
        if last.change == "deleted":
            net |= {} if new else {path: ("deleted", "nothing")}
        elif last.after is None or last.after != first[path].before:
            net[path] = ("added" if new else "changed", last.after.digest if last.after else None)
    return net
