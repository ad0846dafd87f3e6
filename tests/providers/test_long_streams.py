"""A reply in tens of thousands of events is read an event at a time, wherever it is read."""

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agenc_es.events.blob import Blob
from agenc_es.events.facts import Exchange
from agenc_es.events.parts import ToolCall
from agenc_es.projections.stream_text import edited, field_texts
from agenc_es.providers import cut_reply, reading, wire
from agenc_es.providers.formats import WIRES
from agenc_es.recorder.secrets import safe_response
from agenc_es.util.redaction import Redactor
from tests.rig import wires
from tests.rig.model import stream_halves

TEXT = 'if (a) {say("b\\\\");}\n' * 200
ARGUMENTS = json.dumps({"file_path": "a.js", "content": TEXT})
PATHS = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}


def in_fours(text):
    return [text[at : at + 4] for at in range(0, len(text), 4)]


def stream(events):
    return b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events)


def chat(deltas):
    events = [*({"choices": [{"delta": delta}]} for delta in deltas), {"choices": [{"finish_reason": "stop"}]}]
    return Exchange(status=200, body=Blob.of(stream(events)))


def with_peak(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", WIRES)
def test_reading_a_long_stream_takes_less_memory_than_twice_its_bytes(name, monkeypatch):
    monkeypatch.setattr(wires, "fragments", in_fours)
    turn = wires.Turn({"model": "scripted"}, TEXT, TEXT, [wires.Call("call_1", "Write", ARGUMENTS)], None, 10, 0, 10)
    body = b"".join(frame for half in stream_halves(wires.WIRES[PATHS[name]], turn, None) for frame in half)
    exchange, redactor = Exchange(status=200, body=Blob.of(body)), Redactor.of(["made-up-key-0123456789"])

    reply, of_reply = with_peak(lambda: reading.reply_in(exchange, WIRES[name], now=0))
    cut, of_cut = with_peak(lambda: cut_reply.streamed_text(exchange))
    recorded, of_recorded = with_peak(lambda: safe_response(redactor, body))

    assert [x.arguments if isinstance(x, ToolCall) else x.text for x in reply.parts] == [TEXT, TEXT, ARGUMENTS]
    assert cut == TEXT + TEXT + ARGUMENTS and recorded == body
    assert max(of_reply, of_cut, of_recorded) < 2 * len(body)


def test_streamed_reasoning_details_are_joined_as_they_come():
    pieces = [{"type": "reasoning.text", "text": piece, "index": 0} for piece in in_fours(TEXT * 3)]
    exchange = chat({"reasoning_details": [piece]} for piece in pieces)

    reply, peak = with_peak(lambda: reading.reply_in(exchange, WIRES["chat"], now=0))

    assert json.loads(reply.parts[0].native)["reasoning_details"] == [pieces[0] | {"text": TEXT * 3}]
    assert peak < 2 * len(exchange.body.read())


def test_a_call_whose_name_is_in_every_piece_is_parsed_only_where_it_ends(monkeypatch):
    parsed, arguments_of = [], wire.arguments_of
    monkeypatch.setattr(wire, "arguments_of", lambda text: parsed.append(text) or arguments_of(text))
    functions = ({"name": "Write", "arguments": piece} for piece in in_fours(ARGUMENTS) * 2)

    reply = reading.reply_in(chat({"tool_calls": [{"function": each}]} for each in functions), WIRES["chat"], now=0)

    assert [part.arguments for part in reply.parts[1:]] == [ARGUMENTS] * 2 and parsed == [ARGUMENTS]


@given(st.lists(st.text("ab😀", max_size=4), min_size=1), st.sampled_from(["", "X", "XY", "XYZ"]))
def test_an_edit_applies_to_the_text_however_it_was_split(fragments, new):
    text = "".join(fragments)
    edits = [(at, at + 2, new) for at in range(len(text)) if text.startswith("ab", at)]

    body = edited(stream({"delta": each, "type": "ab"} for each in fragments), {".delta": edits})

    assert field_texts(body) == {".delta": text.replace("ab", new), ".type": "ab" * len(fragments)}
