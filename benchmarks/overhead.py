"""What agenc adds to a run: its launch, and the replay's share of the live time."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.measure import Row, command, libraries_of, python, rig, step, turn
from tests.rig.agenc import BYPASS, DONE, sh


def replay() -> Iterator[Row]:
    """Each run is followed by its replays, so that a drift in the machine's speed affects both."""
    times: dict[str, list[tuple[float, float]]] = {"a transcript": [], "a session": []}
    for _ in range(5):
        with rig() as agenc:
            model = agenc.serve([*(sh(step(n)) for n in range(200)), DONE], bytes_per_token=20)
            live = turn(agenc, model.url).seconds
            for pairs, target in zip(times.values(), (agenc.export(), "last"), strict=True):
                pairs.append((command(agenc, "replay", target).seconds, live))
    for name, pairs in times.items():
        took, live = map(median, zip(*pairs, strict=True))
        yield Row(f"replay of {name}, 200 steps, over its live time", took / live, 0.1, f"{took:.2f} s; {live:.2f} s")


def launch() -> Iterator[Row]:
    """A hosted model's window is looked up in a catalogue, which takes time to load. A local model's is not."""
    rounds = []
    for _ in range(9):
        with rig() as agenc:
            sdk = python(agenc, "-c", "import openai, os; os._exit(0)").seconds
        rounds.append((_launch_seconds("openai-compatible", "scripted"), _launch_seconds("openai", "gpt-5"), sdk))
    local, hosted, sdk = map(min, zip(*rounds, strict=True))
    figures = f"{local:.2f} s; importing the SDK {sdk:.2f} s; a hosted model adds {hosted - local:.2f} s"
    yield Row("launch to the first request, beyond importing the SDK", local - sdk, 0.25, figures, "s")


def _launch_seconds(provider: str, name: str) -> float:
    with rig() as agenc:
        model, began = agenc.serve([DONE]), time.monotonic()
        agenc("-p", BYPASS, *agenc.flags(model, provider), "--model", name, "Go.")
        return float(model.requests[0].received - began)


def start() -> Iterator[Row]:
    with rig() as agenc:
        importing = f"import os, {', '.join(libraries_of(agenc, '--help'))}; os._exit(0)"
        pairs = [(command(agenc, "--help").seconds, python(agenc, "-c", importing).seconds) for _ in range(21)]
    ours, theirs = (1e3 * min(column) for column in zip(*pairs, strict=True))
    yield Row("agenc --help, beyond its libraries", ours - theirs, 50, f"{ours:.0f} ms; {theirs:.0f} ms", "ms")
