"""The server that stands in for the provider: it gives each request the response that the recording has for it."""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

import httpx2
from attrs import define, frozen

from agenc_es.events import types as e
from agenc_es.projections import snapshots
from agenc_es.projections.exchanges import HttpExchange, exchanges
from agenc_es.providers.transport import MAX_RESPONSE_BYTES
from agenc_es.recorder import routes, secrets
from agenc_es.recorder.server import Request, Response
from agenc_es.replay.compare_events import Difference
from agenc_es.replay.other_agent.matching import Content, Matcher, has_word, reply_text
from agenc_es.replay.other_agent.texts import Rules
from agenc_es.replay.verdicts import Verdict
from agenc_es.store.log import Log
from agenc_es.util.redaction import MARK, Redactor

KEY = "sk-made-up-for-replay"
ORDER_SECONDS = 5.0  # how long an early request waits for those that the recording has before it
_LOOK_AHEAD = 32  # requests, beyond those that are due
_PERMANENT = (400, 401, 402, 403, 404, 413, 422)
_REPLY_END = re.compile(rb'\[DONE\]|"finish_reason": ?"|"(message_stop|response\.(completed|incomplete))"')


@define(eq=False)
class Expected:
    """A recorded exchange. `seq` is that of its request, and `answered` that of its response."""

    exchange: HttpExchange
    seq: int
    answered: float

    @property
    def number(self) -> int:
        return self.exchange.request.number

    @cached_property
    def content(self) -> Content:
        request = self.exchange.request
        return Content.of(request.method, request.path, self.exchange.headers, self.exchange.body)

    def __str__(self) -> str:
        request = self.exchange.request
        return f"request {self.number} ({request.method} {request.path}, {request.size} bytes)"


@frozen
class Stop:
    """Why the agent need not run to its end."""

    verdict: Verdict
    difference: Difference | None = None
    note: str = ""


