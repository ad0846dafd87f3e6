"""A session's MCP servers: starting them, calling them, and leaving none behind. Nothing leaves here unredacted."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from typing import TYPE_CHECKING

from anyio.from_thread import start_blocking_portal
from attrs import evolve, frozen

from agenc_es.config.home import expand_user, user_home
from agenc_es.config.servers import McpServer
from agenc_es.events.blob import Blob
from agenc_es.events.facts import Interrupted, Problem, ServerAnswered
from agenc_es.events.host import ServerTool
from agenc_es.system import processes
from agenc_es.tools import images
from agenc_es.tools.mcp.connection import ServerConnection, SessionExpired, explain
from agenc_es.tools.mcp.secrets import secrets_of
from agenc_es.util.decoding import well_formed
from agenc_es.util.errors import AgencError
from agenc_es.util.redaction import MARK, Redactor
from agenc_es.util.secret_names import is_distinctive
from agenc_es.util.words import clip

if TYPE_CHECKING:
    from agenc_es.tools.mcp.results import Answer

MAX_RESULT_BYTES = 128 * 1024
MAX_DESCRIPTION_BYTES = 4_000
MAX_IMAGES = 4
MAX_RESTARTS = 3  # of one server, in one turn
_USER_VARIABLES = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER")  # or the SDK passes on this process's
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_NETWORK_VARIABLES = (
    *_PROXIES,
    *map(str.lower, _PROXIES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "NODE_USE_ENV_PROXY", "NODE_USE_SYSTEM_CA", "UV_NATIVE_TLS"),
)
_POLL = 0.02
_GRACE = 0.5  # for a server to exit when its input ends, and again after SIGTERM


@frozen
class StartProblem:
    """A server did not start, or else some of its tools are left out. `detail` says why."""

    server: str
    started: bool
    detail: str

    @property
    def warning(self) -> str:
        if self.started:
            return f"Tools of the MCP server {self.server} are left out: {self.detail}."
        return f"The MCP server {self.server} could not start: {self.detail} The run goes on without its tools."


class Servers:
    """`environment` must already be free of keys."""

    def __init__(self, root: str, environment: Mapping[str, str], keys: Redactor) -> None:
        self._root, self._environment, self._keys = root, environment, keys
        self._links: dict[str, ServerConnection] = {}
        self._failed: set[McpServer] = set()  # these failed to start, and a retry could cost a whole timeout
        self._secrets: list[str] = []
        self._restarts = Counter[str]()
        self._reported: set[StartProblem] = set()
        self._event_loop = ExitStack()
        self._portal = self._event_loop.enter_context(start_blocking_portal())
        self._event_loop.callback(self._portal.call, self._portal.stop, True)  # True cancels its remaining tasks

    def start(
        self, wanted: Sequence[McpServer], stop: Callable[[], bool]
    ) -> tuple[tuple[ServerTool, ...], list[StartProblem]]:
        """Called before each turn. Returns the tools and any new problems. A lost server is restarted."""
        self._secrets = sorted({*self._secrets, *secrets_of(wanted, self._environment)}, key=len, reverse=True)
        self._end([link for link in self._links.values() if link.lost or link.server not in wanted], _GRACE)
        for server in wanted:
            if server.name not in self._links and server not in self._failed:
                self._connect(server)
        self._restarts.clear()
        links = [self._links[name] for name in sorted(self._links)]
        for link in links:
            _settles(link, stop)
        failed = [link for link in links if link.problem]
        problems = [StartProblem(link.server.name, False, self._cause(link)) for link in failed]
        self._end(failed, 0)
        for link, problem in zip(failed, problems, strict=True):
            if link.server.required:
                raise AgencError(
                    f"The MCP server {problem.server} could not start: {problem.detail} "
                    f"It is required: fix [mcp_servers.{problem.server}], then try again."
                )
        self._failed |= {link.server for link in failed}
        tools = list[ServerTool]()
        for link in (link for link in links if link not in failed):
            offered, left_out = self._offered(link)
            tools += offered
            if left_out and (problem := StartProblem(link.server.name, True, left_out)) not in self._reported:
                self._reported.add(problem)
                problems.append(problem)
        return tuple(tools), problems

    def call(
        self, server: str, tool: str, arguments: str, stop: Callable[[], bool]
    ) -> ServerAnswered | Problem | Interrupted:
        """A lost server is restarted first. A call is sent twice only if the server says that it did not run it."""
        link = self._links[server]
        if link.lost:
            if self._restarts[server] == MAX_RESTARTS:
                what = f"was restarted {MAX_RESTARTS} times, and is gone for this turn"
                link.problem = link.problem or "it exited"
                return Problem(code="server_down", detail=self._describe_failure(link, what))
            self._restarts[server] += 1
            link = self._reconnect(link)
        try:
            try:
                answer = self._send(link, tool, arguments, stop)
            except SessionExpired:
                answer = self._send(link := self._reconnect(link), tool, arguments, stop)
        except Exception as error:
            link.problem = link.problem or explain(error, link.server)
            return Problem(code="server_failed", detail=self._describe_failure(link, "was lost"))
        if isinstance(answer, Problem | Interrupted):
            return answer
        prepared = (images.prepare(data) for data in answer.images[:MAX_IMAGES] if not self._keys.finds(data))
        shown = [each for each in prepared if isinstance(each, images.Prepared)]
        return ServerAnswered(
            text=Blob.of(clip(self._clean(answer.text), MAX_RESULT_BYTES).encode()),
            is_error=answer.is_error,
            images=tuple(each.image for each in shown),
            scaled=tuple(each.scaled for each in shown) if any(each.scaled for each in shown) else (),
            images_left_out=len(answer.images) - len(shown),
        )

    def close(self, *, hurry: bool) -> None:
        self._end([*self._links.values()], 0 if hurry else _GRACE)
        # Leaving the portal waits for its tasks, and one may be stuck on a remote server.
        threading.Thread(target=self._event_loop.close, daemon=True).start()

    def _connect(self, server: McpServer) -> ServerConnection:
        folder = os.path.join(self._root, expand_user(server.cwd, user_home(self._environment)))
        self._links[server.name] = ServerConnection(self._portal, server, folder, self._variables(server))
        return self._links[server.name]

    def _reconnect(self, link: ServerConnection) -> ServerConnection:
        self._end([link], _GRACE)
        return self._connect(link.server)

    def _send(
        self, link: ServerConnection, tool: str, arguments: str, stop: Callable[[], bool]
    ) -> "Answer | Problem | Interrupted":
        if not _settles(link, stop):
            return Interrupted(started=False)
        if link.problem:
            return Problem(code="server_down", detail=self._describe_failure(link, "could not start again"))
        server, future = link.server, link.call(tool, arguments)
        give_up = time.monotonic() + server.call_timeout / 1000
        while not wait([future], _POLL).done:
            if link.problem:
                raise ConnectionError(link.problem)
            if (stopped := stop()) or time.monotonic() > give_up:
                future.cancel()
                late = f"The MCP server {server.name} did not answer within {server.call_timeout} ms."
                return Interrupted(started=True) if stopped else Problem(code="server_failed", detail=late)
        return future.result()

    def _variables(self, server: McpServer) -> dict[str, str]:
        names = (*_USER_VARIABLES, *_NETWORK_VARIABLES, *server.env_vars)
        passed = {name: self._environment[name] for name in names if name in self._environment}
        return passed | {name: value for name, value in server.env if not self._keys.finds(value.encode())}

    def _offered(self, link: ServerConnection) -> tuple[list[ServerTool], str]:
        """The tools, sorted so that the prompt cache holds, and the reasons why any others are left out."""
        only, never = link.server.enabled_tools, link.server.disabled_tools
        listed, faults = {tool.name: tool for tool in link.tools}, dict(link.left_out)
        faults |= {name: "its schema holds a secret" for name, tool in listed.items() if self._reveals(tool.schema)}
        wanted = [name for name in sorted(listed | faults) if (only is None or name in only) and name not in never]
        tools = [
            evolve(
                tool,
                description=clip(self._clean(tool.description), MAX_DESCRIPTION_BYTES),
                schema=well_formed(tool.schema),
            )
            for tool in (listed[name] for name in wanted if name not in faults)
        ]
        reasons = clip(self._clean(", ".join(f"{name} ({faults[name]})" for name in wanted if name in faults)), 1000)
        return tools, reasons

    def _reveals(self, schema: str) -> bool:
        """A changed schema would mislead the model, so a secret in one cannot be replaced."""
        has_key = self._keys.finds(schema.encode(errors="replace"))
        return has_key or any(secret in schema and is_distinctive(secret) for secret in self._secrets)

    def _describe_failure(self, link: ServerConnection, what: str) -> str:
        return f"The MCP server {link.server.name} {what}: {self._cause(link)}"

    def _cause(self, link: ServerConnection) -> str:
        last = self._clean(link.stderr.decode(errors="replace")).strip().rpartition("\n")[2]
        output = f" Its last output was {last[:300]!r}." if last else ""
        return f"{self._clean(link.problem)[:500]}.{output}"

    def _clean(self, text: str) -> str:
        text = self._keys.clean_text(well_formed(text))
        for secret in self._secrets:
            text = text.replace(secret, MARK.decode())
        return text

    def _end(self, links: Sequence[ServerConnection], grace: float) -> None:
        def pids() -> set[int]:
            return {pid for link in links for pid in link.pids()}

        # Listed first, while a child that has cleared its environment can still be found through its parent.
        known = [processes.identity(pid) for pid in pids()]
        for link in links:
            del self._links[link.server.name]
            link.close()
        give_up = time.monotonic() + (grace if processes.LINUX else 10 * _GRACE)
        while not all(link.ended for link in links) and time.monotonic() < give_up:
            time.sleep(_POLL / 4)
        processes.terminate(pids, grace, _GRACE, known)


def _settles(link: ServerConnection, stop: Callable[[], bool]) -> bool:
    """Wait until the server is ready or has failed. False if told to stop first."""
    while not link.settled.wait(_POLL):
        if stop():
            return False
    return True
