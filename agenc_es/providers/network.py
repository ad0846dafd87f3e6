"""The HTTP clients for models, probes and MCP servers, with one rule for proxies and certificates."""

import ipaddress
import os
import re
import socket
import ssl
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.request import getproxies

import httpx2

from agenc_es.providers.addresses import Headers, headers_for
from agenc_es.providers.transport import BUNDLED_CERTIFICATES

_EXTRA_CERTIFICATES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
# A gateway or a NAT may drop a connection that is silent while the model thinks.
_KEEP_ALIVE = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), 60)
        for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL")
        if hasattr(socket, name)
    ),
]


def client(headers: Headers | None = None) -> httpx2.Client:
    """A client that follows redirects. Each request gets the proxy and the custom headers of its own address."""
    return httpx2.Client(transport=_Router(headers or {}), follow_redirects=True)


def async_client(url: str, headers: Mapping[str, str]) -> httpx2.AsyncClient:
    """A client for the one server at `url`. It follows no redirect, and its caller must bound every wait."""
    unlimited = httpx2.Limits(max_connections=None)  # by default, a request beyond the hundredth waits for a free one
    transport = httpx2.AsyncHTTPTransport(limits=unlimited, **_transport_options(httpx2.URL(url), tls=True))
    return httpx2.AsyncClient(transport=transport, headers=headers, timeout=None)


class _Router(httpx2.BaseTransport):
    def __init__(self, headers: Headers) -> None:
        self._headers = headers
        self._transports: dict[tuple[str, bytes], httpx2.HTTPTransport] = {}

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        if (origin := (url.scheme, url.netloc)) not in self._transports:
            self._transports[origin] = httpx2.HTTPTransport(**_transport_options(url, tls=url.scheme == "https"))
        if custom := headers_for(str(url), self._headers):
            headers = request.headers.copy()  # a redirect is built from the original, which must not have them
            headers.update(custom)
            request = httpx2.Request(
                request.method, url, headers=headers, stream=request.stream, extensions=request.extensions
            )
        return self._transports[origin].handle_request(request)

    def close(self) -> None:
        for transport in list(self._transports.values()):  # an abandoned request may be adding one
            transport.close()


def _transport_options(url: httpx2.URL, *, tls: bool) -> dict[str, Any]:
    context = ssl_context() if tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading authorities is slow
    proxy = proxy_for(url)
    if proxy and proxy.url.scheme == "https":
        proxy.ssl_context = ssl_context()
    return {"verify": context, "proxy": proxy, "socket_options": _KEEP_ALIVE}


def proxy_for(url: httpx2.URL) -> httpx2.Proxy | None:
    """Raises `httpx2.ProxyError` if this URL needs a proxy that cannot be used. No message repeats its password."""
    variable, value = _proxy_setting(url)
    if not value:
        return None
    with suppress(ValueError, httpx2.InvalidURL):
        address = httpx2.URL(re.sub(r"(?i)^socks://", "socks5://", value) if "://" in value else f"http://{value}")
        if address.scheme.startswith("socks") and address.port is None:
            address = address.copy_with(port=1080)
        if address.host and (address.port or 0) < 2**16:
            return httpx2.Proxy(address)
    raise httpx2.ProxyError(
        f"{variable} is not the URL of an http, https or socks5 proxy. Correct it, or add {url.host} to NO_PROXY"
    )


def _proxy_setting(url: httpx2.URL) -> tuple[str, str]:
    """The variable that applies to the URL, and its value. Both are empty for a direct connection."""
    proxies = {scheme: value.strip() for scheme, value in getproxies().items()}
    exemptions = ["localhost", "127.0.0.0/8", "::1", "0.0.0.0", *proxies.get("no", "").replace(",", " ").split()]
    if not any(_exempts(entry.lower(), url) for entry in exemptions):
        for scheme in (url.scheme, "all"):
            if proxies.get(scheme):
                lower = f"{scheme}_proxy"
                return lower if lower in os.environ else lower.upper(), proxies[scheme]
    return "", ""


def _exempts(entry: str, url: httpx2.URL) -> bool:
    """Whether one entry of NO_PROXY covers the URL."""
    scheme, _, name = entry.rstrip("/").rpartition("://")
    host, port = url.host.rstrip("."), url.port or (443 if url.scheme == "https" else 80)
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", name):
        name = with_port[1]
    if scheme not in ("", "all", url.scheme) or (with_port and with_port[2] != str(port)):
        return False
    if name == "*":
        return True
    if not re.fullmatch(r"[\d.]+|.*:.*", host):
        return f".{host}".endswith("." + name.lstrip("*").strip("."))
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(name.strip("[]"), strict=False)
    return False


def ssl_context() -> ssl.SSLContext:
    """The system's authorities, or those of SSL_CERT_FILE or SSL_CERT_DIR, and any others that are named.

    A file that cannot be read adds nothing. `advice` names it if a certificate is then refused.
    """
    try:
        context = httpx2.create_ssl_context()
    except OSError:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for path in (*map(os.environ.get, _EXTRA_CERTIFICATES), os.path.join(sys.prefix, BUNDLED_CERTIFICATES)):
        if path:
            _load(context, path)
    return context


def _load(context: ssl.SSLContext, path: str) -> bool:
    try:
        context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path, None)))
    except OSError:
        return False
    return True


def route(url: str) -> str:
    """The proxy that a request would use, in words for a person, or an empty string."""
    with suppress(httpx2.ProxyError):
        if proxy := proxy_for(address := httpx2.URL(url)):
            return f"through the proxy {proxy.url} of {_proxy_setting(address)[0]}"
    return ""


def advice(url: str, cause: str) -> str:
    """The cause of a failure to connect, with the proxy that was used and what to do about a certificate."""
    cause += f" ({through})" if (through := route(url)) else ""
    if not re.search(r"issuer certificate|self.signed|not trusted", cause):
        return cause
    for name in ("SSL_CERT_FILE", *_EXTRA_CERTIFICATES):
        if (path := os.environ.get(name)) and not _load(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), path):
            return f"{cause}. {name} names {path}, which is not a readable file of PEM certificates"
    return f"{cause}. To trust your company's authority, set NODE_EXTRA_CA_CERTS or REQUESTS_CA_BUNDLE to its PEM file"
