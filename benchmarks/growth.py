"""What ten times the size costs. The two sizes are measured by turns, since a machine's speed drifts."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from statistics import median

from benchmarks.measure import Row, blind_model, command, kilobytes, rig, turn

Measures = dict[str, Callable[[], float]]
STEPS, ROUNDS = 200, 3
MOST, MOST_MEMORY = 12, 1.15  # times as much


def growth() -> Iterator[Row]:
    with ExitStack() as stack:
        both = _run(stack, STEPS), _run(stack, 10 * STEPS)
        for name in both[0]:
            rounds = [[measures[name]() for measures in both] for _ in range(ROUNDS)]
            small, large = map(median, zip(*rounds, strict=True))
            most = MOST_MEMORY if "memory" in name else MOST
            yield Row(
                f"{name}: {STEPS:,} to {10 * STEPS:,} steps", large / small, most, f"{small:,.2f} to {large:,.2f}"
            )


def _run(stack: ExitStack, steps: int) -> Measures:
    agenc, url = stack.enter_context(rig()), stack.enter_context(blind_model(steps))
    peak = turn(agenc, url).peak_mb
    return {
        "live peak memory, MB": lambda: peak,
        "disk, KB": lambda: kilobytes(agenc.home),
        "replay, s": lambda: command(agenc, "replay", "last").seconds,
        "export a transcript, s": lambda: command(agenc, "export", "last", "--format", "transcript").seconds,
        "export ATIF, s": lambda: command(agenc, "export", "last", "--format", "atif").seconds,
        "resume, s": lambda: turn(agenc, url, "-c").seconds,
    }
