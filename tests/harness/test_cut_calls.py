"""A call that the output limit cut off goes back empty, so the server is right to count little of it."""

import json

from agenc_es.events import types as e
from tests.rig.agenc import DONE, sh
from tests.rig.model import Reply, ToolCall


def test_a_long_cut_call_is_no_reason_to_doubt_the_servers_count_or_to_compact(agenc):
    arguments = json.dumps({"file_path": "a.txt", "content": "".join(f"line {n} of it\n" for n in range(2_500))})
    cut = Reply(tool_calls=[ToolCall("Write", arguments[:40_000])], finish="length")

    ran = agenc.run(agenc.serve([cut, sh("true"), DONE], bytes_per_token=4.5), "--context-window", 20_000)

    assert ran.model.requests[1].prompt_tokens < 1_000
    assert (ran.code, agenc.events(e.WarningIssued), agenc.events(e.ModelFailed)) == (0, [], [])
    assert not agenc.events(e.CompactionPlanned)
    assert "context" not in agenc("why", "last").out
