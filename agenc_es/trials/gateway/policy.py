"""What the gateway does with a request, decided from its head alone."""

import base64
import hmac
from collections.abc import Mapping
from typing import Literal

from attrs import field, frozen

from agenc_es.trials.gateway.denylist import DenyPattern, first_match, host_of

TOKEN_VARIABLE = "AGENC_GATEWAY_TOKEN"
ENDPOINT = "/provider"
CERTIFICATE = "/ca.pem"
_MODEL_ROUTES = ("/chat/completions", "/responses", "/messages")
# No others reach the provider: a header can choose an account, or override the method.
_MODEL_HEADERS = (
    "accept anthropic-beta anthropic-version content-encoding content-length content-type expect openai-beta "
    "transfer-encoding user-agent"
).split()


@frozen(kw_only=True)
class Policy:
    base_url: str
    key: str = field(repr=False)  # empty for a server that needs none
    token: str = field(repr=False)
    headers: Mapping[str, str] = field(factory=dict, repr=False)  # the config's for `base_url`, by lower-case name
    rules: tuple[DenyPattern, ...] = ()
    allow_private: bool = False


@frozen(kw_only=True)
class RequestHead:
    """A request without its body."""

    method: str
    host: str  # where it would be sent
    target: str  # its path and query
    headers: Mapping[str, str] = field(factory=dict, repr=False)  # by lower-case name
    aliases: tuple[str, ...] = ()  # what else it calls its destination: in Host headers, and in the TLS handshake
    tunnelled: bool = False  # it came through a CONNECT, which showed the token
    to_gateway: bool = False  # its destination is the address that it arrived at


@frozen(kw_only=True)
class Refusal:
    status: int
    reason: Literal["token", "route", "deny_list", "host_mismatch", "private_address", "not_http", "fault"]
    message: str
    rule: str | None = None


@frozen(kw_only=True)
class ModelCall:
    """Send it to the provider, with these headers and no others."""

    url: str
    headers: Mapping[str, str] = field(repr=False)


Decision = Refusal | ModelCall | Literal["certificate", "forward"]

NOT_HTTP = Refusal(status=403, reason="not_http", message="The gateway carries HTTP and HTTPS requests only.")
_NO_PROXY_TOKEN = Refusal(
    status=407, reason="token", message="The proxy needs the gateway's token, as in http://trial:TOKEN@HOST:PORT."
)


def decide(policy: Policy, head: RequestHead) -> Decision:
    path = head.target.partition("?")[0]
    if _is_for_the_gateway(policy, head):
        if path == CERTIFICATE and head.method in ("GET", "HEAD"):
            return "certificate"
        if f"{path}/".startswith(f"{ENDPOINT}/"):
            return _model_call(policy, head)
    if not head.tunnelled and proxy_user(policy, head) is None:
        return _NO_PROXY_TOKEN
    for name in head.host, *head.aliases:
        if rule := first_match(policy.rules, name, head.target):
            message = "This address is on the gateway's deny list. Do the task without it."
            return Refusal(status=403, reason="deny_list", message=message, rule=rule.text)
    if any(host_of(name) != host_of(head.host) for name in head.aliases):
        message = "The request is sent to one host and names another. Use the same name for both."
        return Refusal(status=403, reason="host_mismatch", message=message)
    if head.headers.get("upgrade", "h2c").lower() != "h2c":  # an offer of HTTP/2 can simply be declined
        return NOT_HTTP
    return "forward"


def _is_for_the_gateway(policy: Policy, head: RequestHead) -> bool:
    """A trial may know the gateway by any name, and may send even its model calls by way of the proxy."""
    direct = "proxy-authorization" not in head.headers
    return not head.tunnelled and (direct or head.to_gateway or _has_token_as_key(policy, head))


def _model_call(policy: Policy, head: RequestHead) -> Refusal | ModelCall:
    if not _has_token_as_key(policy, head):
        message = f"That is not the gateway's token. Give the value of its {TOKEN_VARIABLE} as the key."
        return Refusal(status=401, reason="token", message=message)
    path, mark, query = head.target.partition("?")
    route = path.removeprefix(ENDPOINT).removeprefix("/v1")
    if head.method != "POST" or route not in _MODEL_ROUTES:
        message = f"The gateway forwards model calls only. POST to one of {', '.join(_MODEL_ROUTES)}."
        return Refusal(status=403, reason="route", message=message)
    if route == "/messages":
        url, key = f"{policy.base_url.removesuffix('/v1')}/v1{route}", {"x-api-key": policy.key}
    else:
        url, key = policy.base_url + route, {"authorization": f"Bearer {policy.key}"}
    headers = {name: head.headers[name] for name in _MODEL_HEADERS if name in head.headers}
    headers["accept-encoding"] = "identity"  # so that the reply can be searched for the key as it passes
    sends_key = policy.key and "authorization" not in policy.headers  # which takes the key's place
    return ModelCall(url=url + mark + query, headers={**headers, **(key if sends_key else {}), **policy.headers})


def _has_token_as_key(policy: Policy, head: RequestHead) -> bool:
    bearer = _credentials(head.headers.get("authorization", ""), "bearer")
    return _is_token(policy, bearer) or _is_token(policy, head.headers.get("x-api-key", ""))


def proxy_user(policy: Policy, head: RequestHead) -> str | None:
    """None unless the password is the token."""
    try:
        pair = base64.b64decode(_credentials(head.headers.get("proxy-authorization", ""), "basic"))
    except ValueError:
        return None
    user, _, password = pair.decode(errors="replace").partition(":")
    return user if _is_token(policy, password) else None


def _credentials(header: str, scheme: str) -> str:
    given, _, credentials = header.partition(" ")
    return credentials.strip() if given.lower() == scheme else ""


def _is_token(policy: Policy, text: str) -> bool:
    return hmac.compare_digest(text.encode(errors="replace"), policy.token.encode())
