"""A stand-in for a model, on loopback, so that the examples need no key. Its replies are scripted.

Usage: python3 scripted_model.py [--cut] [--run CMD]... COMMAND...

The command runs with the server's address in its environment. Whatever the task, the replies fix demo/add.sh,
or ask for each `--run` command in turn.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@contextmanager
def scripted_server(commands: list[str], answer: str, cut: bool = False) -> Iterator[str]:
    """The URL of a Chat Completions server that runs `commands` and answers. `cut` breaks off its second reply."""
    bodies: list[bytes] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            bodies.append(body := self.rfile.read(int(self.headers["Content-Length"])))
            request = json.loads(body)
            done = sum(message["role"] == "tool" for message in request["messages"])
            message: dict[str, Any] = {"role": "assistant", "content": answer}
            if done < len(commands):
                function = {"name": "exec_command", "arguments": json.dumps({"cmd": commands[done]})}
                call = {"index": 0, "id": f"call_{done}", "type": "function", "function": function}
                message = {"role": "assistant", "tool_calls": [call]}
            streamed = request.get("stream")
            ending = "tool_calls" if "tool_calls" in message else "stop"
            choice = {"delta" if streamed else "message": message, "finish_reason": ending}
            usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 20}
            reply = json.dumps({"choices": [choice], "usage": usage})
            data = (f"data: {reply}\n\ndata: [DONE]\n\n" if streamed else reply).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data[: len(data) // 2] if cut and len(bodies) == 2 else data)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


@contextmanager
def model_or_script(commands: list[str], answer: str) -> Iterator[dict[str, Any]]:
    """Keywords for `agenc_es.run`: the model named on the command line, or one that runs `commands` and answers."""
    if sys.argv[1:]:
        yield {"model": sys.argv[1]}
        return
    with scripted_server(commands, answer) as url:
        yield {"provider": "openai-compatible", "model": "scripted", "base_url": url}


def main() -> int:
    parser = argparse.ArgumentParser(description="Run a command against a scripted model. By default it fixes add.sh.")
    parser.add_argument("--cut", action="store_true", help="break off the second reply halfway")
    parser.add_argument(
        "--run",
        action="append",
        metavar="CMD",
        help='script a reply of your own, which calls the tool exec_command with {"cmd": CMD}; repeatable',
    )
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    if not given.run and not os.path.exists("add.sh"):
        parser.error("the replies fix add.sh, which is not here. Run this in a copy of examples/demo, or give --run.")
    commands = ["cat add.sh", "echo 'echo $(($1 + $2))' > add.sh", "sh test.sh"]
    answer = "Done." if given.run else "add.sh subtracted. Now it adds, and test.sh passes."
    with scripted_server(given.run or commands, answer, given.cut) as url:
        settings = {"AGENC_PROVIDER": "openai-compatible", "AGENC_MODEL": "scripted"}
        settings["OPENAI_API_KEY"] = "unused"  # OpenAI's SDK does not start without one
        addresses = {"OPENAI_COMPATIBLE_BASE_URL": url, "OPENAI_BASE_URL": url}
        try:
            return subprocess.call([given.program, *given.arguments], env=os.environ | settings | addresses)
        except FileNotFoundError:
            parser.error(f"{given.program} is not on your PATH. Install it, or give its full path.")


if __name__ == "__main__":
    sys.exit(main())
