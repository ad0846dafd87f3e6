"""The gateway's log: one line of JSON for each call, written when the call ends."""

import json
import re
import time
from collections.abc import Callable
from typing import Literal
from urllib.parse import unquote

from attrs import define, field

from agenc_es.projections import secret_masks
from agenc_es.store.log import format_time
from agenc_es.trials.gateway.policy import Refusal
from agenc_es.util.redaction import Redactor
from agenc_es.util.secret_names import is_secret_name

_PARAMETER = re.compile(r"(?<=[?&;#])([^=?&;#\s]+)=(?!\[key withheld)([^&;#\s]+)")
_SIGNED = re.compile(r"sig|.*signature|code|session_?id", re.IGNORECASE)
_IN_PATH = re.compile(
    r"(?<=://)[^/@\s]+(?=@)|(?<=/bot)\d+(?::|%3A)[\w-]{20,}|(?:(?<=/services/)T\w+/B\w+|(?<=/webhooks/)\d+)/[\w-]+"
)


@define(kw_only=True)
class GatewayCall:
    client: str
    trial: str | None = None
    method: str | None
    url: str
    kind: Literal["model", "proxy", "certificate"] = "proxy"
    status: int | None = None
    size: int = 0  # of the reply's body
    refusal: Refusal | None = None
    error: str | None = None
    started: float = field(factory=time.time)


class CallLog:
    def __init__(self, append: Callable[[str], object], redactor: Redactor) -> None:
        self._append, self._redactor = append, redactor

    def write(self, call: GatewayCall) -> None:
        refusal = call.refusal
        line = {
            "time": format_time(call.started),
            "client": call.client,
            "trial": call.trial,
            "kind": call.kind,
            "method": call.method,
            "url": call.url,
            "status": refusal.status if refusal else call.status,
            "bytes": call.size,
            "seconds": round(time.time() - call.started, 3),
            "refused": refusal.reason if refusal else None,
            "rule": refusal.rule if refusal else None,
            "error": call.error,
        }
        clean = {name: self._redactor.clean_text(it) if isinstance(it, str) else it for name, it in line.items()}
        clean |= {name: _masked(text) for name in ("url", "error") if isinstance(text := clean[name], str)}
        self._append(json.dumps(clean))


def _masked(text: str) -> str:
    """Without the tokens in its URLs: a login, a secret or signing parameter, a webhook's path, any known shape."""

    def parameter(found: re.Match[str]) -> str:
        name, inner = unquote(found[1]), unquote(found[2])  # a value may be a URL of its own
        names = [name, *(each for each, _ in _PARAMETER.findall(inner))]
        is_secret = any(is_secret_name(each) or _SIGNED.fullmatch(each) for each in names)
        return f"{found[1]}=***" if is_secret else found[0]

    text = _IN_PATH.sub("***", _PARAMETER.sub(parameter, text))
    return secret_masks.apply(secret_masks.masks_for([text]), text)
