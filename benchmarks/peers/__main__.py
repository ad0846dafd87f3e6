"""Run each agent against the same scripted model, by turns, and print the medians beside agenc's targets."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.measure import Row
from benchmarks.peers.agents import agents
from benchmarks.peers.run import Figures, run

_COLUMNS = {
    "Gap": "{:.1f} ms",
    "Wall time": "{:.1f} s",
    "Peak memory": "{:.0f} MB",
    "Launch": "{:.2f} s",
    "Request bytes repeated": "{:.1%}",
    "Record": "{:,.0f} KB",
}
_TARGETS = {
    "gap_ms": ("step gap", 0.6),
    "wall_s": ("wall time", 0.7),
    "peak_mb": ("peak memory", 0.6),
    "record_kb": ("record", 3),
}
_OFFLINE = "AGENC_BENCHMARK_OFFLINE"


def go_offline() -> None:
    """Start again in a network namespace, so that no agent can reach anything but the scripted model."""
    if _OFFLINE not in os.environ:
        unshare = ["unshare", "--net", *["--map-root-user"] * bool(os.geteuid())]
        os.execvpe("unshare", [*unshare, *sys.orig_argv], os.environ | {_OFFLINE: "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("folder", type=Path, help="where benchmarks/peers/install put the other agents")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=5, metavar="N", help="default: 5")
    given = parser.parse_args()
    everyone = agents(given.folder.absolute())
    if missing := [str(agent.program) for agent in everyone.values() if not agent.program.exists()]:
        parser.error(f"{missing[0]} is missing. Run benchmarks/peers/install {given.folder}")
    go_offline()

    for agent in everyone.values():
        run(agent, 1)  # to warm the caches
    rounds = [{name: run(agent, 200) for name, agent in everyone.items()} for _ in range(given.rounds)]
    rows = {name: Figures(*map(median, zip(*(each[name] for each in rounds), strict=True))) for name in everyone}

    print("| Agent |", " | ".join(_COLUMNS), "|\n" + "|---" * (len(_COLUMNS) + 1) + "|")
    for name, figures in rows.items():
        print("|", " | ".join([name, *map(str.format, _COLUMNS.values(), figures)]), "|")
    ours, *peers, _ = rows.values()
    ratios = []
    for field, (what, target) in _TARGETS.items():
        figure, best = getattr(ours, field), min(getattr(peer, field) for peer in peers)
        ratios.append(Row(f"{what}, over the best peer's", figure / best, target, f"{figure:,.1f}; {best:,.1f}"))
    print(*ratios, sep="\n")
    return int(not all(row.met for row in ratios))


if __name__ == "__main__":
    sys.exit(main())
