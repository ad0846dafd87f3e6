"""Where the proxy sends a request: to --upstream, or to where the agent's variable pointed before."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

import httpx2

from agenc_es.providers.presets import PRESETS
from agenc_es.recorder import routes
from agenc_es.recorder.server import Request
from agenc_es.util.errors import BadInput

# For each variable: the variables that give its upstream, the first that is set winning, and the provider's own.
_SOURCES = {
    "OPENAI_BASE_URL": (("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1"),
    "OPENAI_API_BASE": (("OPENAI_API_BASE", "OPENAI_BASE_URL"), "https://api.openai.com/v1"),
    "ANTHROPIC_BASE_URL": (("ANTHROPIC_BASE_URL",), "https://api.anthropic.com"),
}


class Upstreams:
    def __init__(self, environment: Mapping[str, str], given: str | None, dotenv: Mapping[str, str] = {}) -> None:
        self.bases: dict[str, httpx2.URL] = {}
        self._is_given, self._environment, self._dotenv = given is not None, environment, dotenv
        self._defaulted: set[str] = set()
        for variable, (names, default) in _SOURCES.items():
            name = next((name for name in names if environment.get(name, "").strip()), "")
            source = ("--upstream", given) if given is not None else (name, environment.get(name, default))
            self.bases[variable] = _checked(*source)
            if not source[0]:
                self._defaulted.add(variable)

    def refusal(self, request: Request) -> str:
        """Why the request must not go to a default upstream: its key and its text are meant for another provider."""
        provider = routes.route(request)[0]
        variable = routes.variable_used(request) or f"{provider.upper()}_BASE_URL"
        if variable not in self._defaulted:
            return ""
        host, settings = self.bases[variable].host, {**self._dotenv, **self._environment}
        refused = f"agenc did not send a request to {host}, since"
        for name in _SOURCES[variable][0]:  # it is not followed, since a project could send the user's key anywhere
            if name in self._dotenv and f"//{host}/" not in f"{self._dotenv[name]}/":
                return f"{refused} .env sets {name} to another address. Name the provider with --upstream."
        sent = {request.header("authorization").rpartition(" ")[2], request.header("x-api-key")} - {""}
        owners = [preset for preset in PRESETS.values() if settings.get(preset.key_variable, "").strip() in sent]
        if owners and PRESETS[provider] not in owners:
            return f"{refused} its key is {owners[0].key_variable}. Name that provider with --upstream."
        return ""

    def url_for(self, request: Request) -> httpx2.URL:
        """Only the path comes from the request.

        As in the SDKs, OpenAI's base URL includes /v1 and Anthropic's does not. --upstream may be written either way.
        """
        (provider, path), variable = routes.route(request), routes.variable_used(request)
        base = self.bases[variable or f"{provider.upper()}_BASE_URL"]
        prefix = base.raw_path.decode().rstrip("/")
        if provider == "anthropic":
            prefix = prefix.removesuffix("/v1") if self._is_given and path.startswith("/v1/") else prefix
        elif path.startswith("/v1/") and (prefix or (variable and not self._is_given)):
            path = path.removeprefix("/v1")
        return _with_path(base, prefix + path)


@lru_cache(maxsize=64)  # parsing a URL is a tenth of the proxy's work on a call
def _with_path(base: httpx2.URL, path: str) -> httpx2.URL:
    return base.copy_with(raw_path=path.encode())


def _checked(source: str, text: str) -> httpx2.URL:
    """No message quotes the text, which may hold a key."""
    with suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(text.strip())
        if url.userinfo or url.query:
            raise BadInput(
                f"{source} has a password or a query, but the proxy holds no key. "
                "Remove that part of the URL, and let the agent send its key."
            )
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    raise BadInput(f"{source} is not an http or https URL. Give a base URL, such as https://api.openai.com/v1.")
