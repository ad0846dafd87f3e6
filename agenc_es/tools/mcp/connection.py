"""The connection to one MCP server: a task on the event loop of an anyio portal, used from ordinary threads."""

import asyncio
import os
import secrets
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, TextIO

import anyio
from anyio.from_thread import BlockingPortal

from agenc_es.config.servers import McpServer
from agenc_es.events.host import ServerTool
from agenc_es.providers.transport import root_cause
from agenc_es.system import processes

if TYPE_CHECKING:
    from agenc_es.tools.mcp.results import Answer

_MARKER = "AGENC_MCP_SERVER"  # the SDK does not reveal a server's pid, and leaves the server's children running
_STDERR_BYTES = 65_536


class SessionExpired(ConnectionError):
    """An HTTP server no longer has the session, and so refused the request."""


class ServerConnection:
    """Once `settled` is set, it has either `tools` or a `problem`. Nothing here is redacted yet."""

    def __init__(self, portal: BlockingPortal, server: McpServer, folder: str, variables: Mapping[str, str]) -> None:
        self.server, self.tools, self.problem, self.stderr = server, list[ServerTool](), "", b""
        self.settled, self.ended, self._ready, self._stderr_inode = threading.Event(), False, False, 0
        self.left_out: dict[str, str] = {}  # the reason for each tool that cannot be offered
        self._first_pids: set[int] = set()
        self._portal, self._mark, self._closing = portal, secrets.token_hex(8), asyncio.Event()
        self._task = portal.start_task_soon(self._run, folder, {**variables, _MARKER: self._mark})

    def call(self, tool: str, arguments: str) -> "Future[Answer]":
        """Cancelling the future sends the server a cancellation."""
        from agenc_es.tools.mcp import client

        if self.problem or not self._ready:
            raise ConnectionError(self.problem)
        return self._portal.start_task_soon(client.call, self._client, tool, arguments)

    def close(self) -> None:
        """Start to disconnect, without waiting. A local server is asked to exit by closing its input."""
        self._portal.call(self._closing.set if self._ready else self._task.cancel)

    @property
    def lost(self) -> bool:
        """A server whose processes could not be seen is known to be lost only once a call fails."""
        return bool(self.problem or (self._first_pids and not any(map(processes.look_up, self._first_pids))))

    def pids(self) -> set[int]:
        """A server that clears its environment is still known by its standard error."""
        found = {*processes.with_variable(_MARKER, self._mark), *processes.with_stderr(self._stderr_inode)}
        return processes.with_descendants(found)

    async def _run(self, folder: str, variables: Mapping[str, str]) -> None:
        try:
            # The SDK takes a second to import, which must neither block an interrupt nor count against the timeout.
            await anyio.to_thread.run_sync(import_module, f"{__package__}.client", abandon_on_cancel=True)
            from agenc_es.tools.mcp import client

            asyncio.get_running_loop().call_later(self.server.timeout / 1000, self._time_out)
            with self._stderr_pipe() as errors:
                async with client.connected(self.server, folder, variables, errors, self.left_out) as self._client:
                    self.tools = await client.tools_of(self._client, self.server.name)
                    if processes.LINUX and self.server.transport == "stdio":
                        self._first_pids = self.pids()
                    self._ready = True
                    self.settled.set()
                    await self._closing.wait()
        except ImportError:
            self.problem = "it needs the mcp extra. In the clone, run: pip install '.[mcp]' (or with uv tool or pipx)"
        except Exception as error:
            self.problem = self.problem or explain(error, self.server)
        finally:
            self.problem, self.ended = self.problem or "the connection was closed", True
            self.settled.set()

    def _time_out(self) -> None:
        if not self.settled.is_set():
            self.problem = f"it was not ready within its timeout of {self.server.timeout} ms"
            self.settled.set()

    @contextmanager
    def _stderr_pipe(self) -> Iterator[TextIO]:
        """A file for the server's standard error. The end of what it receives is kept in `stderr`."""
        loop, (reading, writing) = asyncio.get_running_loop(), os.pipe()
        os.set_blocking(reading, False)
        self._stderr_inode = os.fstat(reading).st_ino

        def read() -> None:
            with suppress(BlockingIOError):
                self.stderr = (self.stderr + os.read(reading, _STDERR_BYTES))[-_STDERR_BYTES:]

        with open(reading, "rb"), open(writing, "w") as errors:
            loop.add_reader(reading, read)
            try:
                yield errors
            finally:
                loop.remove_reader(reading)
                read()


def explain(error: BaseException, server: McpServer) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if server.transport != "stdio":
        import httpx2

        from agenc_es.providers import network

        if isinstance(error, httpx2.TransportError):
            return network.advice(server.endpoint, root_cause(error))
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
