"""One conversation of a recording as steps."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

from attrs import evolve

from agenc_es.events.parts import Reasoning, ToolCall, Usage, parse_arguments
from agenc_es.events.types import ModelFailed, Purpose, ToolStatus
from agenc_es.importers import shell_calls
from agenc_es.importers.agent_logs.conversation import FROM_HARNESS, NOT_A_CALL
from agenc_es.importers.recordings.links import ModelCall
from agenc_es.importers.recordings.requests import Item
from agenc_es.projections.run import Attempt, Call, Step


def steps_of(thread: Sequence[ModelCall]) -> list[Step]:
    steps: list[Step] = []
    failed: list[Attempt] = []
    system = ""

    def add(call: ModelCall, **fields: Any) -> None:
        fields = {"time": call.time, "seq": call.seq} | fields
        steps.append(Step(number=len(steps) + 1, **fields))

    def close_failures(call: ModelCall) -> None:
        if failed:
            last = failed[-1]
            text = f"{last.error}: {last.message}" if last.error else "The run stops while it waits for the model."
            add(call, source="system", kind="failure", text=text, attempts=tuple(failed), seq=call.response_seq)
            failed.clear()

    for call, later in pairwise([*thread, None]):
        assert call
        if not call.parent and call.system != system:
            add(call, source="system", kind="prompt", text=(system := call.system))
        if call.summaries:
            attempts = (*failed, *(_attempt(each, "summary") for each in call.summaries))
            text = "\n\n".join(filter(None, (each.text for each in call.summaries)))
            add(call, source="system", kind="compaction", text=text, attempts=attempts)
            failed.clear()
        for fields in _messages(call):
            if fields["source"] == "agent" and call.parent:  # the agent kept a reply that had failed
                close_failures(call.parent)
            add(call, **fields)
        attempt = _attempt(call, "turn")
        ended = call.time + (attempt.seconds or 0)
        if reply := call.reply:
            add(
                call,
                source="agent",
                text=call.text,
                reasoning="\n".join(part.text for part in reply.parts if isinstance(part, Reasoning) and part.text),
                model=call.model,
                calls=tuple(_call(each, call.results.get(each.id)) for each in call.calls),
                usage=reply.usage if reply.usage != Usage() else None,
                cost=reply.cost,
                attempts=(*failed, attempt),
                time=ended,
                seq=call.response_seq,
            )
            failed.clear()
        else:
            failed.append(evolve(attempt, waited=round(max(0.0, later.time - ended), 3)) if later else attempt)
        if not later:
            close_failures(call)
    return steps


def _messages(call: ModelCall) -> Iterator[dict[str, Any]]:
    """The fields of a step for each message that is new in this request. A first request may bring a whole history."""
    results = {item.id: item for item in call.new if item.kind == "result"}
    copied = 0 if call.parent else max((index for index, x in enumerate(call.new, 1) if x.is_reply), default=0)
    was_answered = bool(call.summaries or (call.parent and call.parent.reply))
    for kind, group in groupby(enumerate(call.new), lambda each: _kind(each[1])):
        indexes, items = zip(*group, strict=True)
        text = "\n".join(item.text for item in items if item.kind != "call")
        fields = {"text": text, "inherited": indexes[0] < copied}
        if kind == "agent" and not was_answered:
            calls = (_call(ToolCall(x.id, x.name, x.text), results.get(x.id)) for x in items if x.kind == "call")
            yield fields | {"source": "agent", "model": call.model, "calls": tuple(calls)}
        elif kind == "user" and not call.summaries:
            yield fields | {"source": "user"}
        elif kind in ("user", "reminder"):
            yield fields | {"source": "system", "kind": "reminder"}


def _kind(item: Item) -> str:
    if item.kind == "system" or (item.kind == "user" and item.text.startswith(FROM_HARNESS)):
        return "reminder"
    return "agent" if item.is_reply else item.kind


def _attempt(call: ModelCall, purpose: Purpose) -> Attempt:
    request, outcome = call.request, call.outcome
    attempt = Attempt(
        request=request.number, seq=call.seq, purpose=purpose, time=call.time, size=request.size, shared=call.shared
    )
    if not call.response or not outcome:
        return attempt
    exchange = call.response.exchange
    attempt = evolve(attempt, seconds=call.response.seconds, status=exchange.status, ended=exchange.ended)
    attempt = evolve(attempt, usage=outcome.usage, cost=outcome.cost)
    if isinstance(outcome, ModelFailed):
        return evolve(attempt, error=outcome.kind, message=outcome.message)
    return evolve(attempt, text=call.text if purpose == "summary" else "")


def _call(call: ToolCall, result: Item | None) -> Call:
    command = shell_calls.command_of(call.name, parse_arguments(call.arguments))
    made = Call(id=call.id, name=call.name, arguments=call.arguments, command=command)
    if not result:
        return made
    code = shell_calls.exit_code_of(result.text) if command else None
    status: ToolStatus | None = "error" if result.failed or code else "ok" if code == 0 else None
    status = "invalid" if code is None and NOT_A_CALL.match(result.text) else status
    return evolve(made, result=result.text, status=status, exit_code=code)
