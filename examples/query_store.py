"""Count each tool's calls and failures in your store, with SQL. This needs only Python's own sqlite3.

Usage: python examples/query_store.py    after a run, or after `agenc import JOB`
"""

import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

QUERY = """
    SELECT agent, tool, count(*) AS calls, count(*) FILTER (WHERE tool_calls.exit_code != 0) AS failed_commands
    FROM tool_calls JOIN turns USING (session, turn)
    GROUP BY agent, tool ORDER BY calls DESC
"""

store = Path(os.environ.get("AGENC_HOME") or "~/.agenc", "events.db").expanduser().resolve()
if not store.exists():
    sys.exit(f"There is no store at {store}. Run examples/run_task.py first.")
with closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True)) as db:
    rows = db.execute(QUERY)
    for row in [[column[0] for column in rows.description], *rows]:
        print("".join(f"{value!s:20}" for value in row).rstrip())
