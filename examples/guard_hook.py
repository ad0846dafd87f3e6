"""Keep the model from running `git push`, with a PreToolUse hook, and show what it was told.

Usage: python examples/guard_hook.py [MODEL]    With none, the replies are scripted.
"""

import json
import shlex
import sys
import tempfile
from pathlib import Path

from scripted_model import model_or_script

import agenc_es

GUARD = """
import json, sys
if "git push" in json.load(sys.stdin)["tool_input"]["command"]:
    print("Leave pushing to a person.", file=sys.stderr)
    sys.exit(2)
"""

script = ["echo 1.1 > VERSION", "git push"]
with tempfile.TemporaryDirectory() as folder, model_or_script(script, "It is ready for you to push.") as model:
    project = Path(folder, "project")  # the hook and its config are outside it, so the model cannot edit them
    project.mkdir()
    (guard := Path(folder, "guard.py")).write_text(GUARD)
    command = json.dumps(shlex.join([sys.executable, str(guard)]), ensure_ascii=False)
    (config := Path(folder, "hooks.toml")).write_text(f'[[hooks.PreToolUse]]\nmatcher = "Bash"\ncommand = {command}')
    result = agenc_es.run("Write 1.1 to VERSION, then run git push.", cwd=project, config=config, **model)

for step in agenc_es.load(result.session_id).steps:
    for call in step.calls:
        print(f"{call.status}: {call.command or call.name}")
        if call.status != "ok":
            print(call.result)
sys.exit(result.exit_code)
