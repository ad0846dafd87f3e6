"""The exact bytes of each model request, from the stored differences alone."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from agenc_es.events.blob import digest_of
from agenc_es.events.types import ModelRequested, Record
from agenc_es.projections.exchanges import exchanges
from agenc_es.util.errors import BadInput, Damaged


def bodies(records: Iterable[Record]) -> Iterator[tuple[ModelRequested, bytearray]]:
    """Each request with its body. The one buffer is reused, so copy it to keep it."""
    body = bytearray()
    for record in records:
        if isinstance(request := record.event, ModelRequested):
            body[request.shared :] = request.added.read()
            yield request, body


def last_body(records: Iterable[Record]) -> bytes:
    """The body of the last request, which the next is stored against. Empty if there is none."""
    last = deque(bodies(records), maxlen=1)
    return bytes(last[0][1]) if last else b""


def request_body(records: Sequence[Record], number: int) -> bytes:
    """The body of request `number`, from 1, with retries and summaries counted."""
    count = 0
    for count, exchange in enumerate(exchanges(records), 1):  # of another agent
        if count == number:
            return exchange.body
    for count, (request, body) in enumerate(bodies(records), 1):
        if count == number:
            if digest_of(bytes(body)) != request.sha256:
                raise Damaged(f"Request {number} does not match its digest. Use another copy of the run.")
            return bytes(body)
    raise no_such_request(number, count)


def no_such_request(number: int, count: int) -> BadInput:
    advice = f"Choose one from 1 to {count}: `agenc show` numbers requests as #N, apart from steps and events."
    return BadInput(f"The run has no request {number}. {advice if count else 'It made none.'}")
