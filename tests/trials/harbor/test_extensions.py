"""Real Harbor trials with a prompt of the user's, a choice of tools, skills and MCP servers."""

import json
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.rig.agenc import DONE, call, free_port, sh, wait_until
from tests.rig.files import write
from tests.rig.model import MockModel
from tests.trials.harbor.jobs import by_task, write_task

pytestmark = pytest.mark.timeout(900)  # it may have to build the bundle

SERVER = Path(__file__).parents[2] / "rig" / "mcp_server.py"
PING = "from mcp.server.mcpserver import MCPServer; s = MCPServer('s'); s.tool('ping')(lambda: 'pong'); s.run()"
TOKEN = "made-up-token-0123456789"


@pytest.fixture
def shop(tmp_path):
    """The address of an MCP server on loopback."""

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    argv = [sys.executable, SERVER, tmp_path / "pids", "streamable-http", str(port := free_port())]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(listens)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


def test_a_job_with_a_prompt_tools_skills_and_a_server_is_compared_with_a_plain_one(harbor, agenc, tmp_path, shop):
    write(tmp_path, {"own.md": "Be terse.", "stamp/SKILL.md": "---\nname: stamp\ndescription: Stamps.\n---\nRun go.sh"})
    write(tmp_path, {"stamp/go.sh": "touch /app/stamped"})
    write_task(harbor.tasks / "task", check="[ -e /app/stamped ]")
    with (harbor.tasks / "task/task.toml").open("a") as definition:
        definition.write(
            '[environment]\nskills_dir = "/skills"\n[[environment.mcp_servers]]\nname = "the.shop"\n'
            f'transport = "streamable-http"\nurl = "{shop}"\nheaders = {{ Authorization = "Bearer ${{SHOP_TOKEN}}" }}\n'
            '[[environment.mcp_servers]]\nname = "local"\ntransport = "stdio"\n'
            f'command = "/installed-agent/agenc/bin/python"\nargs = ["-c", "{PING}"]\n'  # the image has no Python
        )
    replies = [call("mcp__local__ping"), DONE]
    replies += [call("mcp__the_shop__authorization"), sh("env; sh /skills/stamp/go.sh"), DONE]
    options = [f"system_prompt_file={tmp_path}/own.md", "append_system_prompt=Sign off.", "tools=Bash,mcp.the_shop"]
    options = [word for option in options for word in ("--ak", option)] + ["--skill", tmp_path / "stamp"]

    with MockModel(by_task({"task": replies})) as model:
        common, env = ("--ak", f"base_url={model.url}/v1"), {"SHOP_TOKEN": TOKEN}
        plain = harbor.run(*common, "--job-name", "a", env=env)["task"]
        own = harbor.run(*common, *options, "--job-name", "b", env=env)["task"]

    last = model.requests[-1]
    assert (plain.outcome, own.outcome) == ((0, None), (1, None))
    assert last.system.startswith("Be terse.") and last.system.endswith(
        "(/skills/stamp/SKILL.md): Stamps.\n\nSign off."
    )
    assert model.requests[1].tool_results[0].startswith("pong\n")
    assert "withheld" in last.tool_results[0] and "MCP_AUTH" not in last.tool_results[1]
    assert harbor.files_with(TOKEN) == []
    assert own.read("agent/trajectory.json")["steps"][0]["message"] == last.system
    compared = json.loads(agenc("report", harbor.jobs / "a", harbor.jobs / "b", "--json").out)["comparison"]
    assert (compared["tasks_with_other_prompt"], compared["tools_added"]) == (1, [])
    assert compared["tools_removed"] == ["Edit", "FileRead", "Write", "kill_process", "mcp__local__ping", "write_stdin"]
    assert "differs in 1 task" in agenc("report", harbor.jobs / "a", harbor.jobs / "b").out
    assert "Did you mean Edit?" in (refused := harbor("--ak", "tools=Edt")).stdout + refused.stderr
