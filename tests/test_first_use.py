"""What a new user tries after the README: their own replies, their own agent, and their first mistakes."""

import json
import re
import sys

import pytest

from tests.rig.agenc import BYPASS, CHECKOUT, DONE, sh
from tests.rig.files import FIXTURES

SCRIPTED = [sys.executable, CHECKOUT / "examples/scripted_model.py"]


def test_replies_can_be_scripted_outside_the_demo(agenc):
    ran = agenc("-p", BYPASS, "Go.", prefix=[*SCRIPTED, "--run", "echo a > notes", "--run", "grep a notes"])

    assert (ran.code, (agenc.work / "notes").read_text()) == (0, "a\n") and "exec_command grep a notes" in ran.err


def test_an_agent_on_openais_sdk_is_recorded_with_no_key(agenc):
    code = "import openai; openai.OpenAI().chat.completions.create(model='m', messages=[])"

    ran = agenc("record", "--", sys.executable, "-c", code, prefix=[*SCRIPTED, "--run", "ls"])

    assert ran.code == 0 and "Recorded 1 request" in ran.err


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("reprot a b", "Did you mean `agenc report`?"),
        ("dif last 3f2a", "Did you mean `agenc diff`?"),
        ("gerp timeout a b", "Did you mean `agenc grep`?"),
        ("recrod -- claude -p task", "Did you mean `agenc record`?"),
        ("replya last -- python agent.py", "Did you mean `agenc replay`?"),
        ("review changes in a", "needs a terminal"),
        ("review a b", "needs a terminal"),
        ("review a", "needs a terminal"),
        ("-- reprot a b", "needs a terminal"),
    ],
)
def test_a_misspelt_command_with_targets_is_not_a_prompt(agenc, typed, said):
    for name in "ab":
        (agenc.work / name).mkdir()

    assert said in agenc(*typed.split()).err


def test_the_wait_after_a_stall_includes_the_runs_own_timeout(agenc):
    agenc.run([DONE], "--stall-timeout", "40")

    rows = json.loads(agenc("replay", "last", "--fault", "stall@1", "--fault", "truncated@1", "--json").out)

    stall, cut = (float(re.search(r"after ([\d.]+)s", row["detail"])[1]) for row in rows)
    assert stall == pytest.approx(cut + 40, abs=0.11)


def test_expecting_a_models_mistake_to_recover_names_the_way_forward(agenc):
    run = FIXTURES / "real-run-command.jsonl"

    assert "`agenc fork`" in agenc("export", run, "--format", "transcript", "--expect", "recovered").err


def test_an_agent_that_fails_before_any_call_is_pointed_to_its_own_error(agenc):
    assert ["its own error" in agenc("record", program).err for program in ("false", "true")] == [True, False]


def test_why_does_not_advise_an_allow_rule_against_a_deny_rule(agenc):
    agenc.configure('[permissions]\ndeny = ["exec_command(ls)"]')
    agenc.run([sh("ls"), DONE])

    assert "remove or narrow the deny rule" in agenc("why", "last").out
