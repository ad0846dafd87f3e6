"""Whole runs against a scripted server that refuses what the real provider would."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import pytest
from PIL import Image

from agenc_es.events.settings import Effort
from agenc_es.events.types import WarningIssued
from agenc_es.projections.context import user_message
from tests.rig import provider_rules as rules
from tests.rig.agenc import DONE, WIRES, call, sh
from tests.rig.model import Fault, Reply, ToolCall
from tests.rig.streams import built, chunk, sse

SERVER = Path(__file__).parent.parent / "rig" / "schema_server.py"
TASK = [user_message("Do it.")]
PLAIN = {"type": "object", "properties": {"text": {"type": "string", "maxLength": 9}}}
EITHER = {
    "type": "object",
    "oneOf": [
        {"properties": {"id": {"type": ["integer", "null"]}}, "required": ["id"]},
        {"properties": {"tags": {"type": "array"}}, "required": ["tags"]},
    ],
}


def offer(agenc, **schemas):
    path = agenc.folder / "schemas.json"
    path.write_text(json.dumps(schemas))
    arguments = json.dumps(["-S", str(SERVER), str(path)])
    agenc.configure(f'[mcp_servers.s]\ncommand = "{sys.executable}"\nargs = {arguments}\n')


def statuses(model):
    return [request.status for request in model.requests]


def warnings(agenc):
    return [(each.kind, *each.tools) for each in agenc.events(WarningIssued)]


@pytest.mark.parametrize(
    ("provider", "rule", "refusals"),
    [
        ("anthropic", rules.anthropic_schemas, 0),
        ("openai", rules.openai_schemas, 0),
        ("gemini", rules.gemini_schemas, 0),
        ("openai-compatible", rules.gemini_schemas, 1),  # a gateway, which does not say whose model it serves
    ],
)
def test_a_tool_with_alternatives_at_the_top_is_offered_and_called(agenc, provider, rule, refusals):
    offer(agenc, find=EITHER, say=PLAIN)
    model = agenc.serve([call("mcp__s__find", id=7), DONE], rules=[rule])

    ran = agenc.run(model, provider=provider)

    assert (ran.code, ran.shown, statuses(model)) == (0, ['{"id": 7}'], [400] * refusals + [200, 200])
    offered = model.requests[-1].tools
    assert list(offered["mcp__s__find"]["properties"]) == ["id", "tags"] and offered["mcp__s__say"] == PLAIN


def test_a_refused_tool_is_simplified_or_left_out_and_later_turns_remember(agenc):
    old_draft = {"type": "object", "properties": {"n": {"type": "number", "minimum": 0, "exclusiveMinimum": True}}}
    bad_key = {"type": "object", "properties": {"filter[name]": {"type": "string"}}}
    offer(agenc, count=old_draft, query=bad_key, say=PLAIN)
    model = agenc.serve([DONE], rules=[rules.anthropic_schemas])

    first, second = (agenc.run(model, *flags, provider="anthropic") for flags in ((), ("-c",)))
    offer(agenc, query=PLAIN)
    after_a_fix = agenc.run(model, "-c", provider="anthropic")

    assert (first.code, second.code, after_a_fix.code, statuses(model)) == (0, 0, 0, [400, 400, 200, 200, 200])
    assert warnings(agenc) == [("tools_simplified", "mcp__s__count"), ("tools_left_out", "mcp__s__query")]
    assert "without mcp__s__query" in first.err and "Property keys" in first.err
    assert [each.tool_names[6:] for each in model.requests[-2:]] == [
        ["mcp__s__count", "mcp__s__say"],
        ["mcp__s__query"],
    ]


def test_a_limit_on_one_tools_text_is_not_taken_for_a_limit_on_their_number(agenc):
    offer(agenc, wordy=PLAIN, say=PLAIN)
    message = "Invalid 'tools[6].function.description': string too long. Expected a string with maximum length 1024."
    refusal = Reply(fault=Fault("http", 400, message=message))

    ran = agenc.run(lambda request: refusal if len(request.tools) == 8 else DONE)

    assert (ran.code, len(ran.model.requests[-1].tools)) == (0, 7)


def test_mistral_gets_no_user_message_straight_after_a_tool_result(agenc):
    Image.new("RGB", (8, 8)).save(agenc.work / "a.png")
    script = [call("FileRead", file_path="a.png"), sh("true"), Reply(fault=Fault("http", 401)), DONE]
    model = agenc.serve(script, rules=[rules.mistral_order])

    codes = [agenc.run(model, "--model", "pixtral-large", *flags).code for flags in ((), ("-c",))]

    assert (codes, statuses(model)) == ([1, 0], [200, 200, 401, 200])
    roles = [message["role"] for message in model.requests[-1].body["messages"]]
    assert roles[2:] == ["assistant", "tool", "assistant", "user"] * 2


def test_tools_past_the_providers_limit_are_left_out(agenc):
    offer(agenc, **{f"t{number:03}": PLAIN for number in range(124)})

    ran = agenc.run(agenc.serve([DONE], rules=[rules.openai_schemas]), provider="openai")

    assert (ran.code, warnings(agenc)) == (0, [("tools_left_out", "mcp__s__t122", "mcp__s__t123")])


@pytest.mark.parametrize(
    ("message", "requests", "offered"),
    [
        ("Invalid schema for function 'exec_command'.", 1, 7),
        ("tools.2.custom.input_schema: JSON schema is invalid.", 1, 7),
        ("Function call mcp__s__say is missing a thought_signature.", 1, 7),
        ("Schema validation failed.", 3, 6),
    ],
)
def test_a_refusal_that_no_mcp_tool_caused_ends_the_run_with_agencs_tools_whole(agenc, message, requests, offered):
    offer(agenc, say=PLAIN)

    ran = agenc.run([Reply(fault=Fault("http", 400, message=message))])

    first, last = ran.model.requests[0], ran.model.requests[-1]
    assert (ran.code, len(ran.model.requests), len(last.tools)) == (1, requests, offered)
    assert last.body["tools"][:6] == first.body["tools"][:6]


def test_tools_left_out_to_no_avail_are_offered_again_in_the_next_turn(agenc):
    offer(agenc, say=PLAIN)
    refusal = Reply(fault=Fault("http", 400, message="Schema validation failed."))
    model = agenc.serve([refusal, refusal, refusal, DONE])

    assert [agenc.run(model, *flags).code for flags in ((), ("-c",))] == [1, 0]
    assert model.requests[-1].tools["mcp__s__say"] == PLAIN


def test_call_ids_from_one_server_are_mapped_stably_for_each_of_the_others(agenc):
    ids = ["x" * 87 + "1", "x" * 87 + "2", "functions.run:0", "call_ordinary"]
    ran = agenc.run([Reply(tool_calls=[ToolCall("exec_command", {"cmd": "true"}, each) for each in ids]), DONE])

    def sent(request):
        return [item.call_id for item in request.items if item.kind == "call"]

    assert sent(ran.model.requests[-1]) == ids
    for provider, name, pattern in [
        ("openai", "scripted", r".{1,64}"),
        ("anthropic", "scripted", r"[\w-]{1,64}"),
        ("openrouter", "scripted", r"[\w-]{1,40}"),
        ("openai-compatible", "devstral-latest", r"[a-zA-Z0-9]{9}"),
    ]:
        model = agenc.serve([DONE], rules=[rules.call_ids(pattern)])
        codes = [agenc.run(model, "-c", "--model", name, provider=provider).code for _ in range(2)]
        first, second = map(sent, model.requests)
        assert codes == [0, 0] and first == second and len(set(first)) == len(ids)
        assert (first[-1] == "call_ordinary") == (name == "scripted")


def test_reasoning_that_openrouter_streams_in_pieces_goes_back_as_signed_blocks(agenc):
    def text(**fields):
        return {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0, **fields}

    pieces = [text(text="", signature=""), text(text="Look "), text(text="first."), text(signature="A")]
    pieces += [text(text="Then"), text(text=" act.", signature="B")]
    function = {"name": "exec_command", "arguments": '{"cmd": "true"}'}
    called = chunk("tool_calls", tool_calls=[{"index": 0, "id": "call_1", "function": function}])
    stream = sse(*(chunk(reasoning_details=[piece]) for piece in pieces), called)

    ran = agenc.run(agenc.serve([Reply(raw=stream), DONE], rules=[rules.signed_reasoning]), provider="openrouter")

    sent = ran.model.requests[-1].body["messages"][2]["reasoning_details"]
    assert (ran.code, sent) == (0, [text(text="Look first.", signature="A"), text(text="Then act.", signature="B")])


@pytest.mark.parametrize("model", rules.CLAUDE_THINKING)
def test_every_effort_has_a_form_that_the_claude_model_accepts(model):
    for effort in get_args(Effort):
        for limit in (None, 1_024, 1_025, 4_096):
            body = built("anthropic", TASK, model=model, reasoning_effort=effort, max_output_tokens=limit)
            rules.claude_thinking(SimpleNamespace(body=body))


@pytest.mark.parametrize(
    ("model", "effort", "fields"),
    [
        ("claude-haiku-4-5-20251001", "low", {"thinking": {"type": "enabled", "budget_tokens": 2048}}),
        ("claude-opus-4-8", "none", {}),
        ("claude-sonnet-5", "none", {"thinking": {"type": "disabled"}}),
        ("claude-sonnet-5-5", "none", {"thinking": {"type": "between_tools"}}),
        ("claude-opus-5-5", "none", {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}),
    ],
)
def test_claude_thinks_as_little_as_it_is_asked_to(agenc, model, effort, fields):
    server = agenc.serve([DONE], rules=[rules.claude_thinking])

    ran = agenc.run(server, "--model", model, "--reasoning-effort", effort, provider="anthropic")

    (request,) = server.requests
    assert (
        ran.code == 0
        and {key: request.body[key] for key in request.body.keys() & {"thinking", "output_config"}} == fields
    )


@pytest.mark.parametrize(
    ("provider", "model", "accepted", "refusals"),
    [
        ("openai", "gpt-6.2-sol", ["low"], 0),
        ("openai", "gpt-6-luna", ["none"], 0),
        ("grok", "grok-4.7", ["low"], 0),
        ("gemini", "gemini-3.8-flash", ["low"], 0),
        ("openrouter", "new-model", ["low"], 1),
        ("openai", "gpt-4.1", [], 2),
    ],
)
def test_none_becomes_the_least_that_the_model_accepts(agenc, provider, model, accepted, refusals):
    server = agenc.serve([sh("true"), DONE], rules=[rules.efforts(*accepted)])

    ran = agenc.run(server, "--model", model, "--reasoning-effort", "none", provider=provider)

    assert (ran.code, statuses(server)) == (0, [400] * refusals + [200, 200])
    assert warnings(agenc) == [("effort_refused",)] * refusals
    assert rules.effort_in(server.requests[-1]) == (accepted[0] if accepted else None)


@pytest.mark.parametrize("provider", WIRES.values())
def test_reasoning_goes_back_only_to_the_server_that_wrote_it(agenc, provider):
    here, there = (agenc.serve([Reply("Done.", reasoning=thought)]) for thought in ("ONE-THOUGHT", "TWO-THOUGHT"))

    for model, flags in ((here, ()), (there, ("-c",)), (here, ("-c",))):
        assert agenc.run(model, *flags, provider=provider).code == 0

    assert b"ONE-THOUGHT" not in there.requests[-1].raw
    assert b"ONE-THOUGHT" in here.requests[-1].raw and b"TWO-THOUGHT" not in here.requests[-1].raw


def test_an_error_that_names_no_tool_costs_only_those_whose_schema_has_what_it_quotes(agenc):
    offer(agenc, query={"type": "object", "properties": {"filter[name]": {"type": "string"}}}, say=PLAIN)
    refusal = Reply(fault=Fault("http", 400, message="Invalid schema: 'filter[name]' is not allowed in 'properties'."))

    ran = agenc.run(lambda request: refusal if "mcp__s__query" in request.tools else DONE)

    assert (ran.code, warnings(agenc)) == (0, [("tools_left_out", "mcp__s__query")])
    assert ran.model.requests[-1].tools["mcp__s__say"] == PLAIN
