"""Print a CSV table of what went wrong in each run of a Harbor job, a folder of records or a store.

Usage: python examples/job_failures.py TARGET    such as fixtures/transcripts. With none, it reads your store.
"""

import csv
import sys

import agenc_es

table = csv.writer(sys.stdout)
table.writerow(["run", "reward", "cost_usd", "kind", "side", "step", "message"])
for run in agenc_es.load_all(*sys.argv[1:2]):
    if run.findings and not run.passed:
        first = run.findings[0]
        table.writerow([run.name, run.reward, run.cost_usd, first.kind, first.side, first.at, first.message])
    elif run.read_error:
        table.writerow([run.name, run.reward, run.cost_usd, "unreadable", "", "", run.read_error])
