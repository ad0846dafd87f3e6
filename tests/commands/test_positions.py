"""The number that one command prints is the one that the next takes, where steps, events and requests all differ."""

import json
import re
import shlex

import pytest

from agenc_es.events import types as e
from agenc_es.projections.fold import fold_all
from tests.harness.test_compaction import is_summary
from tests.rig.agenc import BYPASS, DONE, sh
from tests.rig.files import write
from tests.rig.model import Fault, Reply

BUSY = Reply(fault=Fault("http", 429, retry_after=0))
TOO_LONG = Reply(fault=Fault("http", 400, message="This model's maximum context length was exceeded."))
REFUSED = Reply(fault=Fault("http", 401))


def scripted(*replies):
    left = iter(replies)
    return lambda request: Reply("A summary of the work so far. " * 9) if is_summary(request) else next(left)


@pytest.fixture
def run(agenc):
    """Its id, its model, and the number of the request that `echo needle` answered."""
    write(agenc.work, {"a": "start"})
    steps = [BUSY, BUSY, sh("seq 3000"), sh("echo before > a; seq 3000"), TOO_LONG, BUSY, sh("echo needle > a")]
    ran = agenc.run(scripted(*steps, BUSY, REFUSED))
    assert ran.code == 1 and agenc.events(e.CompactionFinished)
    return ran.result["sessionId"], ran.model, len(ran.model.requests) - 2


def commands_in(text):
    return [shlex.split(line)[1:] for line in re.findall(r"^ *\$ (agenc .*)$", text, re.MULTILINE)]


def follow(agenc, commands, body, content):
    """Run a `show` and a `fork` as they were printed."""
    show, fork = commands
    into = agenc.folder / f"into-{len(list(agenc.folder.iterdir()))}"
    assert agenc(*show).out.encode() == body
    forked = agenc(*[into if word == "DIR" else word for word in fork]).out.strip()
    assert (into / "a").read_text() == content
    return forked


def test_why_names_the_request_that_failed(agenc, run):
    session, model, _ = run
    path = agenc.export("--with-files").rename(agenc.folder / "a run's.jsonl")
    finding = agenc("why", session, "--json").result["findings"][0]
    assert finding["request"] == len(model.requests) and finding["at"] == finding["step"]
    assert len({finding[key] for key in ("step", "event", "request")}) == 3

    for target in ("last", path):
        text = agenc("why", target).out
        assert "step {step}, event {event}, request {request})".format(**finding) in text
        follow(agenc, commands_in(text), model.requests[-1].raw, "needle\n")


def test_grep_show_and_the_viewer_agree_on_a_steps_request_and_a_fault_lands_on_it(agenc, run):
    session, model, request = run
    [match] = agenc("grep", "needle", session, "--in", "calls", "--json").result["matches"]
    place = f"step {match['step']}, request {request}"
    assert match["request"] == request != match["step"] and f":{place}:" in agenc("grep", "needle", session).out
    assert "exec_command" in agenc("show", session, "--response", request).out  # both neighbours were refused
    assert agenc("grep", "Do the task", session, "--json").result["matches"][0]["request"] == 1

    shown = agenc("show", session).out
    assert shown.splitlines()[1].split() == ["EVENT", "TIME"]
    event = re.search(rf"request +#{request},.*\n *(\d+) .* reply +\(step {match['step']}\)", shown)[1]

    agenc("view", session, "-o", page := agenc.folder / "page.html")
    step = json.loads(re.search(r'id="run-0">(.*?)</script>', page.read_text())[1])["steps"][match["step"] - 1]
    assert step["position"] == f"step {match['step']}, event {event}, request {request}"
    follow(agenc, [shlex.split(x)[1:] for x in step["commands"]], model.requests[request - 1].raw, "before\n")

    [case] = json.loads(agenc("replay", session, "--fault", f"stall@{request}", "--json").out)
    assert (case["request"], case["verdict"]) == (request, "recovered")


def test_diff_names_the_request_at_which_a_fork_parts_from_its_parent(agenc, run):
    session, model, request = run
    other = agenc.serve([BUSY, sh("echo other > a"), DONE])
    flags = "-p", BYPASS, "--output-format", "json", *agenc.flags(other)
    fork = agenc("fork", session, "--at", request, "--into", agenc.folder / "fork", *flags).result["sessionId"]

    first = agenc("diff", session, fork, "--json").result["stretches"][0]
    commands = commands_in(agenc("diff", session, fork).out)

    assert (first["a"][0]["request"], first["b"][0]["request"]) == (request, request + 1)
    follow(agenc, commands[:2], model.requests[request - 1].raw, "before\n")
    again = follow(agenc, commands[2:], other.requests[1].raw, "before\n")
    assert fold_all(agenc.log(again).records).requests == request


def test_a_diverged_replay_names_its_event_and_the_request_before_it(agenc):
    write(agenc.work, {"a": "start"})
    cut = Reply("Half a reply.", fault=Fault("eof"))
    model = agenc.run([sh("echo one > a"), sh("echo two > a"), cut, DONE]).model
    flags, junit = ("last", "--ablate", "stream-retry"), agenc.folder / "junit.xml"

    text, [row] = agenc("replay", *flags, "--junit", junit).out, json.loads(agenc("replay", *flags, "--json").out)

    assert row["request"] == 3 < row["event"] == row["at"]
    assert all(f"event {row['at']}, request 3" in each for each in (text, junit.read_text()))
    follow(agenc, commands_in(text), model.requests[2].raw, "two\n")
