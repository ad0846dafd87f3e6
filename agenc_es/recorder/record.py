"""One run of `agenc record`: the proxy, the command and the session's writer, put together."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.request import getproxies

from agenc_es.config.home import open_store
from agenc_es.config.project import workspace_at
from agenc_es.recorder import files, routes, server
from agenc_es.recorder.command import CannotRun, Supervisor
from agenc_es.recorder.proxy import Proxy
from agenc_es.recorder.upstreams import Upstreams
from agenc_es.recorder.writer import RecordingWriter
from agenc_es.util.errors import StoreError
from agenc_es.util.words import count

_NO_CALL = "No model call came through, so nothing was recorded."
_FAILED = " The command failed, so read its own error first."
_OTHER_ADDRESS = (
    " If the agent did call a model, it probably takes its provider's "
    "address from a flag or a config file, and not from OPENAI_BASE_URL, OPENAI_API_BASE or ANTHROPIC_BASE_URL. "
    "Pass it '{url}/v1' as an argument, or '{url}' for Anthropic's format, and name the provider with --upstream."
)


def record_command(command: Sequence[str], upstream: str | None, note: Callable[[str], None]) -> int:
    """Returns the command's exit code, or minus the signal that killed it. Nothing is noted while it runs."""
    upstreams = Upstreams(os.environ, upstream, dict(files.dotenv(workspace_at())))
    if not (shutil.which(command[0]) or "/" in command[0]):
        raise CannotRun(command[0], FileNotFoundError())
    writer = RecordingWriter(command, note)
    url = server.url_of(listener := server.listen())
    with Supervisor() as supervisor:
        writer.start()
        with Proxy(listener, upstreams, writer) as proxy:
            status = supervisor.run(routes.with_url(command, url), _environment(url))
        writer.finish(status)
    with suppress(OSError):  # the terminal may have gone
        for problem in (*proxy.problems, *writer.problems):
            note(f"warning: {problem}")
        if writer.is_complete:
            note(f"Recorded {count(writer.requests, 'request')} as session {writer.session}.")
        elif not writer.has_call:
            note(_NO_CALL + (_FAILED * bool(status) + _OTHER_ADDRESS) * (not proxy.problems))
    if writer.has_call:
        _write_rows(writer.session)
    return status


def _write_rows(session: str) -> None:
    from agenc_es.importers import sql_updates  # slow to import, and the agent should start at once

    with suppress(StoreError), open_store() as store:
        sql_updates.update(store, session)


def _environment(url: str) -> dict[str, str]:
    environment = {**os.environ, **routes.variables(url)}
    if (proxies := getproxies()).keys() & {"http", "https", "all"} and proxies.get("no") != "*":
        exempt = ",".join(filter(None, (proxies.get("no"), "127.0.0.1")))  # or its calls would go to that proxy
        environment |= {"NO_PROXY": exempt, "no_proxy": exempt}
    return environment
