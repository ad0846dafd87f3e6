"""The gateway's log: one line of JSON for each call, written when the call ends."""

import json
import time
from typing import Literal, TextIO

from attrs import define, field

from agenc_es.events.log import format_time
from agenc_es.events.redaction import Redactor
from agenc_es.trials.gateway.policy import Refusal


@define(kw_only=True)
class Call:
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
    def __init__(self, sink: TextIO, redactor: Redactor) -> None:
        self._sink, self._redactor = sink, redactor

    def write(self, call: Call) -> None:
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
        print(json.dumps(clean), file=self._sink, flush=True)
