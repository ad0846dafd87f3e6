"""How to point each agent at a scripted model, with its update checks and telemetry off."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

TASK = "Run the commands you are given, one at a time."

# The least that any agent must do: send the history, run the command, add its output.
_BARE_LOOP = """
import http.client, json, subprocess, sys
server, history = http.client.HTTPConnection(sys.argv[1].removeprefix("http://")), []
body = {"model": "mock", "tools": [{"type": "function", "function": {"name": "bash"}}], "messages": history}
history.append({"role": "user", "content": sys.stdin.read()})
while history[-1]["role"] != "assistant":
    server.request("POST", "/v1/chat/completions", json.dumps(body).encode())
    history.append(reply := json.load(server.getresponse())["choices"][0]["message"])
    for call in reply.get("tool_calls") or ():
        argv = ["bash", "-c", json.loads(call["function"]["arguments"])["command"]]
        output = subprocess.run(argv, capture_output=True, text=True).stdout
        history.append({"role": "tool", "tool_call_id": call["id"], "content": output})
"""
_CODEX = """
model = "mock"
model_provider = "mock"
model_providers.mock = { name = "mock", base_url = "$URL/v1", wire_api = "responses" }
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = { apps = false, plugins = false, remote_plugin = false, daemon_updates = false }
"""
_PI = {"baseUrl": "$URL/v1", "api": "openai-completions", "apiKey": "mock", "models": [{"id": "mock"}]}
_CLAUDE_OFF = "AUTOUPDATER", "ERROR_REPORTING", "TELEMETRY"
_CLAUDE_CODE_OFF = "NONESSENTIAL_TRAFFIC", "OFFICIAL_MARKETPLACE_AUTOINSTALL"


class Agent(NamedTuple):
    """$URL and $HOME are filled in throughout. The task also comes on standard input."""

    program: Path
    arguments: list[str]
    record: str = ""  # where under its home it keeps the session
    variables: Mapping[str, str] = {}
    files: Mapping[str, str] = {}  # written under its home first
    last_command: str = ""  # if it ends by running one, and not by answering


def agents(installed: Path) -> dict[str, Agent]:
    npm = installed / "node_modules/.bin"
    ours = "-p --dangerously-bypass-approvals-and-sandbox --output-format json --model mock --base-url $URL/v1"
    return {
        "agenc": Agent(Path(sys.executable).with_name("agenc"), ours.split(), variables={"AGENC_HOME": "$HOME"}),
        "pi": Agent(
            npm / "pi",
            "--print --provider mock --model mock".split(),
            ".pi/agent/sessions",
            {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"},
            {".pi/agent/models.json": json.dumps({"providers": {"mock": _PI}})},
        ),
        "Claude Code": Agent(
            npm / "claude",
            "--print --output-format json --permission-mode dontAsk --allowedTools Bash".split(),
            ".claude/projects",
            {"ANTHROPIC_BASE_URL": "$URL", "ANTHROPIC_API_KEY": "mock"}
            | {f"DISABLE_{name}": "1" for name in _CLAUDE_OFF}
            | {f"CLAUDE_CODE_DISABLE_{name}": "1" for name in _CLAUDE_CODE_OFF},
        ),
        "Codex": Agent(
            npm / "codex",
            "exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox -".split(),
            ".codex/sessions",
            files={".codex/config.toml": _CODEX},
        ),
        "mini-swe-agent": Agent(
            installed / "python/bin/mini",
            [*"--yolo --exit-immediately --model openai/mock --output $HOME/run.json --task".split(), TASK],
            "run.json",
            {"OPENAI_API_BASE": "$URL/v1", "OPENAI_API_KEY": "mock"}
            | {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"}
            | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"},
            last_command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
        ),
        "A bare loop": Agent(Path(sys.executable), ["-c", _BARE_LOOP, "$URL"]),
    }