class Playback:
    """One replay's server. To inject a fault, override `answer`, and `handle` for what the agent does next."""

    def __init__(self, log: Log, rules: Rules, *, ignore_wording: bool = False) -> None:
        self.records, self.matcher = log.records, Matcher(rules, self._was_given)
        self.stop: Stop | None = None
        self.stopped, self.last_activity = asyncio.Event(), time.monotonic()
        self.requests = 0  # today's
        self.last: Expected | None = None  # the latest to be matched
        self.exit = next((x.event for x in self.records[-1:] if isinstance(x.event, e.AgentExited)), None)
        self.longest_gap = max((after.time - before.time for before, after in pairwise(self.records)), default=0.0)
        self._log, self._ignore_wording, self._unread = log, ignore_wording, self._read()
        self._waiting: list[Expected] = []  # in the recording's order. Bodies are large, so few are read ahead
        self._replies: list[str] = []
        self._progress = asyncio.Event()

    @property
    def is_cut_short(self) -> bool:
        """Whether the recording ends before the agent did, or with a signal from outside."""
        return not self.exit or bool(self.exit.signal) or self.exit.exit_code in (129, 130, 143)

    def waiting(self) -> list[Expected]:
        """The next recorded requests that the agent has not made today."""
        while len(self._waiting) < _LOOK_AHEAD or self._is_due(self._waiting[-_LOOK_AHEAD]):
            if not (following := next(self._unread, None)):
                break
            self._waiting.append(following)
        return self._waiting

    def finish(self, stop: Stop) -> None:
        """End the replay. Only the first call counts."""
        self.stop = self.stop or stop
        self.stopped.set()

    async def handle(self, request: Request, response: Response) -> None:
        if request.header("upgrade").lower() == "websocket":  # the recorder refuses these too, and stores nothing
            return await response.send(426, b"agenc replays HTTP, not WebSockets.\n", "text/plain")
        self.requests, self.last_activity = self.requests + 1, time.monotonic()
        today = content_of(request)
        if not (expected := await self._match(today)):
            return await self.unexpected(today, response)
        self.last = expected
        await self.answer(expected, response)
        if self.is_cut_short and not self.waiting():
            self.finish(Stop("identical", note="The recording was cut short, and is identical as far as it goes."))

    async def answer(self, expected: Expected, response: Response) -> None:
        """Send the recorded response at once, and end it as it ended then."""
        responded = expected.exchange.response
        if responded and responded.exchange.status:
            await response.start(responded.exchange.status, responded.exchange.headers)
            await response.write(self.body_of(expected))
            if responded.exchange.ended == "closed":
                return await response.end()
        if responded and responded.exchange.ended != "broken" and (self.waiting() or not self.is_cut_short):
            await asyncio.sleep(responded.seconds + ORDER_SECONDS)  # the agent hung up then, and is left to do so now

    def body_of(self, expected: Expected) -> bytes:
        """The recorded response's body, as today's agent is to get it."""
        body, started = expected.exchange.response_body, self.records[0].event
        assert isinstance(started, e.AgentStarted)
        self._replies.append(reply_text(body))
        return self.matcher.in_todays_terms(body, started.workspace.root)

    async def unexpected(self, today: Content, response: Response) -> None:
        """The agent made a request that the recording does not have at this point. It gets no response."""
        self.finish(self._explain(today))
        await asyncio.Future()

    def is_same(self, expected: Expected, today: Content) -> bool:
        return self.matcher.matches(*self._compared(expected, today))

    async def _match(self, today: Content) -> Expected | None:
        """An early request is held. If those before it come meanwhile, the agent made them side by side."""
        while found := self._find(today):
            if self._is_due(found):
                if not self.matcher.accept(found.content, today):
                    self.matcher.accept(*self._compared(found, today))
                self._waiting.remove(found)
                self._progress.set()
                self._progress = asyncio.Event()
                return found
            patience = ORDER_SECONDS + max(0.0, found.exchange.time - self._waiting[0].exchange.time)
            try:
                await asyncio.wait_for(self._progress.wait(), patience)
            except TimeoutError:
                break
        return None

    def _find(self, today: Content) -> Expected | None:
        found = next((each for each in self.waiting() if self.matcher.matches(each.content, today)), None)
        if self._ignore_wording and not (found and self._is_due(found)):
            alike = [each for each in self._waiting if self.is_same(each, today)]
            return max(alike, key=lambda each: (self._is_due(each), _likeness(each.content, today)), default=None)
        return found

    def _is_due(self, expected: Expected) -> bool:
        """Whether each request that was answered before this one was made has come today."""
        return all(each.answered > expected.seq for each in self._waiting)

    def _compared(self, expected: Expected, today: Content) -> tuple[Content, Content]:
        if self._ignore_wording:
            return expected.content.without_wording(), today.without_wording()
        return expected.content, today

    def _explain(self, today: Content) -> Stop:
        size = len(today.text.encode(errors="replace"))
        made = f"request {self.requests} ({today.fields['request line']}, {size} bytes)"
        if due := [each for each in self.waiting() if self._is_due(each)]:
            nearest = max(due, key=lambda each: _likeness(each.content, today))
            later = self._find(today)
            note = f"It is the recording's request {later.number}, made too early." if later else ""
            diff = self.matcher.diff(*self._compared(nearest, today))
            return Stop("diverged", Difference(nearest.seq, str(nearest), made, diff), note)
        if not self.exit or self.is_cut_short:
            return Stop("identical", note="The recording was cut short, and is identical as far as it goes.")
        difference = Difference(len(self.records), f"the agent exits with code {self.exit.exit_code}", made)
        if not (self.last and self.is_same(self.last, today)):
            return Stop("diverged", difference)
        responded = self.last.exchange.response
        if responded and responded.exchange.status in _PERMANENT:
            return Stop("diverged", difference, f"It repeats request {self.last.number}, whose refusal is permanent.")
        if _failed(self.last.exchange):
            return Stop(
                "recovered", difference, f"It gets past the failure, and makes request {self.last.number} again."
            )
        return Stop("diverged", difference, f"It repeats request {self.last.number}, which had been answered.")

    def _read(self) -> Iterator[Expected]:
        asked = {x.event.number: x.seq for x in self.records if isinstance(x.event, e.HttpRequested)}
        answered = {x.event.request: x.seq for x in self.records if isinstance(x.event, e.HttpResponded)}
        for each in exchanges(self.records):
            yield Expected(each, asked[each.request.number], answered.get(each.request.number, float("inf")))

    def _was_given(self, value: str) -> bool:
        return any(has_word(text, value) for text in (*self._replies, *self._starting_texts))

    @cached_property
    def _starting_texts(self) -> list[str]:
        contents = (each.content for each in snapshots.first(self.records).files.values())
        present = (each.read() for each in contents if each and self._log.packed(each.digest))
        return [content.decode(errors="replace") for content in present if len(content) < 2**20]


def content_of(request: Request) -> Content:
    """The request as the recorder would have stored it."""
    body = request.body
    if coding := request.header("content-encoding"):
        decoded = bytearray()
        with suppress(httpx2.DecodingError):
            for piece in httpx2.Response(200, headers={"content-encoding": coding}, content=iter([body])).iter_bytes():
                decoded += piece
                if len(decoded) > MAX_RESPONSE_BYTES:  # the recorder would not have kept it
                    break
            else:
                body = bytes(decoded)
    path = secrets.safe_path(Redactor.of([KEY]), routes.route(request)[1])
    return Content.of(request.method, path, request.headers, body.replace(KEY.encode(), MARK))


def _likeness(recorded: Content, today: Content) -> tuple[int, int]:
    same = sum(today.fields.get(name) == value for name, value in recorded.fields.items())
    return same, len(set(recorded.text.split()) & set(today.text.split()))


def _failed(exchange: HttpExchange) -> bool:
    if not exchange.response or exchange.response.exchange.status != 200:
        return True
    is_stream = "event-stream" in dict(exchange.response.exchange.headers).get("content-type", "")
    return exchange.response.exchange.ended != "closed" or (is_stream and not _REPLY_END.search(exchange.response_body))
