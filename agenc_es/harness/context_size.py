"""How large the next request is, and how large it may be. Every estimate errs towards compacting early."""

from attrs import frozen

from agenc_es.harness import output_limit, prompts
from agenc_es.projections.state import State

BYTES_PER_TOKEN = 2.0  # or fewer if measured. Prose runs at 4, but a real coding session was counted at 2.29
TRIGGER = 0.8  # the share of the room that may fill before a compaction
IMPLAUSIBLE_BYTES_PER_TOKEN = 10
SMALLEST_WINDOW = 1_000  # tokens; the prompt and the tools alone nearly fill it
_MIN_ROOM = 1_000  # tokens


@frozen(kw_only=True)
class Size:
    """In tokens. `fixed` is what no compaction can remove: the system prompt, the tools and the task."""

    estimate: int
    window: int
    fixed: int
    bytes_per_token: float

    @property
    def room(self) -> int:
        return max(_MIN_ROOM, self.window - self.fixed)

    @property
    def room_bytes(self) -> int:
        return int(self.room * self.bytes_per_token)

    @property
    def trigger(self) -> int:
        return self.fixed + int(TRIGGER * self.room)


def window(state: State) -> int | None:
    """The prompt tokens that the model takes, or None if that is unknown."""
    settings = state.turn.settings
    stated = settings.context_window or state.turn.model.window
    output = settings.max_output_tokens or (None if settings.context_window else output_limit.automatic(state))
    if stated and output:  # several providers count the output that is asked for
        stated = max(stated // 2, stated - output)
    return min((each for each in (stated, state.token_count.window) if each), default=None)


def count_is_meaningless(state: State) -> bool:
    """Whether the server's count is too low for the prompt, and too low even for a truncated prompt."""
    token_count = state.token_count
    sent = min(token_count.weight, token_count.size)  # reasoning has weight, but may not be sent back
    too_few = token_count.stuck or sent > max(8_000, IMPLAUSIBLE_BYTES_PER_TOKEN * token_count.tokens)
    return too_few and 0 < token_count.tokens < SMALLEST_WINDOW


def measure(state: State) -> Size:
    token_count, weight = state.token_count, state.context.weight
    system, tools = prompts.system_and_tools(state)
    head = len(system.encode(errors="replace")) + sum(80 + len(tool.description) + len(tool.schema) for tool in tools)
    if "compaction-split" in state.turn.settings.ablate:
        rate, estimate = 4.0, (head + weight) / 4
    else:
        rate = (
            max(0.5, min(BYTES_PER_TOKEN, token_count.size / token_count.tokens))
            if token_count.tokens
            else BYTES_PER_TOKEN
        )
        estimate = (
            token_count.tokens + (weight - token_count.weight) / rate if token_count.current else (head + weight) / rate
        )
        if count_is_meaningless(state):
            estimate = max(estimate, (head + weight) / rate)
    fixed = int((head + task_bytes(state)) / rate)
    return Size(estimate=int(estimate), window=window(state) or 0, fixed=fixed, bytes_per_token=rate)


def task_bytes(state: State) -> int:
    return len(state.prompts[-1].encode(errors="replace")) if state.prompts else 0


def window_after_refusal(state: State, stated: int | None) -> int:
    """The window that a refusal for size implies: the provider's figure, unless the request was within that."""
    turn, size = state.turn, measure(state)
    refused = size.estimate
    if turn.request and turn.compaction and turn.compaction.plan.pieces:
        refused = int(turn.request.size / size.bytes_per_token)
    if stated and (stated < refused or "compaction-split" in turn.settings.ablate):
        return stated
    accepted = state.token_count.accepted
    return accepted if refused // 2 <= accepted < refused else max(1, refused // 2)
