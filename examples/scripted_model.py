"""A stand-in for a model, on loopback, so that the other examples need no key. Its replies are scripted."""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@contextmanager
def model_or_script(commands: list[str], answer: str) -> Iterator[dict[str, Any]]:
    """Keywords for `agenc_es.run`: the model named on the command line, or one that runs `commands` and answers."""
    if sys.argv[1:]:
        yield {"model": sys.argv[1]}
        return

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            done = sum(message["role"] == "tool" for message in json.loads(body)["messages"])
            choice = {"delta": {"content": answer}, "finish_reason": "stop"}
            if done < len(commands):
                function = {"name": "exec_command", "arguments": json.dumps({"cmd": commands[done]})}
                call = {"index": 0, "id": f"call_{done}", "function": function}
                choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
            chunk = {"choices": [choice], "usage": {"prompt_tokens": len(body) // 4, "completion_tokens": 20}}
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            yield {"provider": "openai-compatible", "model": "scripted", "base_url": url}
        finally:
            server.shutdown()
