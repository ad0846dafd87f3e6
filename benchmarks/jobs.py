"""`why` and `report` on a large job, beside a script that only parses its files.

The trials are generated, unless folders of real ones are named: `python -m benchmarks.jobs [FOLDER...]`.
"""

import argparse
import inspect
import json
import random
import shutil
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from statistics import median

from benchmarks.measure import Row, command, python, rig
from tests.rig import trials

TRIALS, ATTEMPTS, ROUNDS = 2_320, 5, 3
MOST, MOST_MEMORY = 6, 1.15  # times as much
_PARSE = """
import json, pathlib
for trial in pathlib.Path("job").iterdir():
    for path in (trial / "result.json", trial / "agent/trajectory.json"):
        if path.exists():
            json.loads(path.read_bytes())
"""
_COMMANDS = (
    "cat src/{}.py",
    "grep -rn {} src | head -50",
    "cd /app && python -m pytest -q tests/test_{}.py 2>&1 | tail -40",
)
_FAILED = (
    "____ test_{0} ____\nE   AssertionError: assert 1 == 2\nFAILED tests/test_outputs.py::test_{0}\n1 failed in 0.3s\n"
)
_TEXT = inspect.getsource(argparse) + inspect.getsource(inspect)  # code and prose, as tools print them


def jobs(folders: Sequence[Path] = ()) -> Iterator[Row]:
    real = sorted(path.parent for folder in folders for path in folder.glob("*/result.json"))
    if folders and not real:
        raise SystemExit("Those folders have no trials directly in them. Name the folder of a Harbor job.")
    with rig() as agenc:
        if real:
            _copy(real, agenc.work / "job")
        else:
            _generate(agenc.work / "job", TRIALS)
        rounds = [
            [python(agenc, "-c", _PARSE), command(agenc, "why", "job"), command(agenc, "report", "job")]
            for _ in range(ROUNDS)
        ]
        parse, *others = (median(took.seconds for took in each) for each in zip(*rounds, strict=True))
        for name, seconds in zip(("why", "report"), others, strict=True):
            what = f"{name} on {TRIALS:,} {'real' if real else 'generated'} trials, over json.loads"
            yield Row(what, seconds / parse, MOST, f"{seconds:.2f} s and {parse:.2f} s")
    with rig() as agenc:
        _generate(agenc.work / "short", TRIALS // 10)
        _generate(agenc.work / "long", TRIALS // 10, length=10)
        for name in ("why", "report"):
            short, long = (command(agenc, name, job).peak_mb for job in ("short", "long"))
            what = f"{name}: peak memory, with trajectories ten times as long"
            yield Row(what, long / short, MOST_MEMORY, f"{short:.0f} to {long:.0f} MB")


def _copy(real: Sequence[Path], job: Path) -> None:
    """Each copy has a name of its own, and each task has `ATTEMPTS` of them."""
    for number, source in zip(range(TRIALS // ATTEMPTS), cycle(real)):
        result, task = json.loads((source / "result.json").read_bytes()), f"task{number}"
        for attempt in range(ATTEMPTS):
            shutil.copytree(source, folder := job / f"{task}__{attempt}", copy_function=shutil.copyfile)
            trials.save(folder / "result.json", result | {"task_name": task, "trial_name": folder.name})


def _generate(job: Path, size: int, length: int = 1) -> None:
    """A trajectory has about 17 calls and 45 KB for each unit of `length`, and states no cost. Two in three fail."""
    chance = random.Random(0)

    def text(mean: int) -> str:
        return _TEXT[(start := chance.randrange(len(_TEXT))) : start + int(chance.expovariate(1 / mean))]

    def step(number: int) -> object:
        name, output = f"part{chance.randrange(1000)}", text(1_300)
        if chance.random() < 0.2:
            made = trials.tool("Write", {"file_path": f"/app/src/{name}.py", "content": output}, "Written.")
        else:
            made = trials.bash(chance.choice(_COMMANDS).format(name), output)
        tokens = {"prompt_tokens": 5_000 + 700 * number, "cached_tokens": 700 * number, "completion_tokens": 200}
        return made | {"message": text(200), "reasoning_content": text(300), "metrics": tokens}

    for number in range(size):
        steps = map(step, range(length * chance.randint(2, 32)))
        agent = {"name": "other", "version": "1.0", "model_name": "anthropic/claude-sonnet-4-5"}
        run = trials.trajectory(trials.user(text(2_000)), *steps, trials.reply(metrics={}), agent=agent)
        passed, task = chance.random() < 1 / 3, f"task{number // ATTEMPTS}"
        verifier = text(4_000) + "\n" + ("5 passed in 0.3s\n" if passed else _FAILED.format(task))
        trials.trial(job, f"{task}__{number}", run, reward=float(passed), verifier=verifier)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    rows = list(jobs(parser.parse_args().folders))
    print(*rows, sep="\n")
    raise SystemExit(not all(row.met for row in rows))
