"""Fix a bug in a new folder, and print each tool call as it is made.

Usage: python examples/run_task.py [MODEL]    such as ollama:qwen3. With none, the replies are scripted.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

from scripted_model import model_or_script

import agenc_es


def show(event: dict[str, Any]) -> None:
    if event["method"] == "event.tool_request":
        print(event["params"]["toolName"], event["params"]["input"])


script = ["cat add.sh", "echo 'echo $(($1 + $2))' > add.sh"]
with tempfile.TemporaryDirectory() as folder, model_or_script(script, "It subtracted. Now it adds.") as model:
    Path(folder, "add.sh").write_text("echo $(($1 - $2))\n")
    check = 'test "$(sh add.sh 2 3)" = 5'
    result = agenc_es.run("`sh add.sh 2 3` should print 5. Fix it.", cwd=folder, check=check, on_event=show, **model)

print(result.final_message)
print(f"exit code {result.exit_code}, {result.usage.input_tokens} tokens in; see `agenc show {result.session_id}`")
sys.exit(result.exit_code)
