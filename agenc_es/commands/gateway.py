"""`agenc gateway`."""

import os
import re
import secrets
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from agenc_es.config import models, options
from agenc_es.config.home import agenc_home
from agenc_es.config.keys import Keys
from agenc_es.providers.presets import preset_of
from agenc_es.trials.gateway.calls import CallLog
from agenc_es.trials.gateway.denylist import ANSWERS, DenyPattern
from agenc_es.trials.gateway.policy import CERTIFICATE, ENDPOINT, TOKEN_VARIABLE, Policy
from agenc_es.ui import plain
from agenc_es.util import line_files, startup
from agenc_es.util.errors import AgencError, BadInput
from agenc_es.util.redaction import MIN_KEY_LENGTH, Redactor


@click.command()
@click.option(
    "--provider", metavar="NAME", help="The provider that model calls go to. Default: the one whose key is set."
)
@click.option("--base-url", metavar="URL", help="The provider's API address.")
@click.option("--host", metavar="ADDRESS", default="127.0.0.1", help="The address to listen on. Default: 127.0.0.1.")
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    default=8722,
    help="The port to listen on. Default: 8722; 0 picks one.",
)
@click.option("--deny", metavar="PATTERN", multiple=True, help="Also refuse this HOST or HOST/PATH. Repeatable.")
@click.option("--deny-file", metavar="FILE", multiple=True, help="Read --deny patterns, one a line. Repeatable.")
@click.option("--no-default-deny", is_flag=True, help="Allow the sites known to publish benchmark answers.")
@click.option("--allow-private", is_flag=True, help="Let trials reach this machine and its private networks.")
@click.option("--log", metavar="FILE", help="Append the log of calls to FILE. Default: standard output.")
def gateway(host: str, port: int, log: str | None, **flags: Any) -> None:
    """Hold the key for a benchmark job, and filter and log its traffic.

    The gateway is a proxy between the trials and the network. A trial gets a token in place of the provider's key, and
    is refused the sites that publish benchmark answers. It prints the Harbor command to use, and runs until Ctrl-C.

    \b
    Example:
      agenc gateway --provider deepseek --log calls.jsonl
    """
    if not host.strip():  # to a socket, no address is every address
        raise BadInput("--host is empty. Give the address to listen on, such as 127.0.0.1.")
    patterns = [*(() if flags["no_default_deny"] else ANSWERS), *flags["deny"]]
    patterns += [line for name in flags["deny_file"] for line in _read_patterns(name)]
    rules, keys = tuple(map(DenyPattern.parse, patterns)), Keys(os.environ, agenc_home())
    token = _given_token(keys) or secrets.token_hex(24)
    _require_mitmproxy()
    name, url = _upstream(flags["provider"], flags["base_url"], keys)
    headers, private = keys.headers_at(url), flags["allow_private"]
    policy = Policy(base_url=url, key=keys.of(name), token=token, headers=headers, rules=rules, allow_private=private)

    from agenc_es.trials.gateway.server import GatewayServer

    hidden = Redactor([*keys.redactor.fingerprints, *Redactor.of([token]).fingerprints])
    mode = "a+b" if log and os.path.isfile(log) else "ab"  # a pipe that is also open for reading would never break
    sink = Path(log).open(mode, buffering=0) if log and log != "-" else sys.stdout  # noqa: SIM115
    calls = CallLog(lambda line: line_files.append(sink.fileno(), line), hidden)
    server = GatewayServer(policy, keys.redactor, calls, agenc_home() / "gateway")
    startup.resume_gc()
    server.run(host.strip("[]"), port, lambda bound: plain.note(_instructions(policy, name, host, bound)), plain.note)


def _require_mitmproxy() -> None:
    install = "pip install '.[gateway]' in the clone (or the same with uv tool or pipx)"
    if sys.version_info < (3, 12):
        raise AgencError(f"The gateway needs Python 3.12 or newer, and this is 3.11. In a newer one, run {install}.")
    if not find_spec("mitmproxy"):
        raise AgencError(f"The gateway needs mitmproxy, which is not installed. Run {install}.")


def _upstream(provider: str | None, base_url: str | None, keys: Keys) -> tuple[str, str]:
    flags = {"model": "any"}  # each trial names its own
    if provider is not None:
        flags["provider"] = options.checked(options.provider, provider, "--provider")
    if base_url is not None:
        flags["base_url"] = options.checked(options.url, base_url, "--base-url")
    try:
        chosen = models.choose([flags], os.environ, keys)
    except models.NoModel:
        advice = "Set a provider's key, such as DEEPSEEK_API_KEY, or give --base-url."
        raise AgencError(f"The gateway has no provider to forward to. {advice}") from None
    return chosen["provider"], chosen["base_url"]


def _given_token(keys: Keys) -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token and not re.fullmatch(rf"[A-Za-z0-9._~-]{{{MIN_KEY_LENGTH},}}", token):
        advice = "Unset it to be given one."
        raise BadInput(f"{TOKEN_VARIABLE} must be {MIN_KEY_LENGTH} or more letters, digits or dashes. {advice}")
    if keys.redactor.finds(token.encode()):
        advice = "Unset it to be given a token."
        raise BadInput(f"{TOKEN_VARIABLE} holds a provider's key, and every trial can read it. {advice}")
    return token


def _read_patterns(name: str) -> list[str]:
    try:
        lines = Path(name).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise BadInput(f"Cannot read {name}: {cause}. Give --deny-file a text file with a pattern a line.") from None
    return [pattern for line in lines if (pattern := re.sub(r"(^|\s)#.*", "", line).strip())]


def _instructions(policy: Policy, provider: str, host: str, port: int) -> str:
    """A token that the user chose is not shown."""
    address = f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"
    url, model = f"http://{address}", preset_of(provider).default_model or "MODEL"
    given = os.environ.get(TOKEN_VARIABLE, "").strip()
    return f"""The gateway listens on {url}, for {provider} at {policy.base_url}. Deny patterns: {len(policy.rules)}.
With Harbor, where the address must be one that the trials can reach:
  export {TOKEN_VARIABLE}={"...  # as it is set here" if given else policy.token}
  harbor run -a agenc_es.trials.harbor:Agenc -m {provider}/{model} --ak gateway={url} ...
With anything else: the model is at {url}{ENDPOINT}, with the token as its key, the proxy is
  http://trial:${TOKEN_VARIABLE}@{address}, and its certificate is at {url}{CERTIFICATE}"""
