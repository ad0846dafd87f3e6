"""Print each figure beside its target. The replies are scripted, and the jobs and workspaces are generated."""

import argparse

from benchmarks.capture import capture
from benchmarks.growth import growth
from benchmarks.jobs import jobs
from benchmarks.large_store import large_store
from benchmarks.overhead import launch, replay, start
from benchmarks.recording import recording

if __name__ == "__main__":
    parts = {part.__name__: part for part in (launch, start, replay, jobs, capture, large_store, growth, recording)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only, missed = parser.parse_args().only, 0
    for part in [parts[only]] if only else parts.values():
        for row in part():
            print(row, flush=True)
            missed += not row.met
    raise SystemExit(bool(missed))
