"""Resizing a real tmux window while a reply streams."""

import json
import os
import re
import shlex
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.rig.agenc import wait_until
from tests.rig.terminal import BUSY, UNSANDBOXED

PARAGRAPHS = [f"P{number:02} {'word ' * 30}\n\n" for number in range(20)]


class HeldReply(BaseHTTPRequestHandler):
    """Streams the paragraphs, and ends the reply once the server's `release` allows it."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        self._send("".join(PARAGRAPHS), None)
        self.server.release.acquire(timeout=60)
        self._send("The end.", "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def _send(self, text, finish):
        chunk = {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_a_reply_is_in_the_scrollback_once_after_a_resize(agenc):
    def tmux(*arguments):
        argv = ["tmux", "-u", "-S", "tmux.socket", "-f", "/dev/null", *map(str, arguments)]
        return subprocess.run(argv, env=agenc.env, cwd=agenc.user, capture_output=True, text=True, check=True).stdout

    def shown():
        return tmux("capture-pane", "-p", "-J", "-S", "-")

    def stream_and_resize(turn, sizes):
        tmux("send-keys", "Go.", "Enter")
        wait_until(lambda: shown().count("P19") >= turn)
        for number, size in enumerate(sizes):  # tmux puts off reporting the second, while the spinner is redrawn
            tmux("resize-window", "-x", size[0], "-y", size[1])
            with open(os.open(tmux("display", "-p", "#{pane_tty}").strip(), os.O_RDONLY | os.O_NOCTTY)) as tty:
                wait_until(lambda tty=tty, size=size: os.get_terminal_size(tty.fileno()) == size)
            tmux("send-keys", f"typed{number}")
            wait_until(lambda number=number: f"typed{number}" in shown())
        server.release.release()
        wait_until(lambda: (text := shown()).count("The end.") >= turn and BUSY not in text)
        tmux("send-keys", "C-u")
        wait_until(lambda: "typed" not in shown())

    agenc.configure(UNSANDBOXED)
    turns = [[(100, 38), (100, 12)], [(100, 40)], [(60, 40)], [(100, 5)]]
    with HTTPServer(("127.0.0.1", 0), HeldReply) as server:
        server.release = threading.Semaphore(0)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        argv = [*agenc.program, "--model", "scripted", "--base-url", f"http://127.0.0.1:{server.server_port}/v1"]
        tmux("new-session", "-d", "-x", 100, "-y", 40, "-c", agenc.work, shlex.join(map(str, argv)))
        try:
            wait_until(lambda: " · ctx " in shown())
            for turn, sizes in enumerate(turns, 1):
                stream_and_resize(turn, sizes)
            text = shown()
        finally:
            tmux("kill-server")
            server.release.release()
            server.shutdown()

    assert re.findall(r"P\d\d", text) == [each[:3] for each in PARAGRAPHS] * len(turns)
    assert text.count("word") == 30 * len(PARAGRAPHS) * len(turns)
