"""A tiny agent for trying `agenc record`. It retries an HTTP error, but not a reply that breaks off.

Usage: python3 scripted_model.py python3 tiny_agent.py TASK

It runs each command that it is sent, with no sandbox, so use it only with the scripted model.
"""

import json
import os
import subprocess
import sys
import time
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

PARAMETERS = {"type": "object", "properties": {"cmd": {"type": "string"}}, "required": ["cmd"]}
TOOLS = [{"type": "function", "function": {"name": "exec_command", "parameters": PARAMETERS}}]


def ask(messages: list[dict[str, Any]], retries: int = 2) -> dict[str, Any]:
    body = json.dumps({"model": "scripted", "messages": messages, "tools": TOOLS}).encode()
    request = Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, {"Content-Type": "application/json"})
    try:
        with urlopen(request) as response:
            return json.load(response)["choices"][0]["message"]
    except HTTPError:
        if not retries:
            raise
        time.sleep(0.1)
        return ask(messages, retries - 1)


messages: list[dict[str, Any]] = [{"role": "user", "content": sys.argv[1]}]
while (reply := ask(messages)).get("tool_calls"):
    messages.append(reply)
    for call in reply["tool_calls"]:
        output = subprocess.getoutput(json.loads(call["function"]["arguments"])["cmd"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
print(reply["content"])
