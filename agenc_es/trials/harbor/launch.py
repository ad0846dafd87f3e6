"""One run of agenc inside a task: its flags, its files, its route through the gateway, and how it starts and stops."""

import json
import os
import re
import shlex
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from urllib.parse import quote, urlsplit

import tomlkit
from attrs import frozen
from harbor.agents.mcp_headers import MCPHeaderEnv
from harbor.models.task.config import MCPServerConfig

from agenc_es.store.log import format_time
from agenc_es.trials.gateway.policy import CERTIFICATE, TOKEN_VARIABLE
from agenc_es.trials.harbor.options import AgentOptions
from agenc_es.trials.harbor.records import STORE
from agenc_es.util.errors import AgencError

INSTALLED = PurePosixPath("/installed-agent")
BUNDLE, RUNS = INSTALLED / "agenc", INSTALLED / "runs"
PROGRAM = BUNDLE / "agenc"
SERVERS_VARIABLE = "AGENC_MCP_AUTH_CONFIG"  # a command line is logged; Harbor masks a variable with AUTH in its name
_PYTHON = f"{BUNDLE}/bin/python -I -S -c"
_FIXED = (
    "-p --budget max --dangerously-bypass-approvals-and-sandbox --ignore-project-config --output-format stream-json"
)
_LAST_FAILURE = """
import json, sqlite3, sys
for (data,) in sqlite3.connect(sys.argv[1]).execute(
    "SELECT data FROM events WHERE type = 'model_failed' ORDER BY seq DESC LIMIT 1"
):
    print("failure=" + json.loads(data)["kind"])
"""

# Python sets LC_CTYPE for itself where there is no locale, so the task's own is noted first.
PROBE = f"""printf 'locale=%s\\n' "${{LC_CTYPE-}}" && {_PYTHON} 'import time; print("clock=%f" % time.time())'"""
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_TRUST = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT")


def arguments(
    options: AgentOptions,
    provider: str,
    model: str,
    base_url: str | None,
    deadline: float | None,
    more: Sequence[str] = (),
) -> list[str]:
    values = {
        "--provider": provider,
        "--model": model,
        "--base-url": base_url,
        "--reasoning-effort": options.reasoning_effort,
        "--deadline": deadline and format_time(deadline),
        "--append-system-prompt": options.append_system_prompt,
    }
    pairs = [*values.items(), *(("--ablate", name) for name in options.ablate)]
    chosen = [word for flag, value in pairs if value for word in (flag, str(value))]
    chosen += [] if options.tools is None else ["--tools", ",".join(options.tools)]
    # agenc takes only one kind of token budget.
    fixed = _FIXED.replace("--budget max ", "") if "--task-token-budget" in " ".join(options.extra_args) else _FIXED
    return [*fixed.split(), *chosen, *more, *options.extra_args]


@frozen
class Launch:
    """`step` counts a trial's runs from 0. `logs` is the folder that Harbor brings to the host."""

    step: int
    logs: PurePosixPath

    @property
    def inputs(self) -> PurePosixPath:
        return INSTALLED / f"inputs-{self.step}"

    @property
    def home(self) -> PurePosixPath:
        return RUNS / str(self.step)

    def start(self, arguments: list[str], config: str) -> str:
        """It prints the result line, and exits as agenc did.

        The store lies among the logs, and so reaches the host however the run ends. The output of commands, which can
        be huge and which services go on writing, stays in the home folder.
        """
        store, out, err = (shlex.quote(str(self.logs / name)) for name in (STORE, "stream.jsonl", "stderr.txt"))
        noting_pid = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', f"{self.home}/pid", str(PROGRAM), *arguments]
        return (
            f"mkdir -m 700 {self.home} && rm -f {store}* && : > {store} && ln -s {store} {self.home}/{STORE} || exit; "
            f"printf '%s\\n' {shlex.quote(config)} > {self.home}/config.toml || exit; "
            f'printf "%s\\n" "${{{SERVERS_VARIABLE}-}}" >> {self.home}/config.toml || exit; unset {SERVERS_VARIABLE}; '
            f"{shlex.join(noting_pid)} < {self.inputs}/task.md > {out} 2> {err}; "
            f"code=$?; tail -n 1 {out}; exit $code"
        )

    def stop(self) -> str:
        """Ask agenc to end its turn, and give it five seconds to."""
        return (
            f"pid=$(cat {self.home}/pid) && kill -TERM $pid || exit 0; "
            "n=0; while [ $((n += 1)) -le 50 ]; do kill -0 $pid || exit 0; sleep 0.1; done; kill -KILL $pid"
        )

    def last_failure(self) -> str:
        return f"{_PYTHON} {shlex.quote(_LAST_FAILURE)} {self.home}/{STORE}"


def header_config(address: str, headers: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """A `[headers]` table, and the variables that it names. Any word of a value may be a secret, so it holds none."""
    variables: dict[str, str] = {}

    def hidden(word: re.Match[str]) -> str:
        variables[name := f"AGENC_HEADER_{len(variables)}"] = word[0]
        return f"${{{name}}}"

    lines = [json.dumps(name) + " = " + json.dumps(re.sub(r"\S+", hidden, value)) for name, value in headers.items()]
    return "\n".join([f"[headers.{json.dumps(address)}]", *lines]) if lines else "", variables


def server_config(servers: Sequence[MCPServerConfig], headers: MCPHeaderEnv) -> str:
    """The `[mcp_servers]` tables for Harbor's servers, with the values of their headers."""
    tables: dict[str, dict[str, object]] = {}
    for server in servers:
        table: dict[str, object] = {"command": server.command, "args": server.args}
        if server.transport != "stdio":
            values = {name: headers.env[variable] for name, variable in headers.refs.get(server.name, {}).items()}
            transport = "sse" if server.transport == "sse" else "http"
            table = {"transport": transport, "endpoint": server.url, "headers": values}
        name = re.sub(r"[^\w-]", "_", server.name, flags=re.ASCII)
        tables[f"{name}_{len(tables)}" if name in tables else name] = table
    return tomlkit.dumps({"mcp_servers": tables})


def gateway_token() -> str:
    if not (found := os.environ.get(TOKEN_VARIABLE, "").strip()):
        raise ValueError(f"A gateway needs its token. Set {TOKEN_VARIABLE} to the one that `agenc gateway` uses.")
    return found


def ca_certificate(gateway: str) -> bytes:
    """The certificate with which the gateway decrypts HTTPS, to filter it by route."""
    url, direct = gateway + CERTIFICATE, urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=30) as response:
            content: bytes = response.read(2**20)
    except OSError as error:
        raise AgencError(f"Cannot fetch {url}: {error}. Check that `agenc gateway` is running.") from None
    if b"-----BEGIN CERTIFICATE-----" not in content:
        raise AgencError(f"{url} is not a certificate. Check that `agenc gateway` has that address.")
    return content


def unproxied(gateway: str) -> dict[str, str]:
    hosts = dict.fromkeys(["localhost", "127.0.0.1", "::1", urlsplit(gateway).hostname or ""])
    return dict.fromkeys(("NO_PROXY", "no_proxy"), ",".join(hosts))


def proxy_variables(gateway: str, certificate: str, trial: str) -> dict[str, str]:
    """The proxy's user is the trial's name, which the gateway logs."""
    proxy = f"http://{quote(trial, safe='')}:{quote(gateway_token(), safe='')}@{urlsplit(gateway).netloc}"
    return dict.fromkeys(_PROXIES, proxy) | unproxied(gateway) | dict.fromkeys(_TRUST, certificate)
